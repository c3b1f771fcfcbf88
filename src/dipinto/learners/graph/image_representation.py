"""Section 4.1: an image as interest points, each with a feature, a cluster and a neighborhood.

Departures: a point also has a color, and points that share a location count as one in a match.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from dipinto.core.arrays import Floats, Ints
from dipinto.features.keypoints import Keypoints
from dipinto.learners.graph.codebook import Codebook

COLOR_OFFSET = 30  # added to each RGB channel, so that noise in shadows has neutral chromaticity
NEAR_SQUARED_DISTANCE, MAX_SQUARED_DISTANCE = 2e3, 1e5  # by equation 1


class InterestPoints(NamedTuple):
    """The points of several images, concatenated. A named tuple, so that Numba can take it.

    A local index counts from the first point of the same image.
    """

    image_offsets: Ints  # (images + 1,): the index of each image's first point
    image_indices: Ints  # (n,)
    frames: Floats  # (n, 4): x, y and sigma in pixels, and orientation in radians
    features: Ints  # (n, feature_size)
    colors: Floats  # (n, 3): chromaticity
    cluster_indices: Ints  # (n,)
    # SIFT emits one point per dominant orientation, so several can share a location.
    location_indices: Ints  # (n,): the local index of the first point at the same location
    neighbor_indices: Ints  # (n, neighbor_count): local indices, padded with the point's own
    squared_radii: Floats  # (n,): of the neighborhood, in the distance of equation 1


def build_points(keypoints: Keypoints, codebook: Codebook, neighbor_count: int) -> InterestPoints:
    """Build the representation of one image from its SIFT keypoints."""
    point_count = len(keypoints)
    features = codebook.project_descriptors(keypoints.compute_root_sift())
    colors = keypoints.colors.astype(np.float32) + COLOR_OFFSET
    is_new_location = np.diff(keypoints.xy, axis=0, prepend=np.nan).any(1)
    x, y, sigma, _ = np.ascontiguousarray(keypoints.frames.T)
    return InterestPoints(
        np.array([0, point_count]),
        np.zeros(point_count, np.int32),
        keypoints.frames,
        features,
        colors / colors.sum(1, keepdims=True),
        codebook.assign_clusters(features),
        np.maximum.accumulate(np.arange(point_count) * is_new_location).astype(np.int16),
        *_find_neighbors(x, y, sigma**2, neighbor_count),
    )


def concatenate_points(image_points: Sequence[InterestPoints]) -> InterestPoints:
    """Concatenate single-image representations, in order."""
    counts = [len(points.frames) for points in image_points]
    combined = InterestPoints(*map(np.concatenate, zip(*image_points, strict=True)))
    image_indices = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return combined._replace(image_offsets=np.cumsum([0, *counts]), image_indices=image_indices)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _find_neighbors(
    x: Floats, y: Floats, variance: Floats, neighbor_count: int
) -> tuple[Ints, Floats]:
    """Return `neighbor_indices` and `squared_radii`, given positions and squared sigmas (n,)."""
    point_count = len(x)
    neighbor_indices = np.empty((point_count, neighbor_count), np.int16)
    squared_radii = np.empty(point_count, np.float32)
    squared_distances = np.empty(point_count, np.float32)
    near_distances = np.empty(point_count, np.float32)
    near_indices = np.empty(point_count, np.int16)
    for m in range(point_count):
        for n in range(point_count):
            dx, dy = x[n] - x[m], y[n] - y[m]
            squared_distances[n] = (dx * dx + dy * dy) / (variance[n] + variance[m])
        # The nearby points nearly always contain the neighborhood, so bisect on those alone.
        for limit in (NEAR_SQUARED_DISTANCE, MAX_SQUARED_DISTANCE):
            near_count = 0
            for n in range(point_count):
                if squared_distances[n] <= limit:
                    near_indices[near_count], near_distances[near_count] = n, squared_distances[n]
                    near_count += 1
            if near_count > neighbor_count + 1:
                break
        # Bisect for the radius: counting vectorizes, whereas a partial sort does not.
        low, high = 0.25, MAX_SQUARED_DISTANCE
        for _ in range(14):
            midpoint, inside_count = np.float32(np.sqrt(low * high)), 0
            for k in range(near_count):
                inside_count += int(near_distances[k] <= midpoint)
            if inside_count > neighbor_count + 1:
                high = float(midpoint)
            else:
                low = float(midpoint)
                if inside_count == neighbor_count + 1:
                    break
        squared_radii[m], neighbor_indices[m], column = low, m, 0
        for k in range(near_count):
            n = near_indices[k]
            if near_distances[k] <= squared_radii[m] and n != m and column < neighbor_count:
                neighbor_indices[m, column] = n
                column += 1
    return neighbor_indices, squared_radii
