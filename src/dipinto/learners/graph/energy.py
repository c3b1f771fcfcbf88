"""Appendix A: the energy of a vertex and of an edge. Negative energy is a match.

As in the paper, i and j index vertices, and m and n index points.

Departures: the edge energy has a heading term for each endpoint, where equation 9 has one, and it
is capped, so that one violated edge cannot reject a vertex that several edges support.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numba import njit

from dipinto.core.arrays import Floats, Ints

# Distance, scale difference, and the heading from each endpoint (equations 1 to 3).
Relation: TypeAlias = tuple[float, float, float, float]
MIN_EDGE_LENGTH = 1.0  # by equation 1; the headings of a shorter edge are noise


class EnergyParameters(NamedTuple):
    """The constants of equations 8 and 9. The defaults are the paper's, for its descriptor."""

    delta_v: float = -8.0
    delta_e: float = -5.0
    alpha_f: float = 0.16
    alpha_sigma: float = 25.0
    alpha_x: float = 0.25
    alpha_phi: float = 2.5

    @property
    def link_strength(self) -> float:
        """-H of a perfectly matched link: two vertices and their edge."""
        return -2 * self.delta_v - self.delta_e


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def wrap_angle(angle: float) -> float:
    """Wrap `angle` to [-pi, pi]."""
    return angle - 2 * math.pi * float(np.rint(angle * (0.5 / math.pi)))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", inline="always")
def compute_squared_distance(frames: Floats, m: int, n: int) -> float:
    """Return the square of equation 1, the scale-normalized distance of two rows of `frames`."""
    dx, dy = frames[m, 0] - frames[n, 0], frames[m, 1] - frames[n, 1]
    return float((dx * dx + dy * dy) / (frames[m, 2] ** 2 + frames[n, 2] ** 2))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def compute_relation(frames: Floats, m: int, n: int) -> Relation:
    """Return equations 1 to 3 for two rows of `frames` (points, 4)."""
    heading = math.atan2(frames[m, 1] - frames[n, 1], frames[m, 0] - frames[n, 0])
    return (
        math.sqrt(compute_squared_distance(frames, m, n) + 0.0),
        (frames[m, 2] - frames[n, 2]) / math.sqrt(frames[m, 2] ** 2 + frames[n, 2] ** 2 + 0.0),
        wrap_angle(heading - frames[m, 3]),
        wrap_angle(heading + math.pi - frames[n, 3]),
    )


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def compute_vertex_energy(
    energy: EnergyParameters, vertex_features: Ints, i: int, point_features: Ints, m: int
) -> float:
    """Return equation 8 for row `i` of `vertex_features` and row `m` of `point_features`."""
    squared_distance = np.int32(0)
    for k in range(point_features.shape[1]):
        difference = np.int32(np.int32(vertex_features[i, k]) - np.int32(point_features[m, k]))
        squared_distance = np.int32(squared_distance + np.int32(difference * difference))
    return energy.delta_v + energy.alpha_f * float(squared_distance)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", inline="always")
def compute_edge_energy(
    energy: EnergyParameters, expected: Relation, frames: Floats, m: int, n: int, max_energy: float
) -> float:
    """Return equation 9 for two rows of `frames` (points, 4), capped at `max_energy`."""
    # The relative orientation bounds the heading terms from below, and rejects nearly all pairs
    # without a square root or an arctangent.
    angle_error = wrap_angle(frames[n, 3] - frames[m, 3] + math.pi - expected[2] + expected[3])
    if energy.delta_e + energy.alpha_phi * angle_error * angle_error / 2 >= max_energy:
        return max_energy
    distance = math.sqrt(compute_squared_distance(frames, m, n))
    total = energy.delta_e + energy.alpha_x * (expected[0] - distance) ** 2
    if total >= max_energy:
        return max_energy
    observed = compute_relation(frames, m, n)
    total += energy.alpha_sigma * (expected[1] - observed[1]) ** 2
    heading_error = (
        wrap_angle(expected[2] - observed[2]) ** 2 + wrap_angle(expected[3] - observed[3]) ** 2
    )
    return min(total + energy.alpha_phi * heading_error, max_energy)
