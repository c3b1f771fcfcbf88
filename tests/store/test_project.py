import json
import runpy
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path

import pytest

from dipinto.core.categories import Category
from dipinto.core.class_results import ClassResult
from dipinto.core.collection import Canvas, Collection, Entry
from dipinto.core.config import ProjectConfig
from dipinto.core.detections import Detections
from dipinto.store.project import ProjectStore, Summary
from dipinto.utils.errors import InputError

WRITER_SCRIPT = str(Path(__file__).with_name("writer.py"))
commit_numbered_training = runpy.run_path(WRITER_SCRIPT)["commit_numbered_training"]


@pytest.fixture
def project(tmp_path):
    commit_numbered_training(tmp_path / "project", 1)
    return tmp_path / "project"


@contextmanager
def start_writer(function_name, path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, WRITER_SCRIPT, function_name, path], text=True, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_training_number(store):
    """Return the number of the training that `store` reads. Fails if its files disagree."""
    (number,) = {
        store.load_summary().config.seed,
        int(store.load_collection().entries[0].captions[0]),
        int(store.load_detections().table["label"][0]),
        *store.load_tensors("parts", dict)["weights"][[0, -1]].tolist(),
    }
    return number


def has_no_orphan_files(path):
    manifest = json.loads((path / "project.json").read_text())
    stored = {directory.name for directory in path.glob("learnt/*")}
    expected = {manifest["learnt"], manifest["previous"]} - {None}
    return not list(path.rglob("*.part")) and stored == expected


def make_summary(method):
    defaults = {field.name: field.type() for field in fields(ClassResult)}
    result = ClassResult(**defaults | {"name": "Löwe", "method": method})
    return Summary(
        ProjectConfig(persons=("man",)), [Category("Löwe", ("leo",))], [result], [("a", "b")]
    )


def test_committed_training_round_trips(tmp_path):
    canvas = Canvas("c", 4.0, 3.0, (0, 0, 4, 3), "m", "front")
    complete_entry = Entry("é.jpg", ("a", "b"), "r", {"k": "v"}, canvas, "", "ab", (8, 6))
    entries = (complete_entry, Entry("b", content_key="cd"))
    store = ProjectStore.create_or_open(tmp_path / "new" / "project")
    with store.lock_for_writing():
        collection = Collection(tmp_path, entries, frozenset({"127.0.0.1"}))
        store.commit_training(make_summary("parts"), collection, {}, Detections.create_empty())
    assert store.load_summary() == make_summary("parts")
    assert store.load_collection() == Collection(tmp_path, entries, hosts=None)
    assert len(store.load_detections()) == 0


@pytest.mark.parametrize(
    ("stored_device", "expected_device"), [("cuda", "auto"), ("mps", "auto"), ("cpu", "cpu")]
)
def test_stored_accelerator_device_loads_as_auto(stored_device, expected_device):
    stored = Summary(ProjectConfig(device=stored_device), [], [], []).to_json()
    assert Summary.from_json(stored).config == ProjectConfig(device=expected_device)


@pytest.mark.parametrize("is_first_training", [False, True])
def test_crash_at_any_step_preserves_the_last_training(project, is_first_training):
    if is_first_training:
        shutil.rmtree(project)
    with start_writer("simulate_crashes", project) as process:
        assert process.wait(300) == 0, process.stderr.read()
    numbers = []
    for copy_path in sorted(project.parent.glob("[0-9]*"), key=lambda path: int(path.name)):
        try:
            numbers.append(read_training_number(ProjectStore.open(copy_path)))
        except InputError as error:
            assert "damaged" not in str(error)
            numbers.append(0)
        commit_numbered_training(copy_path, 2)
        assert read_training_number(ProjectStore.open(copy_path)) == 2
        assert has_no_orphan_files(copy_path)
    assert numbers == sorted(numbers)
    assert set(numbers) == {0 if is_first_training else 1, 2}
    assert len(numbers) > 20


