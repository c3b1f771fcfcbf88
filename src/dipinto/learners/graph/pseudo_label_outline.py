"""Not in the paper: replacing an outline that disagrees with another learner's pseudo-labels.

They disagree when the graph matches only a detail, or when the background recurs with the object.
But a pseudo-label that is far larger than the outline, or not rigidly attached to it, covers the
context, such as the wearer of a logo. The outline is then kept.
"""

from collections.abc import Sequence

import numpy as np

from dipinto.core.arrays import Array, Ints
from dipinto.core.boxes import compute_area, compute_intersection, compute_iou, expand_boxes
from dipinto.learners.graph.affine import (
    compute_bounding_boxes,
    invert_transforms,
    transform_points,
)
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.outline import find_extreme_points
from dipinto.learners.protocol import BoxAnnotation


def refine_outline(
    outline: Array,
    transforms: Array,
    image_indices: Ints,
    pseudo_labels: Sequence[BoxAnnotation],
    config: GraphConfig,
) -> Array:
    """Return `outline`, or the median pseudo-label in model coordinates if that is the object.

    Args:
        outline: (16,), complex corners in model coordinates.
        transforms: (examples, 3), from model coordinates to pixels.
        image_indices: (examples,).
    """
    rows, matched_boxes, outlines = [], [], []
    predicted = compute_bounding_boxes(transform_points(transforms, outline))
    for pseudo_label in pseudo_labels:
        x0, y0, x1, y1 = pseudo_label.xyxy
        box = np.array([pseudo_label.xyxy])
        corners = np.array([x0, x1, x1, x0]) + 1j * np.repeat([y0, y1], 2)
        min_areas = np.minimum(compute_area(predicted), compute_area(box))
        intersections = compute_intersection(predicted, box)[:, 0]
        is_same_object = intersections > config.pseudo_label_min_containment * min_areas
        for row in np.flatnonzero(is_same_object & (image_indices == pseudo_label.image_index)):
            rows.append(row)
            matched_boxes.append(pseudo_label.xyxy)
            model_corners = transform_points(invert_transforms(transforms[[row]]), corners)[0]
            outlines.append(find_extreme_points(model_corners))
    if len(rows) < config.min_pseudo_label_count:
        return outline
    xyxy = np.array(matched_boxes)
    if np.median(compute_iou(predicted[rows], xyxy).diagonal()) > config.pseudo_label_iou_threshold:
        return outline
    refined = np.asarray(np.median(np.real(outlines), 0) + 1j * np.median(np.imag(outlines), 0))
    refined_xyxy = compute_bounding_boxes(transform_points(transforms[rows], refined))
    # Rotated examples inflate the median outline, so compare at the pseudo-labels' median size.
    scale = np.sqrt(np.median(compute_area(xyxy) / compute_area(refined_xyxy)))
    refined_xyxy = expand_boxes(refined_xyxy, (scale - 1) / 2)
    area_ratio = np.median(compute_area(xyxy) / compute_area(predicted[rows]))
    consistency = np.median(compute_iou(refined_xyxy, xyxy).diagonal())
    is_context = area_ratio > config.pseudo_label_max_area_ratio or (
        area_ratio > 1 and consistency < config.pseudo_label_min_consistency
    )
    return outline if is_context else refined
