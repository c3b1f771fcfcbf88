"""Box geometry. A box is (x0, y0, x1, y1), measured on pixel edges from the top left corner."""

import numpy as np

from dipinto.core.arrays import Floats, Ints


def compute_area(xyxy: Floats) -> Floats:
    """Return the areas (...,) of boxes (..., 4). An inverted box has area 0."""
    sizes = np.maximum(xyxy[..., 2:] - xyxy[..., :2], 0)
    return np.asarray(sizes[..., 0] * sizes[..., 1])


def compute_intersection(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """Return the pairwise intersection areas (n, m) of boxes (n, 4) and (m, 4)."""
    top_left = np.maximum(first_xyxy[:, None, :2], second_xyxy[None, :, :2])
    bottom_right = np.minimum(first_xyxy[:, None, 2:], second_xyxy[None, :, 2:])
    return compute_area(np.concatenate([top_left, bottom_right], axis=-1))


def compute_iou(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """Return the pairwise intersection over union (n, m) of boxes (n, 4) and (m, 4)."""
    intersection = compute_intersection(first_xyxy, second_xyxy)
    union = compute_area(first_xyxy)[:, None] + compute_area(second_xyxy)[None] - intersection
    return np.asarray(intersection / np.maximum(union, 1e-12))


def expand_boxes(xyxy: Floats, margin: float) -> Floats:
    """Pad boxes (..., 4) on every side by the fraction `margin` of their width and height."""
    sizes = xyxy[..., 2:] - xyxy[..., :2]
    return np.asarray(xyxy + margin * np.concatenate([-sizes, sizes], axis=-1))


def clip_boxes(xyxy: Floats, width: float, height: float) -> Floats:
    """Clip boxes (..., 4) to an image of `width` x `height`."""
    return np.asarray(np.clip(xyxy, 0, np.array([width, height] * 2, xyxy.dtype)))


def apply_nms(xyxy: Floats, scores: Floats, iou_threshold: float = 0.5) -> Ints:
    """Apply greedy non-maximum suppression to boxes (n, 4) with `scores` (n,).

    Returns:
        The indices of the kept boxes, by descending score. No two exceed `iou_threshold`.
    """
    order = np.argsort(-scores, kind="stable")
    kept_indices = []
    while len(order):
        kept_indices.append(order[0])
        order = order[1:][compute_iou(xyxy[order[:1]], xyxy[order[1:]])[0] <= iou_threshold]
    return np.array(kept_indices, np.int64)
