import numpy as np
import pytest

from dipinto.evaluation.metrics import compute_normalized_ap


def test_normalized_ap_is_zero_for_random_and_one_for_perfect_scores():
    is_positive = np.arange(400) % 4 == 0
    assert compute_normalized_ap(is_positive * 1.0, is_positive) == pytest.approx(1)
    assert abs(compute_normalized_ap(np.random.default_rng(0).random(400), is_positive)) < 0.1
