"""Section 5.3, the graph's parameters: vertices and edges estimated from example instances.

Departure: the whole graph is re-estimated at every step, as the mean of its aligned examples, and
each vertex selects its lowest-energy edges, where the paper adds one edge per step.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numba import njit

from dipinto.core.array_table import ArrayTable
from dipinto.core.arrays import Array, Floats, Ints, Mask
from dipinto.learners.graph.affine import fit_transforms, invert_transforms, transform_frames
from dipinto.learners.graph.appearance_model import Graph
from dipinto.learners.graph.codebook import Codebook
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.energy import (
    MIN_EDGE_LENGTH,
    EnergyParameters,
    compute_edge_energy,
    compute_relation,
    compute_squared_distance,
)
from dipinto.learners.graph.image_representation import InterestPoints


@dataclass(frozen=True)
class Examples(ArrayTable):
    """The instances from which a graph is estimated."""

    matches: Ints  # (examples, vertices): each vertex's point index, or -1
    transforms: Array  # (examples, 3): from model coordinates to pixels

    def get_image_indices(self, points: InterestPoints) -> Ints:
        """Return each example's image index, as (examples,)."""
        return np.asarray(points.image_indices[self.matches.max(1)])


@dataclass(frozen=True)
class GraphEstimator:
    """Estimates graphs from examples whose matches index `points`."""

    points: InterestPoints
    codebook: Codebook
    energy: EnergyParameters
    config: GraphConfig

    @cached_property
    def nearby_words(self) -> Ints:
        """The clusters (clusters, nearby_word_count) that are nearest to each cluster."""
        centers = self.codebook.centers.round().astype(np.int8)
        return self.codebook.find_nearest_clusters(centers, self.config.nearby_word_count)

    def estimate_graph(self, examples: Examples, degree: int, use_color: bool) -> Graph:
        """Return the mean graph, in which each vertex selects its `degree` lowest-energy edges."""
        match_counts = (examples.matches >= 0).sum(0)
        kept = np.argsort(-match_counts, kind="stable")[: self.config.max_vertices]
        kept = kept[match_counts[kept] >= 2]
        matches = np.ascontiguousarray(examples.matches[:, kept])
        frames = self._estimate_frames(replace(examples, matches=matches))
        mean_features = _average_matched(self.points.features[matches], matches)
        features = mean_features.round().astype(np.int8, order="C")
        # Use the median color, since some examples may be a similar object of another color.
        colors = np.where(matches[..., None] >= 0, self.points.colors[matches], np.inf)
        return Graph(
            features,
            self.codebook.find_nearest_clusters(features, self.config.clusters_per_vertex),
            np.sort(colors, axis=0)[match_counts[kept] // 2, np.arange(len(kept))],
            frames,
            *self._select_edges(frames, matches, degree),
            use_color * -self.energy.delta_v / self.config.color_tolerance**2,
        )

    def build_examples(self, vertex_frames: Floats, matches: Ints) -> Examples:
        """Fit a transform from `vertex_frames` (vertices, 4) to each row of `matches`."""
        return Examples(matches, fit_transforms(vertex_frames, self.points.frames, matches))

    def update_transforms(self, examples: Examples) -> Examples:
        """Fit the transforms again, to all the vertices that `examples` has."""
        return self.build_examples(self._estimate_frames(examples), examples.matches)

    def _estimate_frames(self, examples: Examples) -> Floats:
        point_frames = self.points.frames[examples.matches]
        aligned_frames = transform_frames(invert_transforms(examples.transforms), point_frames)
        x, y, sigma, angle = np.moveaxis(aligned_frames, -1, 0)
        components = np.stack([x, y, np.log(sigma), np.cos(angle), np.sin(angle)], axis=-1)
        x, y, log_sigma, cos, sin = _average_matched(components, examples.matches).T
        frames = np.column_stack([x, y, np.exp(log_sigma), np.arctan2(sin, cos)])
        # Apply the mean skew, so that model coordinates are those of the average viewpoint.
        a, b, _ = examples.transforms.T
        return np.asarray(transform_frames(np.array([[1, np.mean(b / a), 0]]), frames[None])[0])

    def _select_edges(self, frames: Floats, matches: Ints, degree: int) -> tuple[Ints, Floats]:
        positions, variance = frames[:, 0] + 1j * frames[:, 1], frames[:, 2] ** 2
        distances = np.abs(positions - positions[:, None]) / np.sqrt(variance + variance[:, None])
        nearest = np.argsort(distances, axis=1)[:, : self.config.max_edge_candidates + 1]
        is_candidate = _build_adjacency(nearest) & (distances > MIN_EDGE_LENGTH)
        energies, relations = _compute_edge_totals(
            frames, is_candidate, self.points, matches, self.energy
        )
        lowest = np.argsort(energies, axis=1, kind="stable")[:, :degree]
        is_edge = _build_adjacency(lowest) & (energies < 0)
        return np.ascontiguousarray(np.argwhere(is_edge)), relations[is_edge]


def _build_adjacency(neighbor_indices: Ints) -> Mask:
    """Return the symmetric adjacency matrix (n, n) of `neighbor_indices` (n, k)."""
    adjacency = np.zeros((len(neighbor_indices),) * 2, np.bool_)
    np.put_along_axis(adjacency, neighbor_indices, True, axis=1)
    return adjacency | adjacency.T


def _average_matched(values: Array, matches: Ints) -> Floats:
    """Average `values` (examples, vertices, k) over the examples in which a vertex is matched."""
    weights = (matches >= 0).astype(np.float32)
    return np.asarray(np.einsum("ev,evk->vk", weights / np.maximum(weights.sum(0), 1), values))


@njit(cache=True, nogil=True, fastmath=True)
def _compute_edge_totals(
    vertex_frames: Floats, is_candidate: Mask, points: InterestPoints, matches: Ints,
    energy: EnergyParameters,
) -> tuple[Floats, Floats]:  # fmt: skip
    """Return the candidate edges' total energies (v, v) and relations (v, v, 4)."""
    vertex_count, frames, squared_radii = len(vertex_frames), points.frames, points.squared_radii
    energies = np.zeros((vertex_count, vertex_count))
    relations = np.empty((vertex_count, vertex_count, 4))
    for i in range(vertex_count):
        for j in range(i):
            if is_candidate[i, j]:
                expected = compute_relation(vertex_frames, i, j)
                for k, value in enumerate(compute_relation(vertex_frames, j, i)):
                    relations[i, j, k], relations[j, i, k] = expected[k], value
                for row in range(len(matches)):
                    m, n = matches[row, i], matches[row, j]
                    if min(m, n) < 0:
                        continue
                    limit = max(squared_radii[m], squared_radii[n])
                    if compute_squared_distance(frames, m, n) <= limit:
                        energies[i, j] += compute_edge_energy(
                            energy, expected, frames, m, n, -energy.delta_e
                        )
                energies[j, i] = energies[i, j]
    return energies, relations
