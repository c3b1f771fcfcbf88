import numpy as np
import pytest

from dipinto.learners.exemplar.config import DEFAULT_CONFIG
from dipinto.learners.exemplar.extent import estimate_extent_deltas, measure_deltas


def test_only_consistent_deltas_are_applied_and_they_are_mirror_symmetric():
    # A steady margin on the right and at the bottom, and noise at the top.
    deltas = np.array([[0, 2, 2, 1], [0, -1, 2, 1], [0, 0, 2, 1]], float)
    margin = 1 - DEFAULT_CONFIG.extent_tolerance
    estimated = estimate_extent_deltas(deltas, DEFAULT_CONFIG)
    assert estimated == pytest.approx([-margin, 0, margin, margin])
    assert not estimate_extent_deltas(deltas[:1], DEFAULT_CONFIG).any()


def test_accepted_box_without_an_overlapping_detection_has_no_delta():
    detected = np.array([[0.8, 0.8, 1, 1], [0, 0, 0.4, 0.4]])
    accepted = np.array([[0, 0, 0.4, 0.5], [0.5, 0, 0.6, 0.1]])
    assert measure_deltas(detected, accepted, DEFAULT_CONFIG) == pytest.approx(np.eye(4)[3:])
