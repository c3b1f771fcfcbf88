"""LDA detectors from shared background statistics (section 4.2; Hariharan et al. 2012).

A window is encoded as the sum and the difference of its left half and its mirrored right half.
Mirroring only negates the difference, and the two are uncorrelated in the background. So each is
whitened alone, and the better of a detector's two flips scores `sum + |difference|`: both flips
at the cost of one. Windows must be an even number of cells wide.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

from dipinto.core.arrays import Floats, Ints
from dipinto.features.hog import (
    CELL_PADDING,
    CHANNELS,
    MIRRORED_CHANNELS,
    QUANTIZATION_STEP,
    Pyramid,
    flip_cells,
)
from dipinto.features.whitening import fit_pca, invert_covariance
from dipinto.learners.parts.sliding_window import Shape, extract_windows

MAX_LAG = 12  # cells further apart are assumed to be uncorrelated
WHITENING_RADIUS = 1  # cells; the neighborhood of `whiten_windows`


@dataclass(frozen=True)
class ProjectedPyramid:
    """A pyramid's cells (n, k) from the second octave on, centered and in the PCA basis."""

    levels: Ints  # as in `Pyramid`, with offsets into `cells`
    cells: Floats
    mirrored: Floats  # in reverse order, so that a mirrored row is contiguous too

    def encode_windows(self, positions: Ints, shape: Shape) -> Floats:
        """Encode windows inside their levels, at `positions` (n, 3), as (2, n, length)."""
        return _encode_windows(self.cells, self.mirrored, self.levels, positions, *shape)


