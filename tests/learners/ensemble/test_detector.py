"""Fusion of two members' detections."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, logit

from dipinto.learners.ensemble.config import EnsembleConfig
from dipinto.learners.ensemble.detector import EnsembleDetector, EnsembleMember
from dipinto.learners.protocol import RawDetections


def make_member(*rows, box_probability=1.0):
    """Each row is a box's x0, probability and target index. Only target 0 is fused."""
    x0, probabilities, target_indices = np.reshape(rows, (-1, 3)).T
    xyxy = np.column_stack([x0, 0 * x0, x0 + 10, 0 * x0 + 10])
    detections = RawDetections(
        xyxy, logit(probabilities), target_indices.astype(int), box_probability
    )
    detector = SimpleNamespace(detect=lambda *_: detections)
    return EnsembleMember(detector, np.array([[1, 0], [0, 0], [0, 0]]))


def detect_fused(primary, secondary):
    """Target 2 is a pose of target 0."""
    members = {"regions": primary, "graph": secondary}
    return EnsembleDetector(members, np.array([0, 1, 0]), EnsembleConfig()).detect(None, None)


def fuse_members(primary, secondary):
    """Return rows as in `make_member`."""
    fused = detect_fused(primary, secondary)
    return np.column_stack([fused.xyxy[:, 0], expit(fused.score), fused.target_index])


def test_matched_boxes_are_averaged_and_unmatched_probabilities_are_halved():
    matched, primary_only, secondary_only = fuse_members(
        make_member((0, 0.8, 0), (30, 0.8, 0)), make_member((2, 0.6, 0), (60, 0.9, 0))
    )
    assert 0 < matched[0] < 2 and matched[1] == pytest.approx(0.7)
    assert primary_only == pytest.approx([30, 0.4, 0])
    assert secondary_only == pytest.approx([60, 0.45, 0])


def test_pose_is_fused_like_its_class_and_unfused_class_is_unchanged():
    primary = make_member((0, 0.8, 0), (0, 0.8, 2), (0, 0.8, 1))
    base, pose, unfused = fuse_members(primary, make_member((2, 0.6, 0), (2, 0.9, 1)))
    assert pose[:2] == pytest.approx(base[:2])
    assert unfused == pytest.approx([0, 0.8, 1])


def test_empty_secondary_detections_halve_the_probability():
    fused = fuse_members(make_member((0, 0.8, 0)), make_member())
    assert fused == pytest.approx(np.array([[0, 0.4, 0]]))


def test_agreement_raises_the_box_probability_and_other_boxes_keep_theirs():
    rows = (0, 0.8, 0), (30, 0.8, 0), (90, 0.8, 0), (120, 0.8, 0), (0, 0.8, 1)
    primary = make_member(*rows, box_probability=np.array([0.3, 0.4, 0.95, 0.3, 0.2]))
    rows = (2, 0.6, 0), (60, 0.9, 0), (90, 0.9, 0), (120, 0.05, 0)
    fused = detect_fused(primary, make_member(*rows, box_probability=0.7))
    assert fused.box_probability == pytest.approx([0.9, 0.4, 0.95, 0.36, 0.2, 0.7])
