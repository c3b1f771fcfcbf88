"""Validation and calibration of a learner's out-of-fold scores."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from dipinto.evaluation.metrics import compute_image_level_ap
from dipinto.learners.protocol import Target, TrainingResult, TrainingSet
from dipinto.workflow.validation import validate_classes


def validate_scores(labels, scores, first_stage_scores=None):
    indices = np.arange(len(labels))
    images = [SimpleNamespace()] * len(labels)
    training_set = TrainingSet(images, [Target("dog")], labels[:, None] * 1.0, indices, indices % 4)
    first_stage = None if first_stage_scores is None else first_stage_scores[:, None]
    return validate_classes(
        training_set,
        indices,
        "regions",
        TrainingResult(None, scores[:, None], first_stage_scores=first_stage),
    )[0]


def test_scores_are_calibrated_at_the_positive_rate_of_the_collection():
    rng = np.random.default_rng(0)
    labels = np.arange(60_000) < 600
    scores = rng.normal(3.0 * labels)
    result = validate_scores(labels, np.where(np.arange(len(labels)) < 1200, scores, np.nan))
    accepted = expit(result.slope * scores + result.offset) >= 0.5
    assert labels[accepted].mean() > 0.65
    assert accepted[labels].mean() > 0.3
    assert result.positive_rate == pytest.approx(0.01)
    assert result.image_level_ap == pytest.approx(compute_image_level_ap(scores, labels), abs=0.15)


def test_final_detector_and_first_stage_must_both_be_significant():
    labels = np.arange(200) < 50
    noise = np.random.default_rng(0).random(200)
    assert validate_scores(labels, labels + noise, labels + noise).learnt
    assert not validate_scores(labels, labels + noise, noise).learnt
    result = validate_scores(labels, noise, labels + noise)
    assert not result.learnt
    assert result.image_level_ap < 0.4
