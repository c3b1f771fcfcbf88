"""Section 5.2, first part: neighborhoods that recur in the images of one target.

Two neighborhoods are similar if their central points match and so do some of their neighbors.

Departures: the paper, after Sivic and Zisserman 2004, compares visual words in all images. On a
small or wrinkled object, few points keep their word. Here a point matches its nearest feature in
the other image, among those of nearby words, and only a sample of the target's images is compared.
A shared neighbor must have the same position, scale and orientation relative to the central point.
"""

import cmath
from dataclasses import dataclass

import numpy as np
from numba import njit

from dipinto.core.array_table import ArrayTable
from dipinto.core.arrays import Ints
from dipinto.learners.graph.energy import (
    MIN_EDGE_LENGTH,
    EnergyParameters,
    compute_squared_distance,
    compute_vertex_energy,
)
from dipinto.learners.graph.estimation import GraphEstimator
from dipinto.learners.graph.image_representation import InterestPoints

MAX_POINTS_PER_WORD = 8  # per image, the strongest, which bounds the time on repetitive textures
# Tolerances, relative to the similarity transform that the central points imply.
POSITION_TOLERANCE = 0.4  # as a fraction of the distance from the central point
SIMILARITY_TOLERANCE = 0.5  # about 30 degrees, or a factor of 1.5 in scale


@dataclass(frozen=True)
class NeighborhoodMatches(ArrayTable):
    """Pairs of similar neighborhoods in different images, each pair in both directions."""

    source_indices: Ints  # (matches,): the central point of one neighborhood
    target_indices: Ints  # (matches,): that of the other
    shared_counts: Ints  # (matches,): the number of shared neighbors


def match_neighborhoods(estimator: GraphEstimator, image_indices: Ints) -> NeighborhoodMatches:
    """Return the matches between all pairs of `image_indices`."""
    points, config = estimator.points, estimator.config
    nearby_words = estimator.nearby_words
    tables = [np.empty((0, 3), np.int64)]
    for row, image_index in enumerate(image_indices):
        word_points = _index_words(points, image_index, len(nearby_words))
        for other_index in image_indices[:row]:
            nearest = _find_nearest_points(
                points, other_index, nearby_words, word_points, estimator.energy
            )
            counts = _count_shared_neighbors(points, other_index, nearest)
            kept = np.flatnonzero(counts >= config.min_shared_neighbors)
            sources = points.image_offsets[other_index] + kept
            tables.append(np.column_stack([sources, nearest[kept], counts[kept]]))
    table = np.concatenate(tables)
    return NeighborhoodMatches(*np.concatenate([table, table[:, [1, 0, 2]]]).T)


@njit(cache=True, nogil=True)
def _index_words(points: InterestPoints, image_index: int, word_count: int) -> Ints:
    """Return each word's point indices in one image (words, MAX_POINTS_PER_WORD), -1 padded."""
    word_points = np.full((word_count, MAX_POINTS_PER_WORD), -1, np.int32)
    counts = np.zeros(word_count, np.int64)
    for m in range(points.image_offsets[image_index], points.image_offsets[image_index + 1]):
        word = points.cluster_indices[m]
        if counts[word] < MAX_POINTS_PER_WORD:
            word_points[word, counts[word]] = m
            counts[word] += 1
    return word_points


@njit(cache=True, nogil=True, fastmath=True)
def _find_nearest_points(
    points: InterestPoints, image_index: int, nearby_words: Ints, word_points: Ints,
    energy: EnergyParameters,
) -> Ints:  # fmt: skip
    """Return, per point of one image, its lowest-energy match among `word_points`, or -1."""
    start, end = points.image_offsets[image_index], points.image_offsets[image_index + 1]
    features, words, nearest = points.features, points.cluster_indices, np.full(end - start, -1)
    for m in range(start, end):
        best_energy = 0.0
        for k in range(nearby_words.shape[1]):
            word = nearby_words[words[m], k]
            for column in range(MAX_POINTS_PER_WORD):
                n = word_points[word, column]
                if n < 0:
                    break
                h = compute_vertex_energy(energy, features, m, features, n)
                if h < best_energy:
                    best_energy, nearest[m - start] = h, n
    return nearest


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _count_shared_neighbors(points: InterestPoints, image_index: int, nearest: Ints) -> Ints:
    """Return, per point of one image, how many neighbors' `nearest` points agree with its own."""
    frames, neighbors, locations = points.frames, points.neighbor_indices, points.location_indices
    start, point_count = points.image_offsets[image_index], len(nearest)
    # Per match: its position in each image, and the rotation and scale between its frames.
    sources, targets, similarities = np.zeros((3, point_count), np.complex128)
    for a in range(point_count):
        m, n = start + a, nearest[a]
        if n >= 0:
            sources[a] = complex(frames[m, 0], frames[m, 1])
            targets[a] = complex(frames[n, 0], frames[n, 1])
            similarities[a] = cmath.rect(frames[n, 2] / frames[m, 2], frames[n, 3] - frames[m, 3])
    counts = np.zeros(point_count, np.int64)
    for a in range(point_count):
        last_location = -1  # points at one location are consecutive, and count once
        for k in range(neighbors.shape[1] if nearest[a] >= 0 else 0):
            b = neighbors[start + a, k]
            offset = similarities[a] * (sources[b] - sources[a])
            if (
                _is_close(targets[b] - targets[a], offset, POSITION_TOLERANCE)
                and _is_close(similarities[b], similarities[a], SIMILARITY_TOLERANCE)
                and locations[start + b] != last_location
                and compute_squared_distance(frames, start + a, start + b) > MIN_EDGE_LENGTH**2
            ):
                last_location = locations[start + b]
                counts[a] += 1
    return counts


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _is_close(value: complex, expected: complex, relative_tolerance: float) -> bool:
    error, squared_norm = value - expected, expected.real**2 + expected.imag**2
    return error.real**2 + error.imag**2 < relative_tolerance**2 * squared_norm
