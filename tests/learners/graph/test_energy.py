from math import pi

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dipinto.learners.graph.affine import transform_frames
from dipinto.learners.graph.energy import (
    EnergyParameters,
    compute_edge_energy,
    compute_relation,
    compute_vertex_energy,
)

PAPER_ENERGY = EnergyParameters()
# 10 pixels apart along x, with sigmas 3 and 4, so that equation 1 divides by 5.
FRAMES = np.array([[10, 0, 3, 0.5], [0, 0, 4, 2.0]], np.float32)
ANGLES = st.floats(-pi, pi)


def test_relation_matches_equations_1_to_3():
    assert compute_relation(FRAMES, 0, 1) == pytest.approx((10 / 5, (3 - 4) / 5, 0 - 0.5, pi - 2.0))


@pytest.mark.parametrize(("index", "squared_distance"), [(0, 0), (1, 9 + 16), (2, 32009)])
def test_vertex_energy_matches_equation_8(index, squared_distance):
    features = np.array([[1, 2, 3], [4, -2, 3], [-127, 127, 3]], np.int8)
    actual = compute_vertex_energy(PAPER_ENERGY, features, 0, features, index)
    assert actual == pytest.approx(-8 + 0.16 * squared_distance, abs=1e-9)


def test_edge_energy_matches_equation_9_with_both_headings():
    relation = (4.0, -0.1, -0.1, pi - 2.2)  # errors of 2, 0.1, 0.4 and 0.2
    expected = -5 + 0.25 * 4 + 25 * 0.01 + 2.5 * (0.16 + 0.04)
    assert compute_edge_energy(PAPER_ENERGY, relation, FRAMES, 0, 1, 0.0) == pytest.approx(expected)


@given(st.floats(0, 9), st.floats(-0.5, 0.5), ANGLES, ANGLES, st.sampled_from([0.0, 5.0]))
def test_early_exits_do_not_change_the_edge_energy(x, sigma, first, second, max_energy):
    heading_errors = np.angle(np.exp(1j * np.array([first + 0.5, second - pi + 2]))) ** 2
    uncapped = -5 + 0.25 * (x - 2) ** 2 + 25 * (sigma + 0.2) ** 2 + 2.5 * heading_errors.sum()
    actual = compute_edge_energy(PAPER_ENERGY, (x, sigma, first, second), FRAMES, 0, 1, max_energy)
    assert actual == pytest.approx(min(uncapped, max_energy), abs=1e-4)


@given(ANGLES, st.floats(0.1, 10))
def test_relation_is_invariant_to_similarity_transforms(angle, scale):
    frames = transform_frames(np.array([[scale * np.exp(1j * angle), 0, 7 - 3j]]), FRAMES[None])[0]
    assert compute_relation(frames, 0, 1) == pytest.approx(compute_relation(FRAMES, 0, 1), abs=1e-4)
