"""Stage 5: box and point prompts for the segmenter, wherever a class is likely."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dipinto.core.arrays import Ints
from dipinto.core.images import LazyImage
from dipinto.learners.regions import grid
from dipinto.learners.regions.box_detection import RoiDetections
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.proposals import Proposals, Segmenter, segment_prompts
from dipinto.learners.regions.roi import ScoreMaps


@dataclass(frozen=True)
class SegmenterOutput:
    """The prompted classes, and the masks, each of which is a proposal for any of them."""

    class_indices: Ints
    proposals: Proposals


def prompt_segmenter(
    image: LazyImage,
    maps: ScoreMaps,
    detections: RoiDetections,
    class_indices: Ints,
    segmenter: Segmenter,
    config: RegionsConfig,
) -> SegmenterOutput | None:
    """Segment the likely classes among `class_indices`. Returns None if none is likely."""
    class_indices = class_indices[
        maps.logits[class_indices].max(1) >= config.min_prompt_class_logit
    ]
    if not len(class_indices):
        return None
    order = np.argsort(-detections.scores, kind="stable")
    order = order[np.isin(detections.class_indices[order], class_indices)][: config.max_box_prompts]
    is_prompted = (detections.scores[order] > config.min_prompt_box_logit) | (order == order[0])
    xyxy = detections.xyxy[order[is_prompted]]
    points = grid.compute_patch_centers(_sample_points(maps, class_indices, config), maps.shape)
    prompts, focus_boxes = [*xyxy, *points[:, None]], np.vstack([xyxy, np.tile(points, 2)])
    proposals = segment_prompts(image, maps.shape, prompts, focus_boxes, segmenter, config)
    return SegmenterOutput(class_indices, proposals)


def _sample_points(maps: ScoreMaps, class_indices: Ints, config: RegionsConfig) -> Ints:
    """Return patch indices, by farthest-point sampling per class, weighted by probability."""
    logits = np.stack([grid.smooth_map(row, maps.shape, 0.5) for row in maps.logits[class_indices]])
    weights = expit(logits - np.minimum(logits.max(1, keepdims=True), 0) / 2) ** 2
    positions = np.stack(np.divmod(np.arange(logits.shape[1]), maps.shape[1]), 1)
    distances = np.full(logits.shape, config.max_point_distance)
    selected: list[int] = []
    while len(selected) < config.max_point_prompts:
        priorities = weights * distances
        if selected and priorities.max() <= config.min_point_priority:
            break
        row, patch_index = divmod(int(priorities.argmax()), weights.shape[1])
        new_distances = np.linalg.norm(positions - positions[patch_index], axis=1)
        distances[row] = np.minimum(distances[row], new_distances)
        distances[:, patch_index] = 0
        selected.append(patch_index)
    return np.array(selected)
