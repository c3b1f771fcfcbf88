"""Ranking metrics, and the matching of one class's detections to ground-truth boxes."""

from dataclasses import dataclass

import numpy as np

from dipinto.core.arrays import Floats, Ints, Mask
from dipinto.core.boxes import compute_iou

MATCH_IOU_THRESHOLD = 0.5
IOU_THRESHOLDS = np.arange(50, 100, 5) / 100  # as in COCO; the first is MATCH_IOU_THRESHOLD


@dataclass(frozen=True)
class MatchResult:
    """One class's matches, by descending score. Detections on difficult boxes are excluded."""

    true_box_count: int  # true boxes that are not difficult
    positive_image_count: int  # images that have such a box
    # For each of IOU_THRESHOLDS, per detection: it is the first to match a true box by IoU.
    hits_by_threshold: tuple[Mask, ...]
    center_hits: Mask  # per detection: its center is in a true box that is still unmatched
    image_hits: Mask  # per image with a detection: the image is positive
    localized_image_count: int  # positive images whose top detection matches a true box (CorLoc)

    @property
    def iou_hits(self) -> Mask:
        """The matches at `MATCH_IOU_THRESHOLD`."""
        return self.hits_by_threshold[0]


def compute_precision_curve(hits: Mask, weights: Floats | None = None) -> Floats:
    """Return the precision at each rank (n,), given `hits` (n,) and sample `weights` (n,)."""
    weights = np.ones(len(hits)) if weights is None else weights
    return np.asarray(np.cumsum(weights * hits) / np.cumsum(weights))


def compute_average_precision(
    hits: Mask, positive_count: int, weights: Floats | None = None
) -> float:
    """Return the PASCAL VOC all-points average precision of `hits` (n,), by descending score."""
    envelope = np.maximum.accumulate(compute_precision_curve(hits, weights)[::-1])[::-1]
    return float(envelope[hits].sum() / max(positive_count, 1))


def match_detections(
    image_indices: Ints,
    xyxy: Floats,
    true_image_indices: Ints,
    true_xyxy: Floats,
    is_difficult: Mask,
) -> MatchResult:
    """Match one class's detections to the ground truth by the rules of PASCAL VOC.

    Args:
        image_indices: (n,), of the detections, which are sorted by descending score.
        xyxy: (n, 4).
        true_image_indices: (m,).
        true_xyxy: (m, 4).
        is_difficult: (m,), the true boxes that count neither as found nor as missed.
    """
    center_hits = np.zeros(len(image_indices))  # 1 match, 0 no match, NaN excluded
    iou_hits = np.zeros((len(IOU_THRESHOLDS), len(image_indices)))
    top_rows = np.sort(np.unique(image_indices, return_index=True)[1])
    positive_images, localized_count = np.unique(true_image_indices[~is_difficult]), 0
    detection_rows = _group_rows_by_image(image_indices)
    for image_index, true_rows in _group_rows_by_image(true_image_indices).items():
        if (rows := detection_rows.get(image_index)) is None:
            continue
        true_boxes, difficult_flags = true_xyxy[true_rows], is_difficult[true_rows]
        iou = compute_iou(xyxy[rows], true_boxes)
        centers = (xyxy[rows, None, :2] + xyxy[rows, None, 2:]) / 2
        contains_center = ((true_boxes[:, :2] <= centers) & (centers <= true_boxes[:, 2:])).all(2)
        center_affinities = contains_center * (MATCH_IOU_THRESHOLD + iou)
        for hits, threshold in zip(iou_hits, IOU_THRESHOLDS, strict=True):
            affinities = iou * (iou >= threshold)
            hits[rows] = _match_greedily(affinities, difficult_flags, skip_matched=False)
        center_hits[rows] = _match_greedily(center_affinities, difficult_flags, skip_matched=True)
        localized_count += bool(iou[0].max() >= MATCH_IOU_THRESHOLD and not difficult_flags.all())
    image_hits = np.isin(image_indices[top_rows], positive_images)
    return MatchResult(
        true_box_count=int((~is_difficult).sum()),
        positive_image_count=len(positive_images),
        hits_by_threshold=tuple(hits[~np.isnan(hits)] == 1 for hits in iou_hits),
        center_hits=center_hits[~np.isnan(center_hits)] == 1,
        image_hits=image_hits[image_hits | ~np.isin(image_indices[top_rows], true_image_indices)],
        localized_image_count=localized_count,
    )


def _group_rows_by_image(image_indices: Ints) -> dict[int, Ints]:
    order = np.argsort(image_indices, kind="stable")
    unique_indices, starts = np.unique(image_indices[order], return_index=True)
    return dict(zip(unique_indices.tolist(), np.split(order, starts)[1:], strict=True))


def _match_greedily(affinities: Floats, is_difficult: Mask, *, skip_matched: bool) -> Floats:
    """Match each detection in turn to its best true box, or its best unmatched one.

    Takes `affinities` (n, m), and returns (n,): 1 for a match, NaN for a difficult one, else 0.
    """
    hits, is_matched = np.zeros(len(affinities)), np.zeros(len(is_difficult), np.bool_)
    for row in np.flatnonzero(affinities.max(1) >= MATCH_IOU_THRESHOLD):
        row_affinities = np.where(is_matched & skip_matched, 0, affinities[row])
        # Ties go to the last box.
        best_index = len(row_affinities) - 1 - row_affinities[::-1].argmax()
        if row_affinities[best_index] >= MATCH_IOU_THRESHOLD:
            hits[row] = np.nan if is_difficult[best_index] else not is_matched[best_index]
            is_matched[best_index] = not is_difficult[best_index]
    return hits


def compute_image_level_ap(
    scores: Floats, is_positive: Mask, weights: Floats | None = None
) -> float:
    """Return the AP of `scores` (n,) against `is_positive` (n,). Ties rank negatives first."""
    order = np.lexsort((is_positive, -scores))
    ranked_weights = None if weights is None else weights[order]
    return compute_average_precision(is_positive[order], int(is_positive.sum()), ranked_weights)


def compute_normalized_ap(scores: Floats, is_positive: Mask) -> float:
    """Return the image-level AP, rescaled so that the positive rate maps to 0 and 1 stays 1."""
    positive_rate = is_positive.sum() / max(len(is_positive), 1)
    return float(
        (compute_image_level_ap(scores, is_positive) - positive_rate) / max(1 - positive_rate, 1e-9)
    )
