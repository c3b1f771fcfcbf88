"""Rescoring of a collection's own detections with their captions as evidence."""

from dataclasses import replace

import numpy as np
import polars as pl

from dipinto.core.arrays import Floats
from dipinto.core.detections import CORNERS, Detections
from dipinto.learners.protocol import TrainingSet
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD, LOW_SCORE_THRESHOLD
from dipinto.workflow.box_joins import compute_intersection_area, join_across_classes

# Each ratio multiplies the odds of a box.
MENTIONED_ODDS_RATIO = 4.0  # for one box in one view of a record
UNMENTIONED_ODDS_RATIO = 0.05
RELATION_ODDS_RATIO = 4.0  # if a stated spatial relation holds; the inverse if it does not
EXCLUSION_ODDS_RATIO = 0.1  # if another class has a higher score on the same object
EXCLUSION_IOU_THRESHOLD = 0.7


def rescore_with_captions(
    detections: Detections, training_set: TrainingSet, relations: pl.DataFrame
) -> Detections:
    """Update `score` by spatial relations, mentions and mutual exclusion, in that order.

    Args:
        detections: Boxes in `training_set.images`.
        training_set: The source of the image-level labels.
        relations: The result of `text.relations.extract_relations`.
    """
    table = detections.table.with_row_index("row")
    table = _apply_odds_ratios(table, _compute_relation_ratios(table, relations))
    table = _apply_odds_ratios(table, _compute_mention_ratios(table, training_set))
    table = _apply_odds_ratios(table, _compute_exclusion_ratios(table, relations))
    return replace(detections, table=table.drop("row"))


def _apply_odds_ratios(table: pl.DataFrame, ratios: Floats) -> pl.DataFrame:
    """Multiply each box's odds by its ratio, without raising it across the default threshold.

    A caption may be wrong and does not localize the object, so on its own it only reranks.
    """
    is_capped = (table["picture_score"].to_numpy() < DEFAULT_SCORE_THRESHOLD) & (ratios > 1)
    max_scores = np.where(is_capped, DEFAULT_SCORE_THRESHOLD, 1.0)
    scores = table["score"].to_numpy() / max_scores
    return table.with_columns(score=max_scores * scores * ratios / (scores * ratios + 1 - scores))


def _compute_mention_ratios(table: pl.DataFrame, training_set: TrainingSet) -> Floats:
    """Favor each record's top box of a mentioned class, and penalize unmentioned classes."""
    index_by_image = {image.name: index for index, image in enumerate(training_set.images)}
    index_by_label = {
        target.name: index
        for index, target in enumerate(training_set.targets)
        if target.is_base_class
    }
    image_indices = table["image"].replace_strict(index_by_image, return_dtype=pl.Int64).to_numpy()
    class_indices = table["label"].replace_strict(index_by_label, return_dtype=pl.Int64).to_numpy()
    image_labels = training_set.image_labels[image_indices, class_indices]
    is_mentioned = image_labels > 0
    is_top = (
        table.with_columns(record=training_set.record_indices[image_indices], positive=is_mentioned)
        .select(pl.col("score") == pl.col("score").max().over("record", "label", "positive"))
        .to_series()
        .to_numpy()
    )
    return np.select(
        [image_labels == 0, is_top & is_mentioned],
        [UNMENTIONED_ODDS_RATIO, MENTIONED_ODDS_RATIO**image_labels],
        1.0,
    )


def _compute_relation_ratios(table: pl.DataFrame, relations: pl.DataFrame) -> Floats:
    """Test each box of a relation against the top confident boxes of its other classes."""
    boxes = table.select("row", "image", "label", "score", *CORNERS)
    top_boxes = boxes.filter(pl.col("score") >= DEFAULT_SCORE_THRESHOLD).sort("score", "row")
    top_boxes = top_boxes.unique(["image", "label"], keep="last")
    all_roles = ("subject", "first", "second")
    subject_x, first_x, second_x = (pl.col(f"x0{role}") + pl.col(f"x1{role}") for role in all_roles)
    is_between = (first_x - subject_x) * (second_x - subject_x) < 0
    is_touching = compute_intersection_area("subject", "first") > 0
    ratios = np.ones(len(table))
    for roles, predicate in ((all_roles[:2], is_touching), (all_roles, is_between)):
        selected = relations.filter(pl.col("second").is_not_null() == ("second" in roles))
        for tested_role in roles:
            joined = selected
            for role in roles:
                role_boxes = boxes if role == tested_role else top_boxes
                joined = joined.join(
                    role_boxes.select(pl.all().name.suffix(role)),
                    left_on=["image", role],
                    right_on=[f"image{role}", f"label{role}"],
                )
            # An image's captions may state several relations, of which one describes this view.
            tests = joined.group_by(row=f"row{tested_role}").agg(holds=predicate.any())
            ratios[tests["row"]] *= np.where(
                tests["holds"], RELATION_ODDS_RATIO, 1 / RELATION_ODDS_RATIO
            )
    return ratios


def _compute_exclusion_ratios(table: pl.DataFrame, relations: pl.DataFrame) -> Floats:
    """Penalize the lower of two classes on one object, unless any caption joins them by "with"."""
    candidates = table.filter(pl.col("score") >= LOW_SCORE_THRESHOLD)
    confident = candidates.filter(pl.col("score") >= DEFAULT_SCORE_THRESHOLD)
    pairs = join_across_classes(candidates, confident, EXCLUSION_IOU_THRESHOLD)
    exempt = relations.filter(pl.col("second").is_null())
    for roles in (["subject", "first"], ["first", "subject"]):
        pairs = pairs.join(exempt, left_on=["label", "label_other"], right_on=roles, how="anti")
    ratios = np.ones(len(table))
    ratios[pairs.filter(pl.col("score") < pl.col("score_other"))["row"]] = EXCLUSION_ODDS_RATIO
    return ratios
