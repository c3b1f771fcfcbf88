"""The generalized distance transform (Felzenszwalb and Huttenlocher), in linear time."""

import numpy as np
from numba import njit

from dipinto.core.arrays import Floats, Ints


@njit(cache=True, nogil=True)
def compute_distance_transform(scores: Floats, costs: Floats) -> tuple[Floats, Ints]:
    """Maximize, at each cell, the score of a displaced cell minus the cost of the displacement.

    Args:
        scores: (n, rows, columns).
        costs: (4,): the coefficients of dy, dx, dy * dy and dx * dx. The last two must be positive.

    Returns:
        The maxima (n, rows, columns), and their displacements dy, dx (n, rows, columns, 2).
    """
    count, rows, columns = scores.shape
    maxima, displacements = np.empty_like(scores), np.empty((count, rows, columns, 2), np.int64)
    row_maxima, dx = np.empty((rows, columns), scores.dtype), np.empty((rows, columns), np.int64)
    vertices, boundaries = np.empty(max(rows, columns), np.int64), np.empty(max(rows, columns) + 1)
    for i in range(count):
        for y in range(rows):
            _transform_line(
                scores[i, y], costs[1], costs[3], row_maxima[y], dx[y], vertices, boundaries
            )
        for x in range(columns):
            _transform_line(
                row_maxima[:, x],
                costs[0],
                costs[2],
                maxima[i, :, x],
                displacements[i, :, x, 0],
                vertices,
                boundaries,
            )
            for y in range(rows):
                displacements[i, y, x, 1] = dx[y + displacements[i, y, x, 0], x]
    return maxima, displacements


@njit(cache=True, nogil=True, inline="always")
def _transform_line(
    scores: Floats,
    linear_cost: float,
    quadratic_cost: float,
    maxima: Floats,
    displacements: Ints,
    vertices: Ints,
    boundaries: Floats,
) -> None:
    """Compute the parabolas' upper envelope: `vertices[k]` is highest from `boundaries[k]` on."""
    last, vertices[0], boundaries[0] = 0, 0, -np.inf
    for q in range(1, len(scores)):
        while True:
            p = vertices[last]
            intersection = ((scores[p] - scores[q]) / (q - p) + linear_cost) / (
                2 * quadratic_cost
            ) + (p + q) / 2
            if intersection > boundaries[last]:
                break
            last -= 1
        last += 1
        vertices[last], boundaries[last] = q, intersection
    boundaries[last + 1], k = np.inf, 0
    for index in range(len(scores)):
        while boundaries[k + 1] < index:
            k += 1
        displacements[index] = vertices[k] - index
        maxima[index] = scores[vertices[k]] - displacements[index] * (
            linear_cost + quadratic_cost * displacements[index]
        )
