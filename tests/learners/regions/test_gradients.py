"""The analytic gradients against central finite differences, and the optimizer."""

import numpy as np
import pytest

from dipinto.learners.regions.box_head import BoxRegressionHead, compute_box_loss
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.mil import compute_mil_loss
from dipinto.learners.regions.optimizer import Adam
from dipinto.learners.regions.patch_classifier import PatchClassifier, compute_patch_loss

EPSILON = 1e-6


def assert_gradients_match(compute_loss, parameters):
    """`compute_loss()` reads `parameters`, which are perturbed in place."""
    for parameter, gradient in zip(parameters, compute_loss()[1], strict=True):
        expected = np.empty_like(parameter)
        for index in np.ndindex(parameter.shape):
            value, losses = parameter[index], []
            for offset in (EPSILON, -EPSILON):
                parameter[index] = value + offset
                losses.append(compute_loss()[0])
            parameter[index], expected[index] = value, (losses[0] - losses[1]) / (2 * EPSILON)
        assert expected.any()
        assert gradient == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_mil_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    parameters, pooled = [rng.normal(size=(3, 5)), rng.normal(size=3)], rng.normal(size=(8, 3, 5))
    signed_weights = rng.choice([-0.2, 0, 0.25, 0.5], (8, 3))
    assert_gradients_match(
        lambda: compute_mil_loss(*parameters, pooled, signed_weights, 1.7, RegionsConfig()),
        parameters,
    )


def test_patch_classifier_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    parameters = [rng.normal(size=(2, 3, 5)), rng.normal(size=(2, 3))]
    batch = rng.normal(size=(9, 5)), *rng.random((2, 9, 3)), rng.choice([0, 1.5], (9, 2))
    classifier = PatchClassifier(*parameters)
    assert_gradients_match(lambda: compute_patch_loss(classifier, *batch, 0.1), parameters)


def test_box_head_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    shapes = [(6, 4), (3, 4), (4, 4), 4, (4, 5), 5]
    parameters = [rng.normal(size=shape) for shape in shapes]
    head, features = BoxRegressionHead(*parameters), rng.normal(size=(12, 6))
    class_indices = np.arange(12) % 3
    # Residuals on both sides of the Huber threshold.
    box_deltas = head.predict_deltas(features, class_indices)[0] + rng.normal(0, 0.07, (12, 4))
    targets = np.column_stack([box_deltas, rng.random(12)])
    assert_gradients_match(
        lambda: compute_box_loss(head, features, class_indices, targets), parameters
    )


def test_adam_minimizes_a_badly_scaled_quadratic():
    parameter, minimum = np.zeros(2), np.array([1.0, -2.0])
    optimizer = Adam([parameter], 0.1, 200)
    for _ in range(200):
        optimizer.apply_gradients([np.array([1e-3, 1e3]) * (parameter - minimum)])
    assert parameter == pytest.approx(minimum, abs=1e-3)
