import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dipinto.learners.parts.distance_transform import compute_distance_transform


@given(st.integers(0, 2**32 - 1), st.integers(1, 9), st.integers(1, 9))
def test_the_distance_transform_matches_brute_force(seed, rows, columns):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(2, rows, columns)).astype(np.float32)
    costs = np.r_[rng.normal(0, 0.3, 2), rng.uniform(0.002, 1, 2)]
    maxima, displacements = compute_distance_transform(scores, costs)
    for i, y, x in np.ndindex(scores.shape):
        by_displacement = {
            (dy, dx): scores[i, y + dy, x + dx] - costs @ (dy, dx, dy * dy, dx * dx)
            for dy in range(-y, rows - y)
            for dx in range(-x, columns - x)
        }
        maximum = pytest.approx(maxima[i, y, x], abs=1e-5)
        assert max(by_displacement.values()) == maximum
        assert by_displacement[tuple(displacements[i, y, x])] == maximum
