"""Stage 4 inference: box proposals from patch logits, regression, and non-maximum suppression."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_expit

from dipinto.core import boxes
from dipinto.core.array_table import ArrayTable
from dipinto.core.arrays import Floats, Ints, Mask
from dipinto.learners.regions import grid
from dipinto.learners.regions.box_head import BoxRegressionHead
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.roi import ScoreMaps

# Side-by-side halves and thirds, and the upper and lower halves, normalized to the parent box.
SUB_BOXES = np.array(
    [[k / n, 0, (k + 1) / n, 1] for n in (2, 3) for k in range(n)]
    + [[0, 0, 1, 0.5], [0, 0.5, 1, 1]]
)


@dataclass(frozen=True)
class RoiDetections(ArrayTable):
    """One image's detections, with the embeddings that the pose classifier reads."""

    xyxy: Floats  # (n, 4), normalized
    scores: Floats  # (n,), logits
    class_indices: Ints  # (n,)
    roi_embeddings: Floats  # (n, channels)

    def select_top_per_class(self) -> Self:
        """Return the highest-scoring detection of each class, in class order."""
        order = np.argsort(-self.scores, kind="stable")
        return self[order[np.unique(self.class_indices[order], return_index=True)[1]]]


def detect_boxes(
    maps: ScoreMaps, head: BoxRegressionHead, class_indices: Ints, config: RegionsConfig
) -> RoiDetections:
    """Return at least one detection for each of `class_indices`, which must not be empty."""
    peaks = maps.logits[class_indices].max(1)
    is_top_class = np.argsort(np.argsort(-peaks)) < config.max_refined_classes
    is_refined_class = (peaks > 0) | ((peaks > config.min_refinement_logit) & is_top_class)
    proposals = [
        propose_boxes(maps, index, config) if is_refined else _propose_peak_box(maps, index)
        for index, is_refined in zip(class_indices, is_refined_class, strict=True)
    ]
    box_counts = [len(class_boxes) for class_boxes in proposals]
    xyxy = grid.clamp_boxes(np.concatenate(proposals), maps.shape)
    box_classes = np.repeat(class_indices, box_counts)
    refined_rows = np.flatnonzero(np.repeat(is_refined_class, box_counts))
    for _ in range(config.refinement_iterations if len(refined_rows) else 0):
        current, classes = xyxy[refined_rows], box_classes[refined_rows]
        box_deltas, _ = head.predict_deltas(maps.pool_rois(current, classes)[0], classes)
        moved = current + box_deltas * grid.compute_box_sizes(current)
        xyxy[refined_rows] = grid.clamp_boxes(moved, maps.shape)
    roi_features, mean_logits, embeddings = maps.pool_rois(xyxy, box_classes)
    _, fit_logits = head.predict_deltas(roi_features, box_classes)
    log_probabilities, kept_rows = log_expit(mean_logits) + log_expit(fit_logits), []
    for rows in np.split(np.arange(len(xyxy)), np.cumsum(box_counts)[:-1]):
        kept, voted_xyxy, is_nested = apply_box_voting(
            xyxy[rows], log_probabilities[rows], config.nms_iou_threshold, config
        )
        xyxy[rows[kept]] = voted_xyxy
        log_probabilities[rows[kept]] -= config.nested_penalty * is_nested
        kept_rows.append(rows[kept])
    logits = log_probabilities - np.log(-np.expm1(np.minimum(log_probabilities, -1e-6)))
    return RoiDetections(xyxy, logits, box_classes, embeddings)[np.concatenate(kept_rows)]


def propose_boxes(maps: ScoreMaps, class_index: int, config: RegionsConfig) -> Floats:
    """Return boxes (n, 4): connected components at three thresholds, and splits of large ones."""
    logits = grid.smooth_map(maps.logits[class_index], maps.shape, 0.5)
    peak, levels = float(logits.max()), []
    for threshold in (min(peak - 1, 2), min(peak - 2, 0), min(peak - 3, -1.5)):
        components, xyxy = grid.label_components(logits > threshold, maps.shape)
        component_peaks = np.full(len(xyxy) + 1, -np.inf, np.float32)  # the last is the background
        np.maximum.at(component_peaks, components, logits)
        levels.append(xyxy[np.argsort(-component_peaks[:-1])[: config.max_components]])
    sizes = grid.compute_box_sizes(levels[1])
    is_large = sizes[:, 0] * sizes[:, 1] * len(logits) >= config.min_split_patches
    splits = np.tile(levels[1][is_large, None, :2], 2) + sizes[is_large, None] * SUB_BOXES
    return np.unique(np.concatenate([*levels, splits.reshape(-1, 4)]), axis=0)


def apply_box_voting(
    xyxy: Floats, scores: Floats, nms_iou_threshold: float, config: RegionsConfig
) -> tuple[Ints, Floats, Mask]:
    """Apply NMS to boxes (n, 4) with log `scores` (n,), and average each survivor's neighbors.

    Returns:
        The kept rows (k,), best first; their averaged boxes (k, 4); and whether each contains or
        lies inside a better one (k,), which usually makes it a group or a part.
    """
    kept = boxes.apply_nms(xyxy, scores, nms_iou_threshold)
    is_neighbor = boxes.compute_iou(xyxy[kept], xyxy) > config.voting_iou_threshold
    votes = is_neighbor * np.exp(scores - scores.max() / 2)
    voted_xyxy = votes @ xyxy / votes.sum(1, keepdims=True)
    areas = boxes.compute_area(voted_xyxy)
    min_intersections = config.nested_area_threshold * np.minimum(areas[:, None], areas)
    is_nested = boxes.compute_intersection(voted_xyxy, voted_xyxy) > min_intersections
    return kept, voted_xyxy, np.asarray(np.tril(is_nested, -1).any(1))


def _propose_peak_box(maps: ScoreMaps, class_index: int) -> Floats:
    """Return the box of the connected component at a class's peak, as (1, 4)."""
    logits = maps.logits[class_index]
    components, xyxy = grid.label_components(logits > logits.max() - 1, maps.shape)
    return xyxy[components[[logits.argmax()]]]
