import numpy as np
import pytest
from scipy.optimize import minimize

from dipinto.learners.parts.svm import BIAS_FEATURE, solve_svm


@pytest.mark.parametrize("lower_bound", [-1e9, 0.1])
def test_the_svm_reaches_the_optimum_of_a_general_solver(lower_bound):
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal([1, -1, 0.5], 1, (15, 3)), rng.normal(0, 1, (25, 3))]
    x, y, prior = x - x.mean(0), np.repeat([1, -1], [15, 25]), np.array([0, 0, 0.3])

    def compute_objective(parameters):
        weights, bias = parameters[:3], parameters[3]
        hinge_loss = np.maximum(1 - y * (x @ weights + bias), 0).sum()
        return (((weights - prior) ** 2).sum() + (bias / BIAS_FEATURE) ** 2) / 2 + 0.1 * hinge_loss

    bounds = [(lower_bound, None)] * 3 + [(None, None)]
    expected = minimize(compute_objective, np.ones(4), method="SLSQP", bounds=bounds)
    weights, bias = solve_svm(x[:15], x[15:], 0.1, prior, np.full(3, lower_bound))
    assert (weights >= lower_bound).all()
    assert compute_objective(np.r_[weights, bias]) == pytest.approx(expected.fun, rel=0.01)
