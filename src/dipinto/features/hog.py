"""The 31-channel HOG pyramid of Felzenszwalb et al. 2010, section 6.

A cell has 18 signed orientations, 9 unsigned ones and 4 energies. A gradient is interpolated
between its two nearest orientations, so that `flip_cells` gives exactly a mirrored image's cells.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from dipinto.core.arrays import Array, Floats, Ints, Pixels
from dipinto.core.images import LazyImage

CHANNELS = 31
CELL_SIZE = 8  # pixels
CELL_PADDING = 1  # zero cells around each level, so that a window can extend beyond the image
QUANTIZATION_STEP = np.float32(1 / 300)  # cells are uint8; no channel can exceed 255 steps
MIN_LEVEL_SIZE = 4  # cells along the shorter side of the coarsest level
MIRRORED_CHANNELS = np.r_[(9 - np.arange(18)) % 18, 18 + (9 - np.arange(9)) % 9, 28, 27, 30, 29]


@dataclass(frozen=True)
class Pyramid:
    """The HOG cells of one image at every scale, finest first.

    A window's location is the (level, row, column) of its first cell, without the padding.
    Level `i` has twice the resolution of level `i + interval`.
    """

    cells: Pixels  # (n, 31): the concatenated levels in row-major order, with the padding
    levels: Ints  # (levels, 3): offset in `cells`, row count and column count, with the padding
    steps: Floats  # (levels,): the cell size in pixels of the original image
    interval: int  # levels per octave

    def list_level_shapes(self) -> list[tuple[int, int, int]]:
        """List (level, row count, column count) without the padding, from the second octave."""
        shapes = (self.levels[:, 1:] - 2 * CELL_PADDING).tolist()
        return [(level, h, w) for level, (h, w) in enumerate(shapes)][self.interval :]

    def compute_boxes(self, locations: Ints, shape: tuple[int, int]) -> Floats:
        """Return pixel boxes (n, 4) of windows of `shape` (rows, columns) at `locations` (n, 3)."""
        top_left = locations[:, [2, 1]]
        cell_boxes = np.hstack([top_left, top_left + shape[::-1]])
        return np.asarray(cell_boxes * self.steps[locations[:, 0], None])


def build_image_pyramid(image: LazyImage, pixel_count: int, interval: int) -> Pyramid:
    """Build the pyramid of `image` resized to about `pixel_count`, upscaled at most 2x."""
    width, height = image.compute_size_for_area(min(pixel_count, 4 * image.width * image.height))
    zoom = math.sqrt(width * height / (image.width * image.height))
    return build_pyramid(image.load(width, height), interval, zoom)


def build_pyramid(
    pixels: Pixels, interval: int, zoom: float = 1.0, *, fine: bool = True
) -> Pyramid:
    """Build the pyramid of RGB `pixels` (height, width, 3).

    Args:
        interval: The number of levels per octave.
        zoom: The scale of `pixels` relative to the original image.
        fine: Whether to fill the first octave, whose half-size cells only part filters use.
    """
    resized: list[Array] = []
    min_side = MIN_LEVEL_SIZE * CELL_SIZE
    while min(pixels.shape[:2]) * (scale := 2 ** (-len(resized) / interval)) >= min_side:
        source, factor = (pixels, scale) if len(resized) < interval else (resized[-interval], 0.5)
        resized.append(cv2.resize(source, None, fx=factor, fy=factor))
    empty = pixels[:0, :0]
    fine_octave = [resized[i] if fine and i < len(resized) else empty for i in range(interval)]
    levels = [(source, CELL_SIZE // 2) for source in fine_octave]
    levels += [(source, CELL_SIZE) for source in resized]
    shapes = np.array([_compute_grid_shape(*level) for level in levels]) + 2 * CELL_PADDING
    offsets = np.r_[0, np.cumsum(shapes.prod(1))]
    cells = np.zeros((offsets[-1], CHANNELS), np.uint8)
    for index, (source, cell_size) in enumerate(levels):
        if source.size:
            output = cells[offsets[index] : offsets[index + 1]].reshape(*shapes[index], CHANNELS)
            _normalize_cells(_compute_histograms(source, cell_size), output)
    steps = CELL_SIZE / 2 / zoom * 2 ** (np.arange(len(levels)) / interval)
    return Pyramid(cells, np.column_stack([offsets[:-1], shapes]), steps, interval)


def flip_cells(cells: Array) -> Array:
    """Return the cells or filters (..., rows, columns, 31) of the horizontally flipped image."""
    return np.ascontiguousarray(cells[..., ::-1, :][..., MIRRORED_CHANNELS])


def _compute_grid_shape(pixels: Array, cell_size: int) -> tuple[int, int]:
    height, width = pixels.shape[:2]
    return (height + cell_size // 2) // cell_size, (width + cell_size // 2) // cell_size


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compute_histograms(pixels: Array, cell_size: int) -> Floats:
    """Return orientation histograms (rows + 3, columns + 3, 20), with one leading margin cell.

    The last two of the 20 bins wrap around to the first two.
    """
    height, width = pixels.shape[:2]
    scanlines = pixels.reshape(height, 3 * width)
    column_count = (width + cell_size // 2) // cell_size + 3
    row_count = (height + cell_size // 2) // cell_size + 3
    histograms = np.zeros((row_count, column_count * 20), np.float32)
    row_histograms = np.empty(column_count * 20, np.float32)
    magnitudes, angles = np.zeros(width, np.float32), np.zeros(width, np.float32)
    cell_x = ((np.arange(width) + 0.5) / cell_size + 0.5).astype(np.float32)
    left_cells = cell_x.astype(np.uint32)
    x_weights = cell_x - left_cells.astype(np.float32)
    for y in range(1, height - 1):
        _compute_gradients(
            scanlines[y - 1], scanlines[y], scanlines[y + 1], magnitudes[1:-1], angles[1:-1]
        )
        row_histograms[:] = 0
        for x in range(width):
            lower_bin = np.uint32(angles[x])
            upper_vote = magnitudes[x] * (angles[x] - np.float32(lower_bin))
            lower_vote = magnitudes[x] - upper_vote
            offset = np.uint64(left_cells[x] * 20 + lower_bin)
            row_histograms[offset] += lower_vote - lower_vote * x_weights[x]
            row_histograms[offset + np.uint64(1)] += upper_vote - upper_vote * x_weights[x]
            row_histograms[offset + np.uint64(20)] += lower_vote * x_weights[x]
            row_histograms[offset + np.uint64(21)] += upper_vote * x_weights[x]
        cell_y = (y + 0.5) / cell_size + 0.5
        above, below = histograms[int(cell_y)], histograms[int(cell_y) + 1]
        y_weight = np.float32(cell_y % 1)
        for i in range(len(row_histograms)):
            above[i] += row_histograms[i] - row_histograms[i] * y_weight
            below[i] += row_histograms[i] * y_weight
    return histograms.reshape(-1, column_count, 20)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compute_gradients(
    above: Array, scanline: Array, below: Array, magnitudes: Floats, angles: Floats
) -> None:
    """Write each pixel's gradient in its strongest color channel, with angles in [0, 18]."""
    f32 = np.float32
    for x in range(len(magnitudes)):
        dx, dy, max_squared_norm = f32(0), f32(0), f32(0)
        for channel in range(3):
            channel_dx = f32(scanline[3 * x + channel + 6]) - f32(scanline[3 * x + channel])
            channel_dy = f32(below[3 * x + channel + 3]) - f32(above[3 * x + channel + 3])
            squared_norm = channel_dx * channel_dx + channel_dy * channel_dy
            candidate, best = (channel_dx, channel_dy, squared_norm), (dx, dy, max_squared_norm)
            dx, dy, max_squared_norm = candidate if squared_norm > max_squared_norm else best
        # An arctangent accurate to 0.3 degrees, in a form that the compiler can vectorize.
        ratio = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), f32(1))
        angle = ratio * (f32(2.25) + f32(0.782) * (f32(1) - ratio))
        angle = f32(4.5) - angle if abs(dy) > abs(dx) else angle
        angle = f32(9) - angle if dx < 0 else angle
        angles[x] = f32(18) - angle if dy < 0 else angle
        magnitudes[x] = np.sqrt(max_squared_norm)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _normalize_cells(histograms: Floats, cells: Array) -> None:
    """Normalize each cell by its four 2x2 blocks, clip it and write it to padded `cells`."""
    f32 = np.float32
    row_count, column_count = cells.shape[0] - 2 * CELL_PADDING, cells.shape[1] - 2 * CELL_PADDING
    orientations = np.empty((row_count, 27, column_count), f32)  # channel before column, for SIMD
    energy = np.zeros((row_count, column_count), f32)
    for y in range(row_count):
        for x in range(column_count):
            for o in range(18):
                orientations[y, o, x] = histograms[y + 1, x + 1, o]
            orientations[y, 0, x] += histograms[y + 1, x + 1, 18]
        for o in range(9):
            for x in range(column_count):
                orientations[y, 18 + o, x] = orientations[y, o, x] + orientations[y, 9 + o, x]
                energy[y, x] += orientations[y, 18 + o, x] * orientations[y, 18 + o, x]
    inverse_norms = np.empty((row_count + 1, column_count + 1), f32)
    for y in range(row_count + 1):
        upper, lower = energy[max(y - 1, 0)], energy[min(y, row_count - 1)]
        for x in range(column_count + 1):
            left, right = max(x - 1, 0), min(x, column_count - 1)
            block_energy = upper[left] + upper[right] + lower[left] + lower[right]
            inverse_norms[y, x] = f32(1) / np.sqrt(block_energy + f32(1e-4))
    row_features = np.empty((CHANNELS, column_count), f32)
    for y in range(row_count):
        row_features[:] = 0
        for corner in range(4):
            scale, texture = inverse_norms[y + corner // 2, corner % 2 :], row_features[27 + corner]
            for o in range(27):
                source, channel = orientations[y, o], row_features[o]
                weight = f32(0.2357 if o < 18 else 0)
                for x in range(column_count):
                    clipped = min(source[x] * scale[x], f32(0.2))
                    channel[x] += f32(0.5) * clipped
                    texture[x] += weight * clipped
        for x in range(column_count):
            for o in range(CHANNELS):
                quantized = np.uint8(row_features[o, x] * (f32(1) / QUANTIZATION_STEP) + f32(0.5))
                cells[y + CELL_PADDING, x + CELL_PADDING, o] = quantized
