"""Rejection of classes that always co-occur in captions, or that detect the same objects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from dipinto.core.categories import Category
from dipinto.core.class_results import ClassResult
from dipinto.core.detections import Detections
from dipinto.learners.protocol import TrainingSet
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD, UNLEARNED_SCORE_SCALE
from dipinto.workflow.box_joins import join_across_classes

COOCCURRENCE_THRESHOLD = 0.95  # Jaccard index of the records that mention two classes
DUPLICATE_IOU_THRESHOLD = 0.5
DUPLICATE_FRACTION_THRESHOLD = 0.6  # of a class's confident boxes


def reject_duplicate_classes(
    training_set: TrainingSet,
    categories: Sequence[Category],
    class_results: Sequence[ClassResult],
    detections: Detections,
) -> tuple[list[ClassResult], Detections]:
    """Mark duplicate classes and their variants as not learned, and scale down their scores.

    Categories from a names file are tested for co-occurrence, the others for duplicate boxes.
    """
    listed_labels = {category.label for category in categories if category.listed}
    listed_indices, unlisted_results = [], []
    for target_index, result in enumerate(class_results):
        if result.learnt and training_set.targets[target_index].is_base_class:
            if result.name in listed_labels:
                listed_indices.append(target_index)
            else:
                unlisted_results.append(result)
    reasons = _find_cooccurring_classes(training_set, listed_indices)
    reasons |= _find_classes_with_duplicate_boxes(unlisted_results, detections)

    updated_results = [
        replace(result, learnt=False, reason=reasons[result.name])
        if result.learnt and result.name in reasons
        else result
        for result in class_results
    ]
    scale = pl.when(pl.col("label").is_in(list(reasons))).then(UNLEARNED_SCORE_SCALE).otherwise(1.0)
    table = detections.table.with_columns(pl.col("score", "picture_score") * scale)
    return updated_results, replace(detections, table=table)


def _find_cooccurring_classes(
    training_set: TrainingSet, target_indices: list[int]
) -> dict[str, str]:
    """Return the rejection reason of each label that captions cannot separate from another.

    A box could belong to either class, so both are rejected, except one with an accepted box.
    """
    record_indices = training_set.record_indices
    record_labels = np.zeros((record_indices.max() + 1, len(target_indices)), np.float32)
    np.maximum.at(record_labels, record_indices, training_set.image_labels[:, target_indices] > 0)
    intersection = record_labels.T @ record_labels
    union = record_labels.sum(0) + record_labels.sum(0)[:, None] - intersection
    labels = [training_set.targets[index].name for index in target_indices]
    reviewed_indices = {box.target_index for box in training_set.reviewed_boxes if box.is_positive}
    return {
        labels[row]: f"inseparable from {labels[column]!r}: the captions always name them together"
        for row, column in np.argwhere(intersection >= COOCCURRENCE_THRESHOLD * union).tolist()
        if row != column and target_indices[row] not in reviewed_indices
    }


def _find_classes_with_duplicate_boxes(
    class_results: Sequence[ClassResult], detections: Detections
) -> dict[str, str]:
    """Return the rejection reason of each label that duplicates one of higher normalized AP.

    Equal boxes do not make two words synonyms, so nothing is merged or relabeled.
    """
    confident = detections.table.filter(pl.col("score") >= DEFAULT_SCORE_THRESHOLD)
    confident = confident.with_row_index("row")
    pairs = join_across_classes(confident, confident, DUPLICATE_IOU_THRESHOLD)
    pair_rows = pairs.group_by("label", "label_other").agg(pl.col("row").n_unique()).rows()
    duplicate_counts = {(label, other_label): count for label, other_label, count in pair_rows}
    box_counts = dict(confident["label"].value_counts().rows())
    ranked_results = sorted(
        class_results, key=lambda r: (1 - r.image_level_ap) / max(1 - r.positive_rate, 1e-9)
    )
    kept_labels: list[str] = []
    reasons = {}
    for label in (result.name for result in ranked_results):
        fractions = {
            kept_label: duplicate_counts.get((label, kept_label), 0) / box_counts.get(label, 1)
            for kept_label in kept_labels
        }
        if max(fractions.values(), default=0) >= DUPLICATE_FRACTION_THRESHOLD:
            original_label = max(fractions, key=fractions.__getitem__)
            reasons[label] = (
                f"its boxes are those of {original_label!r}: draw a few boxes of it, or if it means"
                " the same, list it as an alias"
            )
        else:
            kept_labels.append(label)
    return reasons
