"""The command line, invoked through `main`."""

import csv
import subprocess
import sys

import pytest

from dipinto.cli import main


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path):
    def call_main(*arguments):
        monkeypatch.setattr(sys, "argv", ["dipinto", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return call_main


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "dipinto", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "annotate" in process.stdout
    assert "typer" in process.stderr and "numpy" not in process.stderr


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("", [], "empty"),
        ("image,caption\n", [], "t.csv"),
        ("image,caption\na.jpg,dog\n", ["--caption-column", "text"], "text"),
        ("image,caption\na.jpg,dog\n", ["--names", "names.txt"], "no caption mentions 'cat'"),
        ("image,caption\na.jpg,dog\n", ["--names", "gone.txt"], "gone.txt"),
        (
            "image,caption\na.jpg,dog\n",
            ["--method", "magic"],
            "regions, parts, graph, exemplar, got 'magic'",
        ),
        ("image,caption\na.jpg,dog\n", [], "a.jpg"),
    ],
)
def test_invalid_input_exits_with_one_message(run_command, tmp_path, table, options, message):
    (tmp_path / "t.csv").write_text(table)
    (tmp_path / "names.txt").write_text("cat")
    status, _, stderr = run_command("learn", "t.csv", "-o", "out", *options)
    assert status == 2
    assert stderr.splitlines()[-1].startswith("dipinto: ")
    assert message in stderr.splitlines()[-1]


def test_non_project_directory_is_not_modified(run_command, drawn, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "report.html").write_text("mine")
    assert run_command("learn", drawn / "learn" / "captions.csv", "-o", "mine")[0] == 2
    assert run_command("annotate", "mine", "-o", "found.csv")[0] == 2
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["mine"]


def test_error_names_the_invalid_model_directory(run_command, drawn, tmp_path):
    (tmp_path / "weights").mkdir()
    table = drawn / "learn" / "captions.csv"
    status, _, stderr = run_command("learn", table, "-o", "out", "--backbone", "weights")
    assert status == 2
    assert f"the model directory {(tmp_path / 'weights').resolve()} has no config.json" in stderr


def test_learning_no_class_exits_with_success(run_command, drawn, tmp_path):
    image = next((drawn / "unseen").iterdir())
    (tmp_path / "t.csv").write_text(f"image,caption\n{image},dog\n")
    status, stdout, _ = run_command("learn", "t.csv", "-o", "out")
    assert status == 0 and "No name was learnt" in stdout
    assert run_command("annotate", "out", image, "-o", "found.csv", "--min-score", "0")[0] == 0
    assert len((tmp_path / "found.csv").read_text().splitlines()) == 1


def test_annotate_and_evaluate(run_command, demo_project, drawn, tmp_path):
    assert run_command("annotate", demo_project.path, drawn / "unseen", "-o", "found.csv")[0] == 0
    with (tmp_path / "found.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:7] == ["image", "label", "score", "x0", "y0", "x1", "y1"]
    assert rows and all((drawn / "unseen" / row[0]).is_file() for row in rows)
    status, stdout, _ = run_command("evaluate", "found.csv", drawn / "truth-unseen.csv")
    assert status == 0
    assert float(list(csv.DictReader(stdout.splitlines()))[-1]["precision"]) > 90
