"""Section 5.3, model expansion: new vertices, from points that recur next to the matched ones.

Departure: candidates are compared in model coordinates, through each example's affine transform,
instead of through their relation to one vertex.
"""

import math
from dataclasses import replace

import numpy as np
from numba import njit

from dipinto.core.arrays import Floats, Ints
from dipinto.learners.bags import NO_BAG
from dipinto.learners.graph.affine import invert_transforms, transform_frames
from dipinto.learners.graph.energy import EnergyParameters, compute_vertex_energy, wrap_angle
from dipinto.learners.graph.estimation import Examples, GraphEstimator
from dipinto.learners.graph.image_representation import InterestPoints

# The semi-axes of the ellipsoid within which two frames in model coordinates correspond.
POSITION_TOLERANCE_SIGMAS = 2.5
LOG_SCALE_TOLERANCE = 0.45
ORIENTATION_TOLERANCE_RADIANS = 0.6


def add_vertices(
    examples: Examples,
    max_count: int,
    estimator: GraphEstimator,
    bag_indices: Ints,
    rng: np.random.Generator,
) -> Examples:
    """Append up to `max_count` vertices: the neighboring points that lower the total H the most.

    `bag_indices` is (points,). Points with `NO_BAG` are not used.
    """
    points, config = estimator.points, estimator.config
    candidates, example_indices = _find_unmatched_neighbors(points, examples.matches, bag_indices)
    to_model = invert_transforms(examples.transforms)[example_indices]
    frames = transform_frames(to_model, points.frames[candidates, None])[:, 0]
    order = np.argsort(frames[:, 0], kind="stable")
    candidates, example_indices, frames = candidates[order], example_indices[order], frames[order]
    queries = rng.permutation(len(candidates))[: config.max_vertex_candidates]
    energies, tracks = _build_tracks(
        frames,
        points.features[candidates],
        example_indices,
        bag_indices[candidates],
        queries,
        len(examples),
        estimator.energy,
    )
    min_length = max(2, math.ceil(config.min_vertex_frequency * len(examples)))
    frequent = np.flatnonzero((tracks >= 0).sum(1) >= min_length)
    tracks = tracks[frequent[np.argsort(energies[frequent], kind="stable")]]
    image_offsets = points.image_offsets[points.image_indices[candidates]]
    locations = image_offsets + points.location_indices[candidates]
    locations = np.unique(locations, return_inverse=True)[1]
    tracks = _select_disjoint_tracks(tracks, locations, min_length, max_count)
    new_matches = np.where(tracks >= 0, candidates[tracks], -1).astype(np.int32)
    return replace(examples, matches=np.hstack([examples.matches, new_matches.T]))


@njit(cache=True, nogil=True)
def _find_unmatched_neighbors(
    points: InterestPoints, matches: Ints, bag_indices: Ints
) -> tuple[Ints, Ints]:
    """Return the unmatched neighbors of each example's points, and the example index of each."""
    neighbors, locations = points.neighbor_indices, points.location_indices
    candidates, example_indices = np.empty((2, matches.size * neighbors.shape[1]), np.int64)
    count = 0
    for row in range(len(matches)):
        image_index = points.image_indices[matches[row].max()]
        start, end = points.image_offsets[image_index], points.image_offsets[image_index + 1]
        is_neighbor, is_used = np.zeros((2, end - start), np.bool_)
        for m in matches[row]:
            if m >= 0:
                is_used[locations[m]] = True
                for k in range(neighbors.shape[1]):
                    is_neighbor[neighbors[m, k]] = True
        for n in range(start, end):
            if is_neighbor[n - start] and not is_used[locations[n]] and bag_indices[n] != NO_BAG:
                candidates[count], example_indices[count] = n, row
                count += 1
    return candidates[:count], example_indices[:count]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _build_tracks(
    frames: Floats, features: Ints, example_indices: Ints, bag_indices: Ints, queries: Ints,
    example_count: int, energy: EnergyParameters,
) -> tuple[Floats, Ints]:  # fmt: skip
    """Find each query candidate's track: its best correspondence in every example.

    The first four arguments have a row per candidate, in model coordinates and sorted by x.

    Returns:
        Each track's energy (queries,), and its candidate indices or -1 (queries, example_count).
    """
    track_energies, tracks = np.zeros(len(queries)), np.full((len(queries), example_count), -1)
    best_energies = np.empty(example_count)
    for row, m in enumerate(queries):
        radius = POSITION_TOLERANCE_SIGMAS * frames[m, 2]
        best_energies[:], tracks[row, example_indices[m]] = 0, m
        for step in (-1, 1):
            n = m + step
            while 0 <= n < len(frames) and abs(frames[n, 0] - frames[m, 0]) < radius:
                dy = frames[n, 1] - frames[m, 1]
                if abs(dy) < radius and bag_indices[n] != bag_indices[m]:
                    angle = wrap_angle(frames[n, 3] - frames[m, 3])
                    # A first-order approximation, which avoids the logarithm.
                    log_scale = 2 * (frames[n, 2] - frames[m, 2]) / (frames[n, 2] + frames[m, 2])
                    error = ((frames[n, 0] - frames[m, 0]) ** 2 + dy**2) / radius**2
                    error += (angle / ORIENTATION_TOLERANCE_RADIANS) ** 2
                    error += (log_scale / LOG_SCALE_TOLERANCE) ** 2
                    if error < 1:
                        h = compute_vertex_energy(energy, features, m, features, n)
                        total, example = h + energy.delta_e * (1 - error), example_indices[n]
                        if h < 0 and total < best_energies[example]:
                            best_energies[example], tracks[row, example] = total, n
                n += step
        track_energies[row] = best_energies.sum()
    return track_energies, tracks


@njit(cache=True, nogil=True)
def _select_disjoint_tracks(tracks: Ints, locations: Ints, min_length: int, max_count: int) -> Ints:
    """Greedily select up to `max_count` rows of `tracks`, in place, using each location once.

    A track must retain `min_length` candidates, and more than half of those that it had.
    """
    is_used, count = np.zeros(len(locations), np.bool_), 0
    for row in range(len(tracks)):
        if count == max_count:
            break
        length = original_length = 0
        for k in range(tracks.shape[1]):
            n = tracks[row, k]
            tracks[count, k] = n if n >= 0 and not is_used[locations[n]] else -1
            length, original_length = length + (tracks[count, k] >= 0), original_length + (n >= 0)
        if length >= min_length and 2 * length > original_length:
            for n in tracks[count]:
                if n >= 0:
                    is_used[locations[n]] = True
            count += 1
    return tracks[:count]
