"""Algorithm 1, on manually specified points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dipinto.features.keypoints import DENSE_KEYPOINTS, Keypoints
from dipinto.learners.graph.affine import transform_frames
from dipinto.learners.graph.appearance_model import Graph
from dipinto.learners.graph.codebook import Codebook
from dipinto.learners.graph.energy import EnergyParameters, compute_relation
from dipinto.learners.graph.image_representation import build_points
from dipinto.learners.graph.instance_detection import detect_instances

CLUSTER_COUNT = 8  # each with one distinct descriptor
CODEBOOK = Codebook(
    np.zeros(128, np.float32),
    100 * np.eye(128, CLUSTER_COUNT, dtype=np.float32),
    100 * np.eye(CLUSTER_COUNT, dtype=np.float32),
)
CHAIN_FRAMES = np.array(
    [[0, 0, 2, 0], [10, 0, 2, 1], [20, 5, 3, 2], [25, 15, 2, 3], [20, 25, 2, 4]], np.float32
)
FULL_STRENGTH = 5 * 8 + 4 * 5  # five vertices and four edges, at the paper's rewards


def build_chain_graph():
    edges = np.array([(i, j) for i in range(5) for j in range(5) if abs(i - j) == 1])
    return Graph(
        CODEBOOK.centers[:5].astype(np.int8),
        np.arange(5, dtype=np.int16)[:, None].copy(),
        np.zeros((5, 3), np.float32),
        CHAIN_FRAMES,
        edges,
        np.array([compute_relation(CHAIN_FRAMES, i, j) for i, j in edges]),
        0.0,
    )


def make_points(frames, cluster_indices):
    descriptors = np.eye(128, dtype=np.uint8)[list(cluster_indices)]
    colors = np.zeros((len(frames), 3), np.uint8)
    return build_points(Keypoints(np.array(frames, np.float32), descriptors, colors), CODEBOOK, 50)


def detect_chain(frames, cluster_indices):
    points, image_indices = make_points(frames, cluster_indices), np.zeros(1, np.int64)
    return detect_instances(build_chain_graph(), points, image_indices, EnergyParameters(), 12)


def test_image_without_points_has_no_instances():
    assert len(detect_chain(CHAIN_FRAMES[:0], [])) == 0


@given(st.floats(-3, 3), st.floats(0.2, 8), st.permutations(range(5)))
def test_detection_is_invariant_to_rotation_scale_and_point_order(angle, scale, order):
    transform = np.array([[scale * np.exp(1j * angle), 0, 300]])
    instances = detect_chain(transform_frames(transform, CHAIN_FRAMES[None])[0][order], order)
    assert instances.strengths == pytest.approx([FULL_STRENGTH])
    assert instances.matches.tolist() == [np.argsort(order).tolist()]


def test_components_disconnected_by_an_occluded_vertex_are_one_instance():
    instances = detect_chain(CHAIN_FRAMES[[0, 1, 3, 4]], [0, 1, 3, 4])
    assert instances.strengths == pytest.approx([4 * 8 + 2 * 5])


def test_vertex_without_an_observed_edge_is_ignored():
    instances = detect_chain(CHAIN_FRAMES[[0, 1, 3]], [0, 1, 3])
    assert instances.matches.tolist() == [[0, 1, -1, -1, -1]]


def test_matching_features_with_wrong_geometry_give_no_instance():
    assert len(detect_chain(CHAIN_FRAMES, [4, 3, 2, 1, 0])) == 0


def test_two_copies_give_two_instances():
    frames = np.vstack([CHAIN_FRAMES, CHAIN_FRAMES + np.array([60, 0, 0, 0])])
    instances = detect_chain(frames, [*range(5)] * 2)
    assert sorted(instances.matches.tolist()) == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]


def test_repetitive_texture_gives_max_instances():
    offsets = np.arange(DENSE_KEYPOINTS.max_keypoints // 5)[:, None, None] * [0.5, 0, 0, 0]
    frames = (CHAIN_FRAMES + offsets).reshape(-1, 4)
    assert len(detect_chain(frames, [*range(5)] * len(offsets))) == 12


def test_neighbors_are_the_fifty_nearest_by_equation_1():
    frames = np.random.default_rng(0).uniform([0, 0, 1, 0], [400, 400, 9, 6], (200, 4))
    x, y, sigma, _ = frames.T
    distances = np.hypot(x - x[:, None], y - y[:, None]) / np.hypot(sigma, sigma[:, None])
    expected = np.argsort(distances, axis=1)[:, 1:51]
    actual = make_points(frames, [0] * 200).neighbor_indices
    # The bisection for the radius may exclude neighbors that nearly tie for the last rank.
    for index, (expected_row, actual_row) in enumerate(zip(expected, actual, strict=True)):
        assert set(expected_row[:48]) <= set(actual_row) <= {*expected_row, index}
    assert np.mean(np.sort(expected) == actual) > 0.9
