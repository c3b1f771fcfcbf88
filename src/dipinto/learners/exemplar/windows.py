"""Window geometry. A window has 3 x 3 cells inside its box and a ring of 16 cells around it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dipinto.core.arrays import Floats

# Cell edges are in box lengths from the box's start.
BOX_EDGES = np.array([0, 1], np.float32)
CELL_EDGES = np.arange(-1, 5, dtype=np.float32) / 3
CELL_ROW_COUNT, FILTER_COLUMN_COUNT = 5, 3
FILTER_COUNT = CELL_ROW_COUNT * FILTER_COLUMN_COUNT
# (filter columns, cell columns): mirrored cells share a filter, so either facing is found.
MIRROR = np.eye(FILTER_COLUMN_COUNT, dtype=np.float32)[:, [0, 1, 2, 1, 0]]
MIN_INTERVAL_LENGTH = 1.5  # in patches
LENGTHS_PER_OCTAVE = 2
STEPS_PER_LENGTH = 4


class ScanAxis(NamedTuple):
    """The intervals at which windows are scored along one axis of the patch grid."""

    intervals: Floats  # (n, 2), normalized
    cell_weights: Floats  # (n, cells, length)
    folded_weights: Floats  # (n, filter columns, length)
    box_sums: Floats  # (n, length): the share of each patch inside the interval
    window_sums: Floats  # (n, length): the same with the ring


def compute_cell_weights(intervals: Floats, length: int, edges: Floats = CELL_EDGES) -> Floats:
    """Return the weights (n, cells, length) that average an axis of `length` patches over cells.

    `intervals` (n, 2) are the normalized starts and ends of boxes. Outside the image counts as 0.
    """
    starts, ends = intervals.astype(np.float32).T[..., None] * length
    positions = (starts + np.maximum(ends - starts, 0.01) * edges)[..., None]
    coverage = np.minimum(np.maximum(positions - np.arange(length, dtype=np.float32), 0), 1)
    return np.asarray((coverage[:, 1:] - coverage[:, :-1]) / (positions[:, 1:] - positions[:, :-1]))


def compute_box_weights(xyxy: Floats, shape: tuple[int, ...]) -> Floats:
    """Return the weights (n, patches) that average a grid of `shape` over boxes (n, 4)."""
    rows = compute_cell_weights(xyxy[:, 1::2], shape[0], BOX_EDGES)
    columns = compute_cell_weights(xyxy[:, 0::2], shape[1], BOX_EDGES)
    return np.asarray(rows.swapaxes(1, 2) * columns).reshape(len(xyxy), shape[0] * shape[1])


def pool_windows(grid: Floats, xyxy: Floats) -> Floats:
    """Average `grid` (rows, columns, d) over the cells of boxes (n, 4), to (n, FILTER_COUNT, d)."""
    row_count, column_count, channel_count = grid.shape
    row_weights = compute_cell_weights(xyxy[:, 1::2], row_count).reshape(-1, row_count)
    column_weights = MIRROR @ compute_cell_weights(xyxy[:, 0::2], column_count)
    strips = (row_weights @ grid.reshape(row_count, -1)).reshape(
        len(xyxy), CELL_ROW_COUNT, column_count, channel_count
    )
    return np.asarray(column_weights[:, None] @ strips).reshape(-1, FILTER_COUNT, channel_count)


@lru_cache(maxsize=256)
def build_scan_axis(length: int) -> ScanAxis:
    """Enumerate intervals of every length and position on an axis of `length` patches."""
    count = int(np.log2(length / MIN_INTERVAL_LENGTH) * LENGTHS_PER_OCTAVE) + 1
    groups = []
    for size in 2 ** (-np.arange(count) / LENGTHS_PER_OCTAVE):
        step = max(size / STEPS_PER_LENGTH, 1 / length)
        starts = np.linspace(0, 1 - size, int(np.ceil((1 - size) / step)) + 1)
        groups.append(np.column_stack([starts, starts + size]))
    intervals = np.concatenate(groups).astype(np.float32)
    weights = compute_cell_weights(intervals, length)
    sums = weights * (np.diff(intervals) * length / 3)[..., None]
    return ScanAxis(intervals, weights, MIRROR @ weights, sums[:, 1:-1].sum(1), sums.sum(1))


def compute_log_shapes(xyxy: Floats, grid_shape: tuple[int, ...]) -> Floats:
    """Return the log size, relative to the image, and log aspect ratio (n, 2) of boxes (n, 4)."""
    widths, heights = np.log(np.maximum(xyxy[:, 2:] - xyxy[:, :2], 1e-3)).T
    image_aspect = np.log(grid_shape[1] / grid_shape[0])
    return np.column_stack([(widths + heights) / 2, widths - heights + image_aspect])


def clamp_boxes(xyxy: Floats, min_side: float = 0.01) -> Floats:
    """Clip boxes (..., 4) to the image, keeping each side at least `min_side` long."""
    starts = np.clip(xyxy[..., :2], 0, 1 - min_side)
    return np.concatenate([starts, np.clip(xyxy[..., 2:], starts + min_side, 1)], axis=-1)
