"""Geometry on a patch grid. Boxes are normalized xyxy, and maps are flattened as (patches,)."""

from typing import TypeAlias

import cv2
import numpy as np

from dipinto.core import boxes
from dipinto.core.arrays import Floats, Ints, Mask

GridShape: TypeAlias = tuple[int, int]  # rows, columns


def compute_coverage(xyxy: Floats, shape: GridShape) -> Floats:
    """Return the fraction of each patch that lies in each box (n, 4), as (n, patches)."""

    def compute_axis_coverage(start: Floats, end: Floats, cell_count: int) -> Floats:
        edges = np.arange(cell_count)
        upper = np.minimum(end[:, None] * cell_count, edges + 1)
        lower = np.maximum(start[:, None] * cell_count, edges)
        return np.asarray((upper - lower).clip(0, 1), np.float32)

    rows = compute_axis_coverage(xyxy[:, 1], xyxy[:, 3], shape[0])
    columns = compute_axis_coverage(xyxy[:, 0], xyxy[:, 2], shape[1])
    return (rows[:, :, None] * columns[:, None]).reshape(len(xyxy), shape[0] * shape[1])


def compute_soft_masks(xyxy: Floats, shape: GridShape) -> Floats:
    """Return `compute_coverage`, attenuated towards the corners, which objects seldom fill."""
    centers = compute_patch_centers(np.arange(shape[0] * shape[1]), shape)
    offsets = (centers - xyxy[:, None, :2]) / compute_box_sizes(xyxy)[:, None, :2]
    attenuation = np.clip(1.3 - 4 * ((offsets - 0.5) ** 2).sum(2), 0.05, 1)
    return np.asarray(compute_coverage(xyxy, shape) * attenuation, np.float32)


def compute_box_sizes(xyxy: Floats) -> Floats:
    """Return width, height, width, height of each box, as (n, 4)."""
    return np.tile(xyxy[:, 2:] - xyxy[:, :2], 2)


def compute_containment(xyxy: Floats) -> Mask:
    """Return (n, n), true at [a, b] if box a lies inside box b and is clearly smaller."""
    inside = boxes.compute_intersection(xyxy, xyxy) > 0.9 * boxes.compute_area(xyxy)[:, None]
    return np.asarray(inside & (boxes.compute_iou(xyxy, xyxy) < 0.6))


def clamp_boxes(xyxy: Floats, shape: GridShape) -> Floats:
    """Clip boxes (n, 4) to the image, then enlarge each side to at least 0.8 patches."""
    corners = xyxy.clip(0, 1).reshape(-1, 2, 2)
    half_sizes = np.maximum(np.ptp(corners, axis=1) / 2, 0.4 / np.array(shape[::-1]))
    centers = corners.mean(1)
    return np.hstack([centers - half_sizes, centers + half_sizes], dtype=np.float32)


def compute_patch_centers(patch_indices: Ints, shape: GridShape) -> Floats:
    """Return the normalized x and y of each patch's center, as (n, 2)."""
    rows, columns = np.divmod(patch_indices, shape[1])
    return np.stack([(columns + 0.5) / shape[1], (rows + 0.5) / shape[0]], 1)


def smooth_map(values: Floats, shape: GridShape, sigma: float) -> Floats:
    """Blur a map (patches,) with a Gaussian of `sigma` patches."""
    image = np.ascontiguousarray(values.reshape(shape), np.float32)
    blurred = cv2.GaussianBlur(image, (5, 5), sigma, borderType=cv2.BORDER_REPLICATE)
    return np.asarray(blurred.ravel(), np.float32)


def label_components(mask: Mask, shape: GridShape) -> tuple[Ints, Floats]:
    """Return each patch's connected component (-1 outside `mask`), and each component's box."""
    _, components, stats, _ = cv2.connectedComponentsWithStats(mask.reshape(shape).astype(np.uint8))
    corners = np.hstack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]])
    xyxy = corners / np.array(shape[::-1] * 2, np.float32)
    return np.asarray(components.ravel() - 1, np.int64), xyxy


def find_component(mask: Mask, patch_index: int, shape: GridShape) -> tuple[Floats, Floats]:
    """Return the box (4,) and mask (patches,) of the connected component at `patch_index`."""
    components, xyxy = label_components(mask | (np.arange(len(mask)) == patch_index), shape)
    return xyxy[components[patch_index]], (components == components[patch_index]).astype(np.float32)


def compute_square_crop(xyxy: Floats, scale: float, shape: GridShape) -> Floats:
    """Return a square crop (4,) around a box (4,), about `scale` times its longer side.

    Size and position are quantized, so that similar boxes share a crop and its cached masks.
    """
    grid_size = np.array(shape[::-1])
    side = 2 ** (np.round(2 * np.log2(scale * ((xyxy[2:] - xyxy[:2]) * grid_size).max())) / 2)
    size = np.minimum(side / grid_size, 1)
    origin = np.round((xyxy[:2] + xyxy[2:] - size) / 2 / (size / 6)) * size / 6
    origin = origin.clip(0, 1 - size)
    return np.concatenate([origin, origin + size])


def map_boxes_from_crop(xyxy: Floats, crop: Floats) -> Floats:
    """Convert boxes normalized to `crop` (4,) into boxes normalized to the image."""
    return np.asarray(np.tile(crop[:2], 2) + xyxy * np.tile(crop[2:] - crop[:2], 2))


def map_points_to_crop(points: Floats, crop: Floats) -> Floats:
    """Convert points (n, 2) or a box (4,) normalized to the image into `crop`'s coordinates."""
    converted = (points.reshape(-1, 2) - crop[:2]) / (crop[2:] - crop[:2])
    return np.asarray(converted).reshape(points.shape)
