from math import pi

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dipinto.learners.graph.affine import (
    fit_transforms,
    invert_transforms,
    transform_frames,
    transform_points,
)


@given(st.floats(-pi, pi), st.floats(-pi, pi))
def test_transform_is_recovered_despite_an_outlier(angle, skew_angle):
    vertex_frames = np.random.default_rng(0).uniform([0, 0, 1, -3], [100, 100, 3, 3], (20, 4))
    vertex_frames = vertex_frames.astype(np.float32)
    expected = np.array([[2 * np.exp(1j * angle), 0.4 * np.exp(1j * skew_angle), 50 + 9j]])
    point_frames = transform_frames(expected, vertex_frames[None])[0]
    point_frames[3, :2] += 150
    actual = fit_transforms(vertex_frames, point_frames, np.arange(20, dtype=np.int32)[None])
    corners = np.array([0, 100, 100j])
    round_trip = transform_points(invert_transforms(expected), transform_points(actual, corners))
    assert round_trip[0] == pytest.approx(corners, abs=1)
