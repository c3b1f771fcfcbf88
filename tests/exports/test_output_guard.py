"""No command overwrites a user's file, a project's file or an edited output."""

import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

import dipinto
from dipinto.cli import main
from dipinto.exports import output_guard

EXPORT = ["export", "project", "--format"]
COMMANDS = {
    "found.csv": ["annotate", "project", "-o"],
    "coco.json": [*EXPORT, "coco", "-o"],
    "tasks.json": [*EXPORT, "label-studio", "-o"],
    "page.json": [*EXPORT, "iiif", "-o"],
    **{
        name: ["evaluate", "detections.csv", "truth.csv", "--plot"]
        for name in ("plot.png", "plot.jpg", "plot.pdf")
    },
}


@pytest.fixture
def run_command(project, tmp_path, tmp_path_factory, monkeypatch, capsys):
    def run_main(*arguments):
        monkeypatch.setattr(sys, "argv", ["dipinto", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().err

    cache_directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(output_guard, "user_cache_path", lambda _: cache_directory)
    monkeypatch.chdir(tmp_path)
    Path("truth.csv").write_text("image,label,x0,y0,x1,y1\na.jpg,dog,20,10,100,70\n")
    assert run_main("annotate", "project", "-o", "detections.csv")[0] == 0
    return run_main


def read_tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", [*list(COMMANDS.values())[:5], [*EXPORT, "yolo", "-o"]])
def test_other_files_are_never_overwritten(run_command, command):
    Path("captions.csv").write_text("image,caption\na.jpg,dog\n")
    Path("captions.json").write_text('[{"image": "a.jpg", "caption": "dog"}]')
    Image.new("RGB", (400, 400)).save("scan.pdf")
    shutil.copy("detections.csv", "project/annotations.csv")
    Path("link.csv").symlink_to("project/annotations.csv")
    expected = read_tree()
    rejected_paths = [path for path in expected if path.name != "detections.csv"]
    rejected_paths += ["project/verdicts.sqlite", "project/cache/a.csv", "project/learnt/a.json"]
    for path in [*rejected_paths, "new.xlsx", "truth.csv/new"]:
        status, message = run_command(*command, str(path))
        assert status == 2 and str(path) in message
    assert read_tree() == expected


@pytest.mark.parametrize("name", COMMANDS)
def test_an_output_is_replaced_until_it_is_edited(run_command, name):
    expected_paths = {*read_tree(), Path(name)}
    first_options = [] if name.startswith("plot") else ["--min-score", "0"]
    assert run_command(*COMMANDS[name], name, *first_options)[0] == 0
    first_content = Path(name).read_bytes()
    Path("truth.csv").write_text("image,label,x0,y0,x1,y1\na.jpg,dog,0,0,9,9\na.jpg,cat,0,0,9,9\n")
    assert run_command(*COMMANDS[name], name)[0] == 0
    assert Path(name).read_bytes() != first_content
    assert set(read_tree()) == expected_paths
    Path(name).write_bytes(edited_content := Path(name).read_bytes() + b"\n")
    status, message = run_command(*COMMANDS[name], name)
    assert status == 2 and "was edited" in message
    assert Path(name).read_bytes() == edited_content


@pytest.mark.parametrize("name", COMMANDS)
def test_an_output_with_no_checksum_is_backed_up(run_command, name, caplog):
    run_command(*COMMANDS[name], name)
    Path(f"old-{name}").write_bytes(content := Path(name).read_bytes() + b"\n")
    for _ in range(2):
        assert run_command(*COMMANDS[name], f"old-{name}")[0] == 0
    (backup_path,) = Path().glob("*.backup-*")
    assert backup_path.read_bytes() == content
    assert str(backup_path) in caplog.text


def test_the_output_is_checked_before_the_inputs_are_read(run_command):
    assert "must end in .csv" in run_command("annotate", "missing", "-o", "found.json")[1]
    assert "must end in .png" in run_command("evaluate", "a", "b", "--plot", "plot.svg")[1]


def test_the_python_plot_call_is_guarded(run_command):
    with pytest.raises(dipinto.InputError, match="is not a plot"):
        dipinto.evaluate("detections.csv", "truth.csv").plot("collection/images/a.jpg")


def test_a_new_file_in_the_project_directory_is_allowed(run_command):
    assert run_command("annotate", "project", "-o", "project/found.csv")[0] == 0
    assert run_command(*EXPORT, "yolo", "-o", "project/yolo.v1")[0] == 0


def test_unreachable_images_do_not_shrink_an_export(run_command):
    assert run_command(*EXPORT, "yolo", "-o", "out")[0] == 0
    for name in ("a.jpg", "a.png", "sub/a.jpg"):
        Path("collection/images", name).unlink()
    expected = read_tree()
    status, message = run_command(*EXPORT, "yolo", "-o", "out")
    assert status == 2 and "3 of the 4 images" in message
    assert read_tree() == expected
    for _ in range(2):  # a partial export loses nothing by being repeated
        assert run_command(*EXPORT, "yolo", "-o", "partial")[0] == 0


@pytest.mark.parametrize("manifest", ['{"format": 1, "learnt": null}', '{\n "format": 9,\n "lea'])
def test_old_and_damaged_projects_are_protected(tmp_path, manifest):
    (tmp_path / "project.json").write_text(manifest)
    with pytest.raises(dipinto.InputError, match="belongs to the project"):
        output_guard.check_output_location(tmp_path / "annotations.csv")
