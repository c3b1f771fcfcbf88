"""Rejection of co-occurring classes, and of classes with duplicate boxes."""

from dataclasses import replace

import numpy as np
import polars as pl

from dipinto.core.categories import Category
from dipinto.core.class_results import ClassResult
from dipinto.core.detections import CORNERS, Detections
from dipinto.learners.protocol import BoxAnnotation, Target, TrainingSet
from dipinto.workflow.duplicate_classes import reject_duplicate_classes

LABELS = ("zeus", "hera", "goat")
LISTED = [Category(label) for label in LABELS]
UNLISTED = [Category(label, listed=False) for label in LABELS]
SEPARABLE_IMAGE_LABELS = [(1, 0, 1), (1, 1, 0), (0, 1, 1)]


def make_training_set(image_labels):
    indices, targets = np.arange(len(image_labels)), [Target(label) for label in LABELS]
    return TrainingSet([], targets, np.array(image_labels, float), indices, indices)


def make_detections(image_names, left_edges):
    """Create one confident box per image and label."""
    rows = [
        (image_name, label, 0.9, x0, 0, x0 + 10, 20)
        for image_name in image_names
        for label, x0 in zip(LABELS, left_edges, strict=True)
    ]
    columns = ["image", "label", "score", *CORNERS]
    return Detections.from_dataframe(pl.DataFrame(rows, columns, orient="row"))


def make_class_results(image_level_aps):
    return [
        ClassResult(label, "", "", 9, True, "", "auto", "", image_level_ap, 0.3, 9, 0, 1, 0)
        for label, image_level_ap in zip(LABELS, image_level_aps, strict=True)
    ]


def find_kept_labels(categories, training_set, detections):
    class_results, detections = reject_duplicate_classes(
        training_set, categories, make_class_results((0.7, 0.9, 0.8)), detections
    )
    confident_labels = set(detections.table.filter(pl.col("score") >= 0.5)["label"])
    assert confident_labels == {result.name for result in class_results if result.learnt}
    return confident_labels


def test_class_with_duplicate_boxes_is_rejected_unless_listed():
    training_set = make_training_set(SEPARABLE_IMAGE_LABELS)
    detections = make_detections("012", left_edges=(0, 1, 50))
    assert find_kept_labels(UNLISTED, training_set, detections) == {"hera", "goat"}
    assert find_kept_labels(LISTED, training_set, detections) == set(LABELS)


def test_accepted_box_exempts_a_cooccurring_class():
    training_set = make_training_set([(1, 1, 1), (1, 1, 0), (0, 0, 1)])
    detections = make_detections("0", left_edges=(0, 0, 0))
    assert find_kept_labels(LISTED, training_set, detections) == {"goat"}
    reviewed = replace(training_set, reviewed_boxes=[BoxAnnotation(0, 0, (0, 0, 10, 20))])
    assert find_kept_labels(LISTED, reviewed, detections) == {"goat", "zeus"}


def test_boxes_are_never_relabeled_or_reported_as_merged():
    training_set = make_training_set(SEPARABLE_IMAGE_LABELS)
    detections = make_detections("012", left_edges=(0, 0, 0))
    class_results, updated = reject_duplicate_classes(
        training_set, UNLISTED, make_class_results((0.8, 0.8, 0.8)), detections
    )
    assert updated.table["label"].equals(detections.table["label"])
    assert class_results[1].reason.startswith("its boxes are those of 'zeus'")