def test_full_disk_preserves_the_last_training(project):
    with start_writer("simulate_full_disk", project) as process:
        assert "parts.safetensors" in process.communicate(timeout=300)[1].splitlines()[-1]
    assert read_training_number(ProjectStore.open(project)) == 1
    assert has_no_orphan_files(project)


def test_readers_get_consistent_snapshots_during_commits(project):
    early_reader, observed_numbers = ProjectStore.open(project), set()
    early_reader.load_summary()
    with start_writer("commit_forever", project) as process:
        while len(observed_numbers) < 25:
            assert process.poll() is None, process.stderr.read()
            observed_numbers.add(read_training_number(ProjectStore.open(project)))
    assert read_training_number(early_reader) == 1
    assert read_training_number(ProjectStore.open(project)) >= max(observed_numbers)


def test_write_lock_is_exclusive_and_released_on_exit(project):
    with start_writer("acquire_write_lock", project) as process:
        assert process.stdout.readline() == "locked\n"
        with pytest.raises(InputError, match="in use"):
            commit_numbered_training(project, 2)
        assert read_training_number(ProjectStore.open(project)) == 1
    commit_numbered_training(project, 3)
    assert read_training_number(ProjectStore.open(project)) == 3


@pytest.mark.parametrize("name", ["notes.txt", "project.json"])
def test_non_empty_directory_is_rejected_and_unmodified(tmp_path, name):
    (tmp_path / name).write_text('{"name": "mine"}')
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match="not a dipinto project"):
            ProjectStore.create_or_open(path)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [(name, '{"name": "mine"}')]


def test_newer_format_error_names_both_versions(project):
    (project / "project.json").write_text('{"format": 7}')
    for open_store in (ProjectStore.open, ProjectStore.create_or_open):
        with pytest.raises(InputError, match=r"format 7.*format 2.*newer"):
            open_store(project)


@pytest.mark.parametrize("name", ["summary.json", "collection.parquet", "parts.safetensors"])
def test_corrupt_file_is_reported_and_a_new_commit_recovers(project, name):
    (path,) = project.glob(f"learnt/*/{name}")
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match=f"damaged.*{name}"):
        read_training_number(ProjectStore.open(project))
    commit_numbered_training(project, 2)
    assert read_training_number(ProjectStore.open(project)) == 2


@pytest.mark.parametrize("operation", ["alone", "moved together", "copied together"])
def test_a_moved_project_finds_its_collection(tmp_path, operation):
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    (old / "a.jpg").touch()
    commit_numbered_training(old / "project", 1)
    if operation == "alone":
        shutil.move(old / "project", new / "project")
    else:
        (shutil.move if operation == "moved together" else shutil.copytree)(old, new)
    assert ProjectStore.open(new / "project").load_collection().root == (
        old if operation == "alone" else new
    )


def test_untrusted_image_path_method_and_training_id_are_rejected(project):
    store = ProjectStore.open(project)
    assert store.load_collection().entries[0].problem  # it was stored with no content key
    store.commit_training(
        make_summary("os"), store.load_collection(), {}, Detections.create_empty()
    )
    with pytest.raises(InputError, match="no method 'os'"):
        store.load_summary()
    (project / "project.json").write_text(json.dumps({"format": 1, "learnt": "../../other"}))
    with pytest.raises(InputError, match="damaged"):
        ProjectStore.open(project)


@pytest.mark.parametrize("link", ["learnt", "cache", "cache/test", "learnt/" + "b" * 32])
def test_symlinks_in_a_project_are_not_followed(project, tmp_path, link):
    external_directory = tmp_path / "mine" / ("a" * 32)
    external_directory.mkdir(parents=True)
    shutil.rmtree(project / link, ignore_errors=True)
    (project / link).symlink_to(external_directory.parent)
    with suppress(InputError):
        commit_numbered_training(project, 2)
    assert list(external_directory.parent.rglob("*")) == [external_directory]
