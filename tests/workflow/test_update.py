"""`update` and `learn --examples`, with the real backbone and a color-based caption learner."""

import csv
import shutil
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import dipinto
from dipinto import InputError
from dipinto.cli import app
from dipinto.core.boxes import compute_iou
from dipinto.core.detections import CORNERS
from dipinto.learners import regions
from dipinto.learners.protocol import RawDetections, TrainingResult
from dipinto.workflow import validation
from dipinto.workflow.training import source_record

COLORS = {"disc": (220, 30, 30), "block": (30, 30, 220), "wedge": (30, 180, 30)}
IMAGE_COUNT, IMAGE_SIZE = 8, (240, 160)
# The images that show each class. Captions never mention the wedge.
IMAGE_INDICES = {"disc": (0, 1, 2, 3), "block": (0, 1, 4, 5), "wedge": (1, 2, 4, 6, 7)}
STRIPED_INDICES = 2, 3  # of the images whose disc has stripes


def get_box(label, image_index):
    x0, y0 = 8 + 80 * ((list(COLORS).index(label) + image_index) % 3), 10 + 9 * image_index
    return x0, y0, x0 + 64, y0 + 64


def draw_image(index):
    image = Image.new("RGB", IMAGE_SIZE, (200 + 5 * index,) * 3)
    canvas = ImageDraw.Draw(image)
    for label in (label for label in COLORS if index in IMAGE_INDICES[label]):
        x0, y0, x1, y1 = box = get_box(label, index)
        if label == "wedge":
            canvas.polygon([(x0, y1), (x1, y1), ((x0 + x1) / 2, y0)], COLORS[label])
        elif label == "block":
            canvas.rectangle(box, COLORS[label])
        else:
            canvas.ellipse(box, COLORS[label])
            for y in range(y0 + 4, y1, 8) if index in STRIPED_INDICES else ():
                canvas.line([(x0, y), (x1, y)], "black", 3)
    return image


@dataclass
class ColorDetector:
    """Boxes the pixels of each target's color, and records the images that it is run on."""

    colors: np.ndarray
    calls: SimpleNamespace

    def detect(self, image, _cache):
        self.calls.images.append(image.name)
        pixels, rows = image.load(image.width, image.height).astype(int), []
        for index, color in enumerate(self.colors):
            y, x = np.nonzero(np.abs(pixels - color).max(2) < 10)
            box = (x.min(), y.min(), x.max(), y.max(), 5) if len(x) else (0, 0, 9, 9, -5)
            rows.append((*box, index))
        rows = np.array(rows)
        return RawDetections(rows[:, :4], rows[:, 4].astype(float), rows[:, 5])

    def to_tensors(self):
        return {"colors": self.colors}

    def get_target_indices(self):
        return {"colors": np.arange(len(self.colors))}


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """Replace the `regions` learner, which needs minutes and many more images."""
    calls = SimpleNamespace(labels=[], images=[])

    def learn_colors(training_set):
        calls.labels.append([target.name for target in training_set.targets])
        detector = ColorDetector(np.array([COLORS[label] for label in calls.labels[-1]]), calls)
        scores = [detector.detect(image, None).score for image in training_set.images]
        return TrainingResult(detector, np.array(scores))

    marker_directory = tmp_path_factory.mktemp("markers")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(regions, "learn", learn_colors)
        patch.setattr(regions, "load", lambda tensors, _: ColorDetector(tensors["colors"], calls))
        patch.setattr(validation, "SIGNIFICANCE_LEVEL", 0.2)
        patch.setattr(source_record, "user_cache_path", lambda _: marker_directory)
        yield calls


