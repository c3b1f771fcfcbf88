"""Section 4.2: the appearance model, a graph of features and their spatial relations.

Departures: a vertex also has a color, and a frame in model coordinates. The search uses only the
edges' relations; frames give an instance's affine transform, and from that its box.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dipinto.core.array_table import ArrayTable
from dipinto.core.arrays import Array, Floats, Ints
from dipinto.learners.graph.affine import compute_bounding_boxes, fit_transforms, transform_points
from dipinto.learners.graph.image_representation import InterestPoints


class Graph(NamedTuple):
    """The paper's G = (V, E). A named tuple, so that Numba can take it."""

    features: Ints  # (vertices, feature_size)
    cluster_indices: Ints  # (vertices, clusters_per_vertex): the nearest to each feature
    colors: Floats  # (vertices, 3): chromaticity
    frames: Floats  # (vertices, 4): x, y, sigma and orientation, in model coordinates
    edges: Ints  # (edges, 2): each in both directions, sorted by the first vertex
    relations: Floats  # (edges, 4): equations 1 to 3
    alpha_color: float  # the counterpart of alpha_f for color; 0 disables color


@dataclass(frozen=True)
class Instances(ArrayTable):
    """Observed instances of a graph (the paper's O), ordered by image."""

    strengths: Floats  # (instances,): -H, so higher is better
    anchor_indices: Ints  # (instances,): the point from which each was grown
    matches: Ints  # (instances, vertices): each vertex's point index, or -1

    def compute_scores(self, background_strength: float) -> Floats:
        """Return log strength ratios (instances,), which are comparable between graph sizes."""
        return np.asarray(np.log(self.strengths / background_strength))


@dataclass(frozen=True)
class AppearanceModel:
    """One graph of a target, with what converts its instances to scored boxes."""

    target_index: int
    graph: Graph
    background_strength: float  # of its strongest instances in negative bags
    outline: Array  # (16,): complex corners, in model coordinates

    def compute_boxes(self, instances: Instances, points: InterestPoints) -> Floats:
        """Return the xyxy pixel box (instances, 4) around each instance's outline."""
        transforms = fit_transforms(self.graph.frames, points.frames, instances.matches)
        return compute_bounding_boxes(transform_points(transforms, self.outline))
