import numpy as np
import pytest

from dipinto.core.boxes import compute_iou
from dipinto.learners.parts.candidate_windows import compute_ranking_scores, propose_central_windows
from dipinto.learners.parts.config import DEFAULT_CONFIG


def test_the_ranking_score_counts_positive_bags_before_the_first_negative():
    is_positive = np.array([True, True, False, True, False])
    scores = np.array([[5, 4, 3, 2, 1], [1, 2, 3, 4, 5], [0, 0, 0, 0, 0], [5, -np.inf, 1, 2, 0]])
    assert compute_ranking_scores(scores, is_positive, 0).tolist() == [2, 0, 0, 2]
    assert compute_ranking_scores(scores, is_positive, 0.5)[0] == pytest.approx(2 + np.exp(-1))


def test_a_zoomed_view_gives_two_overlapping_central_windows(pyramids):
    windows = propose_central_windows(pyramids, 0, DEFAULT_CONFIG)
    left, right = (window.compute_box(pyramids) for window in windows)
    assert 0.4 < compute_iou(left[None], right[None]).item() < 1
    assert (left[0] + right[2]) / 2 == pytest.approx(pyramids.images[0].width / 2, abs=10)
