"""Selection of a class's fusion, by a prior and by its accuracy on the review labels."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from dipinto.core.boxes import compute_area, compute_intersection, compute_iou
from dipinto.core.class_results import ClassResult
from dipinto.core.detections import CORNERS
from dipinto.core.provenance import Fusion
from dipinto.evaluation.metrics import MATCH_IOU_THRESHOLD, compute_average_precision
from dipinto.store.review_labels import ACCEPTED, REJECTED
from dipinto.workflow.annotate import UNLEARNED_SCORE_SCALE
from dipinto.workflow.fusion import fuse_class

MIN_VALIDATION_IMAGES = 2  # with an accepted box, so that one can be left out
CAPTION_WEIGHT = 0.25
PRESENCE_WEIGHT = 0.9
# Two detectors that agree are right more often than the product or the mean of their scores says.
AVERAGED_ODDS_RATIO = 3.0
WEIGHTED_ODDS_RATIO = 2.0
MIN_CAPTION_AP = 0.3  # on the review labels, for the caption-trained boxes to be used
MAX_PRESENCE_P_VALUE = 0.05  # for a caption-trained detector that failed validation
SAME_OBJECT_THRESHOLD = 0.5  # intersection over the smaller box's area
# Divided by the square root of the number of accepted boxes: the noise of an AP measured on them.
AP_MARGIN = 0.5


def select_fusion(
    label: str,
    caption_results: Sequence[ClassResult],
    caption_table: pl.DataFrame,
    held_out_table: pl.DataFrame,
    review_labels: pl.DataFrame,
) -> tuple[Fusion, pl.DataFrame]:
    """Return the default fusion, unless another is clearly better, and its held-out boxes.

    Args:
        caption_results: Of the class and its variants; empty without a caption-trained run.
        caption_table: The caption-trained boxes of the class in the reviewed images.
        held_out_table: The exemplar boxes there, from a detector trained without each image.
        review_labels: Of the class.
    """
    candidates = list_candidates(label, caption_results)
    if review_labels.filter(verdict=ACCEPTED)["key"].n_unique() < MIN_VALIDATION_IMAGES:
        # One example cannot be validated, so it never changes a detector that was.
        is_learnt = any(result.learnt for result in caption_results)
        candidates = [Fusion(label, caption_weight=1.0) if is_learnt else candidates[0]]
    elif compute_review_ap(caption_table, review_labels) < MIN_CAPTION_AP:
        # Boxes of the wrong extent would spoil the exemplar's in an average.
        candidates = [fusion for fusion in candidates if not fusion.caption_weight]
    tables = [fuse_class(caption_table, held_out_table, fusion) for fusion in candidates]
    aps = np.array([compute_review_ap(table, review_labels) for table in tables])
    aps[0] += compute_margin(review_labels)
    return candidates[aps.argmax()], tables[aps.argmax()]


def list_candidates(label: str, caption_results: Sequence[ClassResult]) -> list[Fusion]:
    """Return the fusions to compare. The first is the default."""
    exemplar_only = Fusion(label)
    is_learnt = any(result.learnt for result in caption_results)
    base = caption_results[0] if caption_results else None
    if not base or not (is_learnt or (base.method and base.p_value <= MAX_PRESENCE_P_VALUE)):
        return [exemplar_only]
    caption_scale = max(base.box_probability, 0.01) * (1 if is_learnt else UNLEARNED_SCORE_SCALE)
    weighted = Fusion(
        label,
        presence_weight=PRESENCE_WEIGHT,
        presence_scale=1 / caption_scale,
        odds_ratio=WEIGHTED_ODDS_RATIO,
    )
    if not is_learnt:
        return [weighted, exemplar_only]
    averaged = replace(weighted, caption_weight=CAPTION_WEIGHT, odds_ratio=AVERAGED_ODDS_RATIO)
    return [averaged, weighted, exemplar_only, Fusion(label, caption_weight=1.0)]


def compute_margin(review_labels: pl.DataFrame) -> float:
    """Return the least difference in `compute_review_ap` that is not attributed to noise."""
    return AP_MARGIN / math.sqrt(max(len(review_labels.filter(verdict=ACCEPTED)), 1))


def compute_review_ap(table: pl.DataFrame, review_labels: pl.DataFrame) -> float:
    """Return the AP of one class's boxes, with its accepted boxes as the ground truth.

    A box is false if it matches a rejected one, or lies on an accepted object with the wrong
    extent. Any other box is ignored, because a reviewer need not label every instance.
    """
    labels_by_image = review_labels.partition_by("image", as_dict=True)
    scores, hits = [], []
    for image, rows in table.sort("score", descending=True).group_by("image", maintain_order=True):
        if image not in labels_by_image:
            continue
        xyxy = rows.select(CORNERS).to_numpy()
        accepted, rejected = (
            labels_by_image[image].filter(verdict=verdict).select(CORNERS).to_numpy()
            for verdict in (ACCEPTED, REJECTED)
        )
        min_areas = np.minimum(compute_area(xyxy)[:, None], compute_area(accepted))
        is_judged = (compute_intersection(xyxy, accepted) > SAME_OBJECT_THRESHOLD * min_areas).any(
            1
        )
        is_judged |= (compute_iou(xyxy, rejected) >= MATCH_IOU_THRESHOLD).any(1)
        is_match = compute_iou(xyxy, accepted) >= MATCH_IOU_THRESHOLD
        is_hit = (is_match & (is_match.cumsum(0) == 1)).any(1)
        scores += rows["score"].to_numpy()[is_judged].tolist()
        hits += is_hit[is_judged].tolist()
    ranked_hits = np.array(hits, bool)[np.argsort(-np.array(scores), kind="stable")]
    return compute_average_precision(ranked_hits, len(review_labels.filter(verdict=ACCEPTED)))
