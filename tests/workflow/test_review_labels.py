"""The effect of review labels on annotations, exports and later trainings."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import synthetic_project
from PIL import Image
from synthetic_project import ATHENA, BOXES, ENTRIES, HERAKLES, collect_boxes

import dipinto
from dipinto.learners.protocol import BoxAnnotation, Target
from dipinto.store.review_labels import SCHEMA, ReviewLabelLog
from dipinto.workflow.review_labels import load_reviewed_boxes

MANUAL_BOX = (10.0, 250.0, 70.0, 290.0)


@pytest.fixture
def review(tmp_path):
    return dipinto.review(synthetic_project.create_project(tmp_path))


def get_annotated_boxes(review, image="1a.png"):
    return collect_boxes(dipinto.open(review.path).annotate().table.filter(image=image), "origin")


def test_review_labels_override_detections_and_annotations_csv(review):
    review.reject(HERAKLES)
    review.adjust(ATHENA, (40, 40, 140, 90))
    review.draw("1a.png", "dog", MANUAL_BOX)
    expected = {("athena", 40, 40, 140, 90, "person"), ("dog", *MANUAL_BOX, "person")}
    assert get_annotated_boxes(review) == expected
    written = pl.read_csv(review.path / "annotations.csv")
    assert collect_boxes(written.filter(image="1a.png"), "origin") == expected
    assert set(written.filter(pl.col("image") != "1a.png")["origin"]) == {"detector"}
    ranked_table = dipinto.open(review.path).annotate(min_score=0).table
    assert ranked_table.filter(image="1a.png", label="herakles").is_empty()


def test_exports_mark_manual_boxes_and_omit_rejected_boxes(review, tmp_path):
    project = dipinto.open(review.path)  # opened before the review
    review.reject(HERAKLES)
    review.rename(ATHENA, "hera")
    project.export("coco", tmp_path / "coco.json")
    coco = json.loads((tmp_path / "coco.json").read_text())
    (annotation,) = (
        annotation for annotation in coco["annotations"] if annotation["image_id"] == 1
    )
    assert annotation["attributes"]["origin"] == "person"
    assert {c["id"]: c["name"] for c in coco["categories"]}[annotation["category_id"]] == "hera"
    project.export("crops", tmp_path / "crops", flip=False)
    crops = pl.read_csv(tmp_path / "crops" / "boxes.csv")
    assert crops.filter(image="1a.png").select("label", "origin").rows() == [("hera", "person")]


def test_review_label_covers_shifted_box_after_retraining(review):
    review.accept(ATHENA)
    review.reject(HERAKLES)
    shifted = [(*box[:3], *(corner + 6 for corner in box[3:7]), *box[7:]) for box in BOXES]
    distant_box = ("1a.png", "herakles", 0.9, *MANUAL_BOX, "", 0.9)
    synthetic_project.commit_detections(review.path, [distant_box, *shifted])
    expected = {("athena", 40, 40, 140, 240, "person"), ("herakles", *MANUAL_BOX, "detector")}
    assert get_annotated_boxes(review) == expected
    assert collect_boxes(review.finds().filter(image="1a.png"), "origin") == expected


def test_latest_review_label_replaces_only_boxes_on_the_same_object(review):
    def get_left_edges():
        return {box[1] for box in get_annotated_boxes(review) if box[0] == "athena"}

    review.accept(ATHENA)
    review.draw("1a.png", "athena", (60, 40, 160, 240))  # IoU 0.67
    review.draw("1a.png", "athena", (100, 40, 200, 240))  # IoU 0.43
    assert get_left_edges() == {60, 100}
    review.reject(ATHENA)
    assert get_left_edges() == {100}
    for expected in ({60, 100}, {60}, {40}):
        review.undo()
        assert get_left_edges() == expected


def test_overlapping_boxes_of_a_format_1_log_are_kept(review):
    entry = review.get_index().entries["1a.png"]
    for left in (40, 60):
        row = ("1a.png", entry.content_key, *entry.size, "athena", left, 40, left + 100, 240)
        rows = pl.DataFrame([(*row, "", "right")], SCHEMA, orient="row")
        ReviewLabelLog(review.path).add_rows(rows)
    review.accept(HERAKLES)
    assert review.verdicts().filter(verdict="right")["x0"].to_list() == [40, 60, 220]


def test_box_with_a_corrected_pose_is_a_negative_for_the_other_pose(review):
    review.adjust(ATHENA, (40, 40, 140, 240), pose="standing")
    assert review.finds("athena", pose="standing")["origin"].to_list() == ["person"]
    index = review.get_index()
    targets = [Target("athena", pose) for pose in ("", "seated", "standing")]
    images = [index.open_image("1a.png")]
    boxes = load_reviewed_boxes(index.project.store, images, targets, np.ones((1, 3)))
    assert [box.is_positive for box in boxes] == [True, False, True]


def test_review_label_follows_renamed_file(review, tmp_path):
    review.accept(ATHENA)
    (tmp_path / "images" / "1a.png").rename(tmp_path / "images" / "new.png")
    synthetic_project.commit_detections(
        review.path, BOXES[3:], [replace(ENTRIES[0], image="new.png"), *ENTRIES[1:]]
    )
    assert get_annotated_boxes(review, "new.png") == {("athena", 40, 40, 140, 240, "person")}


@pytest.mark.parametrize(
    ("size", "expected"),
    [((800, 600), {("athena", 80, 80, 280, 480, "person")}), ((300, 400), set())],
)
def test_review_label_is_rescaled_unless_aspect_ratio_changed(review, tmp_path, size, expected):
    review.accept(ATHENA)
    Image.new("RGB", size).save(tmp_path / "images" / "1a.png")
    synthetic_project.commit_detections(review.path, BOXES[3:])
    assert get_annotated_boxes(review) == expected


def test_learners_get_accepted_and_rejected_boxes_but_not_moved_ones(review):
    review.adjust(ATHENA, (40, 40, 140, 90))
    review.reject(review.finds("athena").filter(image="2.png").row(0, named=True))
    review.draw("1b.png", "athena", MANUAL_BOX)
    catalogue = review.get_index()
    images = [catalogue.open_image(entry.image) for entry in ENTRIES]
    targets = [Target("athena"), Target("athena", "seated"), Target("herakles")]
    reviewed_boxes = load_reviewed_boxes(catalogue.project.store, images, targets, np.zeros((5, 3)))
    assert set(reviewed_boxes) == {
        *(BoxAnnotation(0, target, (40, 40, 140, 90)) for target in (0, 1)),
        BoxAnnotation(1, 0, MANUAL_BOX),
        *(BoxAnnotation(2, target, (20, 60, 120, 260), is_positive=False) for target in (0, 1)),
    }


def test_opening_a_project_loads_neither_the_exports_nor_the_web_app(review):
    code = f"import sys, dipinto; dipinto.open({str(review.path)!r}); print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "dipinto.workflow.project" in loaded_modules
    assert not {"dipinto.workflow.export", "fastapi"} & set(loaded_modules)
