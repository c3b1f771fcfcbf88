"""The commands of each walk-through, run as printed. A stored project replaces `dipinto learn`."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pycocotools.coco import COCO
from synthetic_project import create_project
from typer.main import get_command
from typer.testing import CliRunner

import dipinto
from dipinto.cli import app

DOCS = Path(__file__).parents[1] / "docs"
FIXTURE = Path(__file__).parent / "fixtures" / "format-1" / "regions"
IMAGE_NAME = "0056-a.jpg"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def expected_boxes():
    """Copy a trained project and one photo, and return the photo's stored boxes."""
    shutil.copytree(FIXTURE / "project", "project")
    for directory in map(Path, ("photos", "sample")):
        directory.mkdir()
        shutil.copy(FIXTURE / "unseen" / IMAGE_NAME, directory)
    return pl.read_csv(FIXTURE / "expected-unseen.csv").filter(image=IMAGE_NAME)


def run_page(name):
    """Run the page's code blocks in order, and return the output of its commands."""
    output = ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (DOCS / name).read_text("utf-8"), re.S):
        if language == "python":
            exec(code, {})
            continue
        for _, *arguments in map(shlex.split, code.splitlines()):
            if arguments[0] == "learn":
                get_command(app).commands["learn"].make_context("learn", arguments[1:])  # parses
                continue
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            output += result.output
    return output


def test_archivist(expected_boxes):
    assert "annotated: 1, unchanged: 0" in run_page("archivist.md")
    assert "annotated: 0, unchanged: 1" in run_page("archivist.md")
    assert sorted(pl.read_csv("tags.csv")["label"]) == sorted(expected_boxes["label"])
    sidecar = Path("photos", IMAGE_NAME).with_suffix(".xmp").read_text()
    assert sorted(re.findall("<mwg-rs:Name>(.*?)<", sidecar)) == sorted(expected_boxes["label"])


def test_detectors_load_the_model_from_the_given_directory(expected_boxes):
    with pytest.raises(dipinto.InputError, match="sample has no config"):
        dipinto.open("project", device="cpu", backbone="sample").annotate("photos")
    with pytest.raises(dipinto.InputError, match="segmenter must be a model directory"):
        dipinto.open("project", segmenter="absent")


def test_engineer(expected_boxes):
    rows = expected_boxes.select("label", "x0", "y0", "x1", "y1").rows()
    truth = {
        "images": [{"id": 1, "file_name": IMAGE_NAME}],
        "categories": [{"id": label, "name": label} for label, *_ in rows],
        "annotations": [
            {"image_id": 1, "category_id": label, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for label, x0, y0, x1, y1 in rows
        ],
    }
    Path("truth.json").write_text(json.dumps(truth))
    output = run_page("engineer.md")
    assert f"(all),{len(rows)},100.0," in output
    assert "LOCAL_FILES_SERVING_ENABLED=true" in output
    assert "nc: 2" in Path("yolo-set/data.yaml").read_text()
    data = COCO("coco-set/annotations/instances_train.json")
    assert len(data.anns) == len(rows)
    for annotation in data.anns.values():
        y, x = np.nonzero(data.annToMask(annotation))
        _, _, width, height = annotation["bbox"]
        assert len(x) == pytest.approx(annotation["area"], rel=0.05)
        assert 0.15 < len(x) / (width * height) < 0.8  # a figure's silhouette, not its box
        assert [x.mean(), y.mean()] == pytest.approx(
            np.add(annotation["bbox"][:2], [width / 2, height / 2]), abs=0.25 * max(width, height)
        )


def test_art_historian(tmp_path):
    create_project(tmp_path)
    run_page("art-historian.md")
    assert pl.read_csv("figure/boxes.csv")["image"].to_list() == ["1a.png", "1b.png"]
    assert ("athena", "Attic", 1) in pl.read_csv("counts.csv").rows()
    assert "Proto-Attic</option>" in Path("gallery/names/athena.html").read_text("utf-8")
