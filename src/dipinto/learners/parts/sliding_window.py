"""Sliding windows over a HOG pyramid, as matrix products.

A position is the (level, row, column) of a window's top left cell.
"""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numba import njit

from dipinto.core.arrays import Array, Floats, Ints
from dipinto.features.hog import (
    CELL_PADDING,
    CHANNELS,
    MIRRORED_CHANNELS,
    QUANTIZATION_STEP,
    Pyramid,
)

Shape: TypeAlias = tuple[int, int]  # rows and columns of cells


def list_positions(pyramid: Pyramid, shape: Shape) -> Ints:
    """Return every position (n, 3) at which a window fits, from the second octave on."""
    return _list_positions(pyramid.levels, pyramid.interval, *shape)


def extract_windows(
    pyramid: Pyramid, positions: Ints, shape: Shape, flipped: Array | bool = False
) -> Floats:
    """Return the cells (n, rows, columns, 31) at `positions` (n, 3), zero outside the image."""
    flips = np.broadcast_to(flipped, len(positions)).astype(np.bool_)
    return _copy_windows(
        pyramid.cells, pyramid.levels, np.ascontiguousarray(positions), flips, *shape
    )


def compute_integral(pyramid: Pyramid, grids: Iterable[Array]) -> Floats:
    """Return summed-area tables (cells,) of `grids`, one for each of `list_level_shapes`."""
    integrals = [np.pad(grid, CELL_PADDING).cumsum(0).cumsum(1).ravel() for grid in grids]
    first_octave = np.zeros(len(pyramid.cells) - sum(map(len, integrals)))
    return np.concatenate([first_octave, *integrals], dtype=np.float32)


def compute_window_sums(
    pyramid: Pyramid, integral: Floats, positions: Ints, shape: Shape
) -> Floats:
    """Return the sums (n,) under the windows at `positions` (n, 3), from `compute_integral`."""
    return _lookup_window_sums(integral, pyramid.levels, positions, *shape)


def compute_responses(pyramid: Pyramid, filters: Floats) -> Floats:
    """Return the scores (positions, n) of `filters` (n, rows, columns, 31) at `list_positions`.

    A window row is contiguous in the cell array. Read from each of `columns` offsets, that array is
    already a matrix of window rows, so no window is copied.
    """
    count, rows, columns, _ = filters.shape
    positions = list_positions(pyramid, (rows, columns))
    if not len(positions):
        return np.zeros((0, count), np.float32)
    start_index = pyramid.levels[pyramid.interval, 0]
    cells = pyramid.cells[start_index:].astype(np.float32).ravel()
    row_filters = (
        (filters * QUANTIZATION_STEP)
        .astype(np.float32)
        .transpose(2, 3, 1, 0)
        .reshape(-1, rows * count)
    )
    row_length = columns * CHANNELS
    row_responses = np.empty((columns, len(cells) // row_length, rows * count), np.float32)
    for offset in range(columns):
        row_count = (len(cells) - offset * CHANNELS) // row_length
        matrix = cells[offset * CHANNELS :][: row_count * row_length].reshape(row_count, row_length)
        np.matmul(matrix, row_filters, out=row_responses[offset, :row_count])
    return _accumulate_row_responses(row_responses, pyramid.levels, start_index, positions, rows)


def find_nearest_positions(pyramid: Pyramid, xyxy: Floats, shape: Shape) -> Ints:
    """Return the positions (n, 3) of the windows nearest to `xyxy` (n, 4) in area and center."""
    sizes = np.maximum(xyxy[:, 2:] - xyxy[:, :2], 1e-3)
    cell_size = np.sqrt(sizes.prod(1) / (shape[0] * shape[1]))
    level = np.rint(pyramid.interval * np.log2(cell_size / pyramid.steps[0])).astype(np.int64)
    level = np.minimum(np.maximum(level, pyramid.interval), len(pyramid.steps) - 1)
    center = (xyxy[:, [1, 0]] + xyxy[:, [3, 2]]) / 2 / pyramid.steps[level, None]
    return np.column_stack([level, np.rint(center - np.array(shape) / 2).astype(np.int64)])


@njit(cache=True, nogil=True)
def _copy_windows(
    cells: Array, levels: Ints, positions: Ints, flips: Array, rows: int, columns: int
) -> Floats:
    output = np.zeros((len(positions), rows, columns, CHANNELS), np.float32)
    for i in range(len(positions)):
        start, height, width = levels[positions[i, 0]]
        top, left = positions[i, 1] + CELL_PADDING, positions[i, 2] + CELL_PADDING
        for y in range(max(0, -top), min(rows, height - top)):
            for x in range(max(0, -left), min(columns, width - left)):
                cell = np.uint64(start + (top + y) * width + left + x)
                if flips[i]:
                    for k in range(CHANNELS):
                        output[i, y, columns - 1 - x, k] = (
                            cells[cell, MIRRORED_CHANNELS[k]] * QUANTIZATION_STEP
                        )
                else:
                    for k in range(CHANNELS):
                        output[i, y, x, k] = cells[cell, k] * QUANTIZATION_STEP
    return output


@njit(cache=True, nogil=True)
def _lookup_window_sums(
    integral: Floats, levels: Ints, positions: Ints, rows: int, columns: int
) -> Floats:
    output = np.empty(len(positions), np.float32)
    for i in range(len(positions)):
        level, y, x = (
            positions[i, 0],
            positions[i, 1] + CELL_PADDING - 1,
            positions[i, 2] + CELL_PADDING - 1,
        )
        start, height, width = levels[level, 0], levels[level, 1], levels[level, 2]
        top = start + min(max(y, 0), height - 1) * width
        bottom = start + min(max(y + rows, 0), height - 1) * width
        left, right = min(max(x, 0), width - 1), min(max(x + columns, 0), width - 1)
        output[i] = integral[bottom + right] - integral[bottom + left]
        output[i] -= integral[top + right] - integral[top + left]
    return output


@njit(cache=True, nogil=True)
def _list_positions(levels: Ints, first_level: int, rows: int, columns: int) -> Ints:
    output = np.empty(((levels[first_level:, 1] * levels[first_level:, 2]).sum(), 3), np.int64)
    count = 0
    for level in range(first_level, len(levels)):
        for y in range(levels[level, 1] - rows + 1):
            for x in range(levels[level, 2] - columns + 1):
                output[count, 0] = level
                output[count, 1], output[count, 2] = y - CELL_PADDING, x - CELL_PADDING
                count += 1
    return output[:count]


@njit(cache=True, nogil=True, fastmath=True)
def _accumulate_row_responses(
    row_responses: Floats, levels: Ints, start_index: int, positions: Ints, rows: int
) -> Floats:
    columns, count = len(row_responses), row_responses.shape[2] // rows
    output = np.zeros((len(positions), count), np.float32)
    for i in range(len(positions)):
        start, width = levels[positions[i, 0], 0] - start_index, levels[positions[i, 0], 2]
        for y in range(rows):
            cell = np.uint32(
                start
                + (positions[i, 1] + CELL_PADDING + y) * width
                + positions[i, 2]
                + CELL_PADDING
            )
            row, offset = divmod(cell, np.uint32(columns))
            for k in range(count):
                output[i, k] += row_responses[offset, row, np.uint64(y * count + k)]
    return output