class BackgroundModel:
    """The class-independent mean and spatial covariance of HOG cells."""

    def __init__(self, grids: Sequence[Floats], channel_count: int, ridge: float) -> None:
        """Fit to `grids` of cells (rows, columns, 31) and to their mirror images."""
        cells = np.concatenate([grid.reshape(-1, CHANNELS) for grid in grids])
        cells = np.concatenate([cells, cells[:, MIRRORED_CHANNELS]])
        mean, basis, _ = fit_pca(cells.astype(np.float64), channel_count)
        self.mean: Floats = mean.astype(np.float32)
        self.basis: Floats = basis.astype(np.float32)
        # Mirrors a projected cell. It is diagonal, with entries of 1 or -1, unless variances tie.
        self._flip_matrix = self.basis.T @ self.basis[MIRRORED_CHANNELS]
        both_flips = [oriented for grid in grids for oriented in (grid, flip_cells(grid))]
        self._autocovariance = _compute_autocovariance(
            [(grid - self.mean) @ self.basis for grid in both_flips]
        )
        self._ridge = ridge
        self._get_inverse_covariance = cache(self._invert_covariance)
        size = 2 * WHITENING_RADIUS + 1
        y, x = np.divmod(np.arange(size * size), size)
        whitening = invert_covariance(self._build_covariance(y, x, x), ridge, power=0.5)
        self._whitening = whitening.reshape(len(whitening), size * size, -1)[:, size * size // 2]

    def project_pyramid(self, pyramid: Pyramid) -> ProjectedPyramid:
        """Project a pyramid onto the PCA basis."""
        first_cell = pyramid.levels[pyramid.interval :, 0].min(initial=len(pyramid.cells))
        cells = (
            pyramid.cells[first_cell:] @ (self.basis * QUANTIZATION_STEP) - self.mean @ self.basis
        )
        mirrored = np.ascontiguousarray((cells @ self._flip_matrix)[::-1])
        return ProjectedPyramid(pyramid.levels - [first_cell, 0, 0], cells, mirrored)

    def encode_cells(self, cells: Floats) -> Floats:
        """Encode windows (n, rows, columns, 31) as sums and differences, (2, n, length)."""
        half_width = cells.shape[2] // 2
        left, right = (
            (c[:, :, :half_width] - self.mean) @ self.basis for c in (cells, flip_cells(cells))
        )
        return np.stack([left + right, left - right]).reshape(2, len(cells), -1)

    def solve_lda(self, features: Floats, shape: Shape) -> Floats:
        """Return the exemplar LDA weights (2, n, length) of encoded windows of `shape`."""
        return np.asarray(features @ self._get_inverse_covariance(shape))

    def compute_filter(self, cells: Floats) -> Floats:
        """Return the LDA filter (rows, columns, 31) of the mean of n such windows, `cells`."""
        rows, columns = cells.shape[1:3]
        weights = self.solve_lda(self.encode_cells(cells.mean(0, keepdims=True)), (rows, columns))
        symmetric, antisymmetric = weights.reshape(2, rows, columns // 2, -1) @ self.basis.T
        return np.concatenate(
            [symmetric + antisymmetric, flip_cells(symmetric - antisymmetric)], axis=1
        )

    def whiten_windows(
        self, pyramid: Pyramid, positions: Ints, shape: Shape, flipped: bool
    ) -> Floats:
        """Return windows (n, rows, columns, k) with each cell decorrelated from its neighbors."""
        padded_shape = (shape[0] + 2 * WHITENING_RADIUS, shape[1] + 2 * WHITENING_RADIUS)
        origins = positions - np.array([0, WHITENING_RADIUS, WHITENING_RADIUS])
        cells = extract_windows(pyramid, origins, padded_shape, flipped)
        # Cells outside the image are unknown, so they are imputed with the mean and not with zero.
        cells = (cells - self.mean) @ self.basis * cells.any(-1, keepdims=True)
        size = 2 * WHITENING_RADIUS + 1
        output = np.zeros((len(positions), *shape, cells.shape[-1]), np.float32)
        for offset, weights in enumerate(
            self._whitening.reshape(size * size, -1, output.shape[-1])
        ):
            y, x = divmod(offset, size)
            output += cells[:, y : y + shape[0], x : x + shape[1]] @ weights.astype(np.float32)
        return output

    def _build_covariance(
        self, y: Ints, x: Ints, other_x: Ints, flip_matrix: Floats | None = None
    ) -> Floats:
        """Return the covariance of cells (y, x) with cells (y, other_x), optionally mirrored."""
        table = self._autocovariance if flip_matrix is None else self._autocovariance @ flip_matrix
        dy = np.clip(y[None] - y[:, None], -MAX_LAG, MAX_LAG) + MAX_LAG
        dx = np.clip(other_x[None] - x[:, None], -MAX_LAG, MAX_LAG) + MAX_LAG
        return np.asarray(table[dy, dx].transpose(0, 2, 1, 3).reshape(len(y) * table.shape[-1], -1))

    def _invert_covariance(self, shape: Shape) -> Floats:
        y, x = np.divmod(np.arange(shape[0] * shape[1] // 2), shape[1] // 2)
        direct = self._build_covariance(y, x, x)
        crossed = self._build_covariance(y, x, shape[1] - 1 - x, self._flip_matrix)
        covariances = np.stack([direct + crossed, direct - crossed])
        return np.asarray(invert_covariance(covariances, self._ridge) / 2, np.float32)


def _compute_autocovariance(grids: Sequence[Floats]) -> Floats:
    """Return the covariance of two cells by offset: (2r + 1, 2r + 1, k, k) for r = `MAX_LAG`."""
    # With the grids stacked and zero-padded, a spatial offset is a constant index offset.
    width, channel_count = max(grid.shape[1] for grid in grids) + MAX_LAG, grids[0].shape[2]
    padded = [np.pad(grid, ((0, MAX_LAG), (0, width - grid.shape[1]), (0, 0))) for grid in grids]
    stacked = np.concatenate(padded).reshape(-1, channel_count)
    table = np.zeros((2 * MAX_LAG + 1, 2 * MAX_LAG + 1, channel_count, channel_count), np.float32)
    for dy in range(MAX_LAG):
        for dx in range(1 - MAX_LAG if dy else 0, MAX_LAG):
            step = dy * width + dx
            table[MAX_LAG + dy, MAX_LAG + dx] = stacked[: len(stacked) - step].T @ stacked[step:]
            table[MAX_LAG - dy, MAX_LAG - dx] = table[MAX_LAG + dy, MAX_LAG + dx].T
    return table / np.float32(sum(grid.shape[0] * grid.shape[1] for grid in grids))


@njit(cache=True, nogil=True, fastmath=True)
def _encode_windows(
    cells: Floats, mirrored: Floats, levels: Ints, positions: Ints, rows: int, columns: int
) -> Floats:
    channel_count = cells.shape[1]
    half_length = columns // 2 * channel_count
    values, mirrored_values = cells.ravel(), mirrored.ravel()
    output = np.empty((2, len(positions), rows, half_length), np.float32)
    for i in range(len(positions)):
        start, width = levels[positions[i, 0], 0], levels[positions[i, 0], 2]
        for y in range(rows):
            first_cell = (
                start
                + (positions[i, 1] + CELL_PADDING + y) * width
                + positions[i, 2]
                + CELL_PADDING
            )
            left, right = (
                first_cell * channel_count,
                (len(cells) - first_cell - columns) * channel_count,
            )
            for k in range(half_length):
                a, b = values[np.uint64(left + k)], mirrored_values[np.uint64(right + k)]
                output[0, i, y, k], output[1, i, y, k] = a + b, a - b
    return output.reshape(2, len(positions), rows * half_length)
