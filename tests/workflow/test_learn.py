"""`learn` and `annotate` with the real models, on the drawn collection."""

import csv
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
from PIL import Image
from polars.testing import assert_frame_equal

import dipinto
from dipinto.core import boxes
from dipinto.core.detections import CORNERS
from dipinto.learners import ensemble, regions
from dipinto.learners.ensemble.config import EnsembleConfig
from dipinto.learners.regions.config import RegionsConfig
from dipinto.utils.progress import report_progress

# The fine resolution would take a minute here. test_localization.py covers it.
FAST_CONFIG = RegionsConfig(
    min_pseudo_labels=8,
    max_pseudo_labels=8,
    mil_steps=40,
    head_steps=300,
    fine_patch_count=RegionsConfig.patch_count,
)
UNSEGMENTED_CONFIG = replace(FAST_CONFIG, min_prompt_class_logit=np.inf)


def set_regions_config(monkeypatch, config):
    """Pass `config` to the learners' entry points, which the workflow calls with defaults."""
    for module, module_config in ((regions, config), (ensemble, EnsembleConfig(regions=config))):
        monkeypatch.setattr(module, "learn", partial(module.learn, config=module_config))
        monkeypatch.setattr(module, "load", partial(module.load, config=module_config))


def make_trainer(source_project, drawn, tmp_path, monkeypatch):
    """Return a function that trains on edited captions, in a copy of a project and its cache."""
    set_regions_config(monkeypatch, FAST_CONFIG)
    shutil.copytree(source_project.path, tmp_path / "project")
    with (drawn / "learn" / "captions.csv").open(newline="") as file:
        rows = [(drawn / "learn" / row[0], row[1], row[2]) for row in list(csv.reader(file))[1:]]

    def train_project(edit_rows=lambda rows: rows, **options):
        with (tmp_path / "captions.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("image", "caption", "record"), *edit_rows(rows)])
        defaults = {"names": ["goat", "lion", "athena"], "method": "regions", "force": True}
        return dipinto.learn(tmp_path / "captions.csv", tmp_path / "project", **defaults | options)

    return train_project


@pytest.fixture(scope="module")
def regions_project(demo_project, drawn, tmp_path_factory):
    """A project trained with `regions` alone, which therefore segments its detections."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        return make_trainer(demo_project, drawn, tmp_path_factory.mktemp("regions"), monkeypatch)()


@pytest.fixture
def retrain(regions_project, drawn, tmp_path, monkeypatch):
    return make_trainer(regions_project, drawn, tmp_path, monkeypatch)


def get_base_results(project):
    return {result.name: result for result in project.outcomes if not result.pose}


def test_detects_whole_figures_in_unseen_images(demo_project, drawn):
    assert all(result.learnt for result in get_base_results(demo_project).values())
    detections = demo_project.annotate(drawn / "unseen", min_score=0)
    assert dipinto.evaluate(detections, drawn / "truth-unseen.csv").overall()["ap50"] > 75
    assert detections.table["score"].is_between(0, 1).all()


def test_default_threshold_has_high_precision_and_recall(demo_project, drawn):
    evaluation = dipinto.evaluate(demo_project.path / "annotations.csv", drawn / "truth-learn.csv")
    assert evaluation.overall()["precision"] > 95
    assert evaluation.overall()["recall"] > 80


def test_report_lists_the_selected_methods(demo_project):
    choices = get_base_results(demo_project)["athena"].choices
    assert "regions: 780 patches" in choices and "graph: " in choices
    assert choices in (demo_project.path / "report.html").read_text()


def test_path_image_and_array_inputs_give_the_same_boxes(demo_project, drawn, tmp_path):
    image = Image.open(next((drawn / "unseen").iterdir()))
    image.save(tmp_path / "a.png")
    inputs = [tmp_path / "a.png", image, np.array(image)]
    tables = dipinto.open(demo_project.path).annotate(inputs).table.partition_by("image")
    assert len(tables) == 3
    for table in tables[1:]:
        assert_frame_equal(table.drop("image"), tables[0].drop("image"))


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (40, 900)])
def test_blank_image_of_any_size_has_no_detections(demo_project, size):
    assert len(demo_project.annotate(Image.new("RGB", size, "white"))) == 0


def test_interrupted_training_resumes_with_the_same_result(retrain, tmp_path):
    original = dipinto.open(tmp_path / "project")
    expected = original.annotate(min_score=0).table

    def raise_interrupt(step, done_count, total_count):
        if step == "Whitening" and done_count:
            raise KeyboardInterrupt

    mtimes = {path: path.stat().st_mtime_ns for path in (original.path / "cache").rglob("*.npy")}
    deleted_path = next(path for path in mtimes if "patches" in path.parts[-3])
    deleted_path.unlink()
    with pytest.raises(KeyboardInterrupt), report_progress(raise_interrupt):
        retrain()
    assert dipinto.open(original.path).outcomes == original.outcomes
    assert_frame_equal(retrain().annotate(min_score=0).table, expected, check_exact=True)
    rewritten_paths = [path for path, mtime in mtimes.items() if path.stat().st_mtime_ns != mtime]
    assert rewritten_paths == [deleted_path]


def test_shuffled_captions_give_no_significant_class(retrain):
    def shuffle_captions(rows):
        order = np.random.default_rng(0).permutation(len(rows))
        return [(row[0], rows[index][1], "") for row, index in zip(rows, order, strict=True)]

    project = retrain(shuffle_captions, method="auto")
    results = get_base_results(project).values()
    assert all("no better than chance" in result.reason for result in results)
    assert len((project.path / "annotations.csv").read_text().splitlines()) == 1
    assert set(project.annotate(min_score=0).table["label"]) == {"goat", "lion", "athena"}


def test_failed_classes_have_reasons_and_the_others_are_trained(retrain, tmp_path, monkeypatch):
    set_regions_config(monkeypatch, UNSEGMENTED_CONFIG)  # new classes would need uncached masks
    (tmp_path / "broken.jpg").write_text("not an image")

    def edit_rows(rows):
        rows = [
            (image, "vase; " + caption.lower().replace("lion", "lion, mane"), record)
            for image, caption, record in rows
        ]
        return [*rows, (tmp_path / "broken.jpg", "goat", ""), (tmp_path / "gone.jpg", "goat", "")]

    project = retrain(edit_rows, names=["goat", "lion", "mane", "vase", "unicorn"])
    reasons = {label: result.reason for label, result in get_base_results(project).items()}
    assert reasons["goat"] == ""
    assert "inseparable from 'mane'" in reasons["lion"]
    assert "inseparable from 'lion'" in reasons["mane"]
    assert "too few captions lack it" in reasons["vase"]
    assert "no caption mentions it" in reasons["unicorn"]
    assert set(project.annotate().table["label"]) == {"goat"}
    assert len(project.summary.skipped) == 2


@pytest.mark.usefixtures("retrain")
def test_five_reviewed_boxes_redefine_the_extent(drawn, tmp_path):
    """The reviewed boxes define "athena" as the upper half of the figure."""
    truth = pl.read_csv(drawn / "truth-learn.csv").filter(label="athena")
    upper = truth.with_columns(y1=pl.col("y0") + 0.45 * (pl.col("y1") - pl.col("y0")))
    review = dipinto.review(tmp_path / "project")
    for image, *box in upper.select("image", *CORNERS).rows()[:5]:
        review.draw(str(drawn / "learn" / "images" / image), "athena", box)
    detections = review.learn().annotate().table.filter(label="athena", origin="detector")
    height = (pl.col("y1") - pl.col("y0")).median()
    assert detections.select(height).item() == pytest.approx(upper.select(height).item(), rel=0.3)


def test_instance_segmentation_raises_the_mean_iou(regions_project, drawn, monkeypatch):
    assert "each find segmented" in get_base_results(regions_project)["lion"].choices
    truth = pl.read_csv(drawn / "truth-unseen.csv").filter(pl.col("label").is_in(["lion", "goat"]))

    def compute_mean_iou():
        project, ious = dipinto.open(regions_project.path), []
        detections = project.annotate(drawn / "unseen", min_score=0).table
        for image, label, *box in truth.select("image", "label", *CORNERS).rows():
            top_box = detections.filter(image=image, label=label).select(CORNERS).head(1)
            ious.append(boxes.compute_iou(np.array([box]), top_box.to_numpy()).item())
        return np.mean(ious)

    segmented_iou = compute_mean_iou()
    set_regions_config(monkeypatch, UNSEGMENTED_CONFIG)
    assert segmented_iou > max(compute_mean_iou() + 0.03, 0.8)
