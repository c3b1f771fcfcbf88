"""`find` and `Review.similar`, with the real backbone on a project with no captions or names."""

import sys

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw

import dipinto
from dipinto.cli import main
from dipinto.core.boxes import compute_iou
from dipinto.core.detections import CORNERS
from dipinto.retrieval import similarity

HEADER = "image,label,x0,y0,x1,y1,verdict\n"
WHEELS = {"a.png": (20, 20, 140, 140), "b.png": (170, 70, 310, 210), "c.png": None}
EXAMPLE_ROW = "elsewhere/a.png,=wheel,20,20,140,140,\n"


@pytest.fixture(scope="module")
def project_path(tmp_path_factory):
    """Each image has a checkerboard, and two have a wheel."""
    directory = tmp_path_factory.mktemp("find")
    (directory / "images").mkdir()
    for index, (name, xyxy) in enumerate(WHEELS.items()):
        image = Image.new("RGB", (320, 240), "white")
        squares = 255 * (np.indices((8, 8)).sum(0) % 2).astype(np.uint8)
        image.paste(Image.fromarray(squares.repeat(10, 0).repeat(10, 1)), (10 + 30 * index, 155))
        for angle in range(0, 360, 40) if xyxy else ():
            ImageDraw.Draw(image).pieslice(xyxy, angle, angle + 30, "red", "blue", 3)
        image.save(directory / "images" / name)
    return dipinto.learn(directory / "images", directory / "project", text_model="none").path


def write_examples(directory, rows):
    (directory / "boxes.csv").write_text(HEADER + rows)
    return directory / "boxes.csv"


def run_find(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["dipinto", "find", *map(str, arguments)])
    with pytest.raises(SystemExit) as exit_info:
        main()
    return exit_info.value.code


def test_find_writes_ranked_matches_and_protects_other_files(
    project_path, tmp_path, monkeypatch, capsys
):
    examples = write_examples(tmp_path, EXAMPLE_ROW + "gone.png,=wheel,1,1,9,9,\n")
    assert run_find(monkeypatch, project_path, "--like", examples, "-o", tmp_path / "out.csv") == 0
    assert "gone.png" in capsys.readouterr().err
    table = pl.read_csv(tmp_path / "out.csv")
    assert table["score"].is_sorted(descending=True)
    assert set(table["label"]) == {"'=wheel"}
    top = table.head(2).sort("image")
    assert top["image"].to_list() == ["a.png", "b.png"]
    expected = np.array([WHEELS["a.png"], WHEELS["b.png"]], float)
    assert compute_iou(top.select(CORNERS).to_numpy(), expected).diagonal().min() > 0.7
    for path in (examples, project_path / "annotations.csv"):
        content = path.read_bytes()
        assert run_find(monkeypatch, project_path, "--like", examples, "-o", path) == 2
        assert path.read_bytes() == content


def test_rejected_box_is_not_a_result(project_path, tmp_path):
    examples = write_examples(tmp_path, EXAMPLE_ROW + "b.png,=wheel,170,70,310,210,wrong\n")
    table = dipinto.find(project_path, like=examples).table
    assert table["image"][0] == "a.png"
    xyxy = table.filter(image="b.png").select(CORNERS).to_numpy()
    assert compute_iou(xyxy, np.array([WHEELS["b.png"]], float)).max(initial=0) < 0.5
    assert len(dipinto.find(project_path, like=examples, max_results=2)) == 2


def test_similar_takes_an_outside_image_and_does_not_cache_it(project_path, tmp_path):
    review = dipinto.review(project_path)
    assert review.similar("a.png", WHEELS["a.png"])["image"][2] == "c.png"
    cached_paths = set(project_path.rglob("*.npy"))
    with Image.open(project_path.parent / "images" / "a.png") as image:
        mirrored = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    assert review.similar(mirrored, (180, 20, 300, 140))["image"].to_list()[2:] == ["c.png"]
    assert cached_paths and set(project_path.rglob("*.npy")) == cached_paths


def test_images_outside_the_shortlist_follow_with_a_rough_box(project_path, tmp_path, monkeypatch):
    monkeypatch.setattr(similarity, "MIN_SHORTLIST_SIZE", 1)
    matches = dipinto.review(project_path).similar("a.png", WHEELS["a.png"])
    assert matches["image"].to_list() == ["a.png", "b.png", "c.png"]
    assert (matches["score"] > 0).to_list() == [True, False, False]
    rough_box = matches.select(CORNERS).to_numpy()[1:2]
    assert compute_iou(rough_box, np.array([WHEELS["b.png"]], float)).item() > 0.2
    exhaustive = dipinto.find(project_path, like=write_examples(tmp_path, EXAMPLE_ROW))
    assert exhaustive.table["score"].min() > 0


@pytest.mark.parametrize(
    ("words", "rows", "message"),
    [
        (None, None, "either words or"),
        ("wheel", EXAMPLE_ROW, "either words or"),
        ("wheel", None, "text model"),
        (None, "a.png,wheel,400,0,500,50,\n", "no area inside a.png"),
        (None, "a.png,wheel,0,0,50,50,wrong\n", "no accepted box of 'wheel'"),
        (None, "gone.png,wheel,0,0,50,50,\n", "gone.png"),
    ],
)
def test_invalid_query_is_an_input_error(project_path, tmp_path, words, rows, message):
    with pytest.raises(dipinto.InputError, match=message):
        dipinto.find(project_path, words, like=rows and write_examples(tmp_path, rows))
