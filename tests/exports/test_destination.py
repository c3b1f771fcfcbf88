import json

import pytest

from dipinto.exports.destination import METADATA_DIRECTORY, stage_output_directory
from dipinto.utils.errors import InputError
from dipinto.workflow.export import export_detections


def export_files(directory, **files):
    with stage_output_directory(directory) as staging_directory:
        for name, text in files.items():
            (staging_directory / name).write_text(text)


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.is_file()}


def test_only_unmodified_exported_files_are_replaced_or_removed(tmp_path):
    export_files(tmp_path, same="1", stale="1", edited="1")
    (tmp_path / "edited").write_text("mine")
    (tmp_path / "added").write_text("mine")
    export_files(tmp_path, same="2")
    assert read_files(tmp_path) == {"same": "2", "edited": "mine", "added": "mine"}


@pytest.mark.parametrize("name", ["first", "added"])
def test_one_conflict_rejects_the_whole_export(tmp_path, name):
    export_files(tmp_path, first="1", second="1")
    (tmp_path / name).write_text("mine")
    expected = read_files(tmp_path)
    with pytest.raises(InputError, match=f"{name} was added or changed"):
        export_files(tmp_path, second="2", **{name: "2"})
    assert read_files(tmp_path) == expected


def test_failed_or_concurrent_export_preserves_the_previous_one(tmp_path):
    export_files(tmp_path, a="1")
    with (
        pytest.raises(InputError, match="in use"),
        stage_output_directory(tmp_path) as staging_directory,
    ):
        (staging_directory / "a").write_text("half")
        export_files(tmp_path, a="2")
    assert read_files(tmp_path) == {"a": "1"}


def test_ledger_paths_outside_the_directory_are_ignored(tmp_path):
    export_files(tmp_path / "out", a="1")
    (tmp_path / "mine").write_text("1")
    ledger_path = tmp_path / "out" / METADATA_DIRECTORY / "written"
    ledger_path.write_text(json.dumps({"../mine": json.loads(ledger_path.read_text())["a"]}))
    export_files(tmp_path / "out")
    assert (tmp_path / "mine").exists()


@pytest.mark.parametrize("export_format", ["coco", "label-studio", "voc"])
def test_export_replaces_its_own_output_but_not_user_files(project, tmp_path, export_format):
    assert export_detections(project, export_format, tmp_path / "out", 0).box_count == 6
    assert export_detections(project, export_format, tmp_path / "out").box_count == 5
    assert not list((tmp_path / "out").rglob("plain.*"))
    (tmp_path / "mine.json").write_text('{"info": {}}')
    with pytest.raises(InputError, match="is not an export"):
        export_detections(project, export_format, tmp_path / "mine.json")
    with pytest.raises(InputError, match="is not an export"):
        export_detections(project, "yolo", tmp_path)
    assert (tmp_path / "mine.json").read_text() == '{"info": {}}'


def test_unknown_format_error_lists_the_formats(project, tmp_path):
    with pytest.raises(InputError, match="coco, label-studio"):
        export_detections(project, "xml", tmp_path / "out")
