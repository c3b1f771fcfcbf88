"""The ensemble's use of `graph`: for which targets it runs, and where its boxes take precedence.

`graph` is imported inside the functions, because its compiled kernels are slow to load.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dipinto.core.arrays import Floats, Ints
from dipinto.core.boxes import compute_area, compute_iou
from dipinto.learners.ensemble.config import EnsembleConfig
from dipinto.learners.protocol import BoxAnnotation, TrainingResult, TrainingSet
from dipinto.learners.regions.localization import LocalizationResult


def select_matched_targets(
    training_set: TrainingSet, localization: LocalizationResult, config: EnsembleConfig
) -> list[int]:
    """Return the target indices whose peak boxes match by keypoints, or all if a majority do."""
    from dipinto.learners.graph.match_rate import compute_match_rate

    class_indices = list(localization.normalized_aps)
    boxes = [localization.compute_peak_boxes(i, config.match_test_box_count) for i in class_indices]
    is_matched = np.array(compute_match_rate(training_set, boxes)) >= config.min_match_rate
    is_matched |= 2 * is_matched.sum() > len(class_indices)
    return [localization.target_indices[class_indices[row]] for row in np.flatnonzero(is_matched)]


def select_graph_targets(
    training_set: TrainingSet, localization: LocalizationResult, matched_targets: list[int]
) -> list[int]:
    """Return `matched_targets`, or every class if another one passes the whole-image screening.

    One pass suffices, because the screening sees few images and misses most small logos.
    """
    from dipinto.learners.graph.screening import screen_targets

    if 2 * len(matched_targets) > len(localization.normalized_aps):
        return matched_targets
    other_targets = [index for index in localization.target_indices if index not in matched_targets]
    has_pattern = bool(screen_targets(training_set, other_targets))
    return list(localization.target_indices) if has_pattern else matched_targets


def train_graph(training_set: TrainingSet, target_indices: Sequence[int]) -> TrainingResult:
    """Train `graph` for `target_indices` only."""
    from dipinto.learners import graph

    is_selected = np.isin(np.arange(len(training_set.targets)), target_indices)
    subset = replace(
        training_set,
        image_labels=np.where(is_selected, training_set.image_labels, np.nan),
        reviewed_boxes=[
            box for box in training_set.reviewed_boxes if is_selected[box.target_index]
        ],
    )
    return graph.learn(subset)


def select_overriding_boxes(
    graph_boxes: Sequence[BoxAnnotation],
    regions_boxes: Sequence[BoxAnnotation],
    target_indices: Sequence[int],
    config: EnsembleConfig,
) -> list[BoxAnnotation]:
    """Return the `graph_boxes` of those `target_indices` whose `regions_boxes` cover the context.

    That is where the graph's boxes are the smaller ones, and in most shared images none matches.
    """
    overriding_boxes = []
    for target_index in target_indices:
        graph_images, graph_xyxy = _stack_boxes(graph_boxes, target_index)
        regions_images, regions_xyxy = _stack_boxes(regions_boxes, target_index)
        if not len(graph_xyxy):
            continue
        is_same_image = graph_images[:, None] == regions_images
        is_match = compute_iou(graph_xyxy, regions_xyxy) > config.fusion_iou_threshold
        matched_count = len(set(graph_images[(is_same_image & is_match).any(1)]))
        shared_count = len(set(graph_images[is_same_image.any(1)]))
        is_smaller = not len(regions_xyxy) or (
            np.median(compute_area(graph_xyxy)) < np.median(compute_area(regions_xyxy))
        )
        if is_smaller and 2 * matched_count <= shared_count:
            overriding_boxes += [box for box in graph_boxes if box.target_index == target_index]
    return overriding_boxes


def _stack_boxes(boxes: Sequence[BoxAnnotation], target_index: int) -> tuple[Ints, Floats]:
    """Return the image indices (n,) and the xyxy (n, 4) of one target's boxes."""
    selected = [box for box in boxes if box.target_index == target_index]
    image_indices = np.array([box.image_index for box in selected], np.int64)
    return image_indices, np.reshape([box.xyxy for box in selected], (-1, 4))