def write_rows(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_captions(directory, extra_rows=(), image_indices=IMAGE_INDICES):
    def write_caption(index):
        return " and ".join(
            ["a wall", *(k for k in ("disc", "block") if index in image_indices[k])]
        )

    rows = [(f"images/{index}.png", write_caption(index)) for index in range(IMAGE_COUNT)]
    return write_rows(directory / "captions.csv", ("image", "caption"), [*rows, *extra_rows])


def write_examples(directory, label="wedge", count=3):
    rows = [(f"{i}.png", label, *get_box(label, i)) for i in IMAGE_INDICES[label][:count]]
    return write_rows(directory / "examples.csv", ("image", "label", *CORNERS), rows)


@pytest.fixture(scope="module")
def template(calls, tmp_path_factory):
    """A collection, a project without names that holds its features, and a trained project."""
    directory = tmp_path_factory.mktemp("update")
    (directory / "images").mkdir()
    for index in range(IMAGE_COUNT):
        draw_image(index).save(directory / "images" / f"{index}.png")
    (directory / "names.txt").write_text("disc\nblock\n")
    options = {"method": "regions", "text_model": "none"}
    dipinto.learn(directory / "images", directory / "empty", **options)
    source, names = write_captions(directory), directory / "names.txt"
    dipinto.learn(source, directory / "project", names=names, **options)
    shutil.copytree(directory / "empty/cache", directory / "project/cache", dirs_exist_ok=True)
    return directory


@pytest.fixture
def directory(template, calls, tmp_path):
    calls.labels.clear()
    calls.images.clear()
    return shutil.copytree(template, tmp_path / "copy")


@pytest.fixture
def project(directory):
    return dipinto.open(directory / "project")


def get_boxes(project, *labels):
    return project.annotate(min_score=0).table.filter(pl.col("label").is_in(labels))


def get_result(project, label):
    return next(result for result in project.outcomes if result.name == label)


def assert_detects(detections, label, image_index):
    """Check that the detector's top box of `label` in that image is the object."""
    is_image = pl.col("image").str.ends_with(f"{image_index}.png")
    table = detections.table.filter(is_image, label=label, origin="detector")
    top_box = table.top_k(1, by="score").select(CORNERS).to_numpy()
    assert compute_iou(top_box, np.array([get_box(label, image_index)])).item() > 0.5


def test_update_without_changes_stores_no_training(project, calls):
    manifest = (project.path / "project.json").read_bytes()
    assert "Nothing to update" in CliRunner().invoke(app, ["update", str(project.path)]).output
    assert (project.path / "project.json").read_bytes() == manifest
    assert calls.labels == calls.images == []


def test_examples_add_a_class_and_other_classes_keep_their_boxes(project, directory, calls):
    updated = project.update(examples=write_examples(directory))
    assert calls.labels == calls.images == []
    assert_frame_equal(get_boxes(updated, "disc", "block"), get_boxes(project, "disc", "block"))
    assert get_result(updated, "wedge").learnt and get_result(updated, "wedge").example_count == 3
    assert_detects(updated.annotate(min_score=0), "wedge", 7)
    wedge = get_boxes(updated, "wedge").filter(origin="detector", image="images/7.png")[0]
    assert wedge["score"].item() == pytest.approx(
        wedge["picture_score"].item()
    )  # no caption counts against it
    assert [line.split(";")[0] for line in updated.changes] == ["wedge: new name"]
    assert "predates" in (project.path / "report.html").read_text()

    new_boxes = dipinto.open(project.path).annotate(directory / "images/4.png", min_score=0)
    assert_detects(new_boxes, "wedge", 4)
    assert_detects(new_boxes, "block", 4)
    assert not project.update(report=True).changes
    assert "wedge" in (project.path / "report.html").read_text()
    assert dipinto.rollback(project).outcomes == project.outcomes


def test_examples_file_is_read_again_but_never_overrides_a_verdict(project, directory):
    project.update(examples=write_examples(directory))
    review = dipinto.review(project)
    review.reject(review.verdicts().row(0, named=True))
    write_examples(directory, count=4)
    assert get_result(project.update(), "wedge").example_count == 3
    assert review.verdicts()["verdict"].to_list() == ["right", "right", "wrong", "right"]


def test_example_outside_its_image_is_an_error_and_stores_nothing(project, directory):
    path = write_examples(directory)
    path.write_text(path.read_text() + "0.png,wedge,900,900,950,950\n")
    with pytest.raises(InputError, match=r"has no area inside images/0\.png"):
        project.update(examples=path)
    assert dipinto.review(project).verdicts().is_empty()


def test_one_accepted_box_adds_no_confident_box(project):
    review = dipinto.review(project)
    review.draw("images/0.png", "disc", (0, 0, *IMAGE_SIZE))
    review.draw("images/1.png", "wedge", get_box("wedge", 1))
    expected = project.annotate().table.filter(origin="detector")
    updated = review.learn()
    assert_frame_equal(updated.annotate().table.filter(origin="detector"), expected)
    assert "in one image" in get_result(updated, "wedge").reason


def test_accepted_boxes_redefine_the_extent_until_they_are_undone(project):
    review, original = dipinto.review(project), get_boxes(project, "disc")
    boxes = {i: (get_box("disc", i)[0], 0, get_box("disc", i)[2], 160) for i in range(4)}
    for index in range(3):
        review.draw(f"images/{index}.png", "disc", boxes[index])
    table = review.learn().annotate(min_score=0).table.filter(label="disc", image="images/3.png")
    assert compute_iou(table.select(CORNERS).to_numpy()[:1], np.array([boxes[3]])) > 0.6
    for _ in range(3):
        review.undo()
    assert_frame_equal(get_boxes(review.learn(), "disc"), original)


def test_pose_of_an_accepted_box_spreads_to_similar_boxes(project, directory):
    review = dipinto.review(project)
    review.draw("images/2.png", "disc", get_box("disc", 2), "striped")
    updated = review.learn()
    for detections in (updated.annotate(), updated.annotate(directory / "images/3.png")):
        table = detections.table.filter(origin="detector", pose="striped")
        assert table.select("label", pl.col("image").str.tail(5)).rows() == [("disc", "3.png")]


def test_only_a_new_name_is_trained_on_captions(project, directory, calls):
    source = directory / "captions.csv"
    dipinto.learn(
        source, project.path, names=["disc"], method="regions", text_model="none", force=True
    )
    expected = get_boxes(dipinto.open(project.path), "disc")
    updated = project.update(names=["block", "Disc: roundel"])
    assert calls.labels == [["disc"], ["block"]]
    assert_frame_equal(get_boxes(updated, "disc"), expected)
    assert_frame_equal(get_boxes(updated, "block"), get_boxes(project, "block"))
    assert [(c.label, c.aliases) for c in updated.summary.categories] == [
        ("disc", ("roundel",)),
        ("block", ()),
    ]


def test_class_made_from_boxes_uses_captions_only_once_it_is_listed(project, directory, calls):
    options = {"method": "regions", "text_model": "none", "force": True}
    dipinto.learn(directory / "captions.csv", project.path, names=["disc"], **options)
    review = dipinto.review(project)
    review.draw("images/0.png", "block", get_box("block", 0))
    review.learn()
    review.undo()
    review.learn()
    assert calls.labels == [["disc"]]
    assert get_result(project.update(names=["block"]), "block").learnt


def test_changed_mentions_retrain_their_class_alone(project, directory, calls):
    source = directory / "captions.csv"
    source.write_text(source.read_text().replace("5.png,a wall and block", "5.png,"))
    updated = project.update()
    assert calls.labels == [["block"]]
    assert [run.labels for run in updated.summary.runs] == [("disc",), ("block",)]
    assert len(updated.annotate(directory / "images/0.png")) == 2


def test_class_keeps_its_detector_if_its_new_captions_fail_validation(project, directory):
    write_captions(directory, image_indices=IMAGE_INDICES | {"block": (0, 2, 4, 6)})
    updated = project.update()
    assert updated.changes[1].startswith("block: kept its detector")
    assert updated.summary.runs == project.summary.runs
    assert not project.update().changes


def test_only_a_new_image_is_annotated_and_a_missing_one_returns(project, directory, calls):
    draw_image(3).rotate(180).save(directory / "images/8.png")
    (directory / "images/0.png").rename(directory / "0.png")
    write_captions(directory, [("images/8.png", "")])
    updated = project.update()
    assert (calls.labels, calls.images) == ([], ["images/8.png"])
    assert updated.changes[0] == "Images: 1 added, 1 missing or unlisted."
    assert "images/8.png" in updated.annotate().table["image"]
    (directory / "0.png").rename(directory / "images/0.png")
    (directory / "captions.csv").unlink()
    expected, actual = (
        p.annotate().table.filter(image="images/0.png") for p in (project, project.update())
    )
    assert len(expected) == 2
    assert_frame_equal(actual, expected)


def test_source_of_another_users_project_is_not_read(project, directory, monkeypatch, caplog):
    monkeypatch.setattr(source_record, "user_cache_path", lambda _: directory / "other")
    write_captions(directory, image_indices=IMAGE_INDICES | {"block": (0, 1, 4)})
    project.update(names=["unicorn"])
    assert not project.update().changes
    assert dipinto.open(project.path).collection == project.collection
    assert "source is not read" in caplog.text


def test_directory_without_captions_is_learned_from_examples(directory):
    empty = dipinto.open(directory / "empty")
    assert not empty.outcomes
    assert len(list(empty.path.glob("cache/patches-*/*/*.npy"))) == IMAGE_COUNT
    arguments = [directory / "images", "-o", empty.path, "--examples", write_examples(directory)]
    options = ["--method", "exemplar", "--text-model", "none"]
    assert CliRunner().invoke(app, ["learn", *map(str, arguments), *options]).exit_code == 0
    assert_detects(dipinto.open(empty.path).annotate(min_score=0), "wedge", 7)
