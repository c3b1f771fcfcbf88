"""Calibration of raw scores against noisy image labels."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from dipinto.core.arrays import Floats, Mask
from dipinto.evaluation.correspondence import MENTION_RATE_IF_PRESENT


def fit_calibration(
    scores: Floats, is_positive: Mask, weights: Floats | float = 1.0
) -> tuple[float, float]:
    """Fit sigmoid(slope * score + offset), the probability that the object is present.

    This is Platt scaling with label noise: a fitted fraction of the images without the object
    have a positive label.

    Args:
        scores: (bags,) raw scores, -inf where nothing was detected.
        is_positive: (bags,) labels.
        weights: (bags,) sample weights, from `compute_bag_weights`.

    Returns:
        The slope and the offset.
    """
    is_finite = np.isfinite(scores)
    if is_finite.sum() < 2:
        return 1.0, -float(scores[is_finite].sum())
    mean, std = float(scores[is_finite].mean()), max(float(scores[is_finite].std()), 1e-6)
    z_scores = np.where(is_finite, (scores - mean) / std, -50.0)

    def compute_loss(parameters: Floats) -> float:
        slope, offset, label_noise_rate = parameters
        probability = label_noise_rate + (MENTION_RATE_IF_PRESENT - label_noise_rate) * expit(
            slope * z_scores + offset
        )
        log_likelihood = (
            weights * np.log(np.where(is_positive, probability, 1 - probability))
        ).sum()
        # Weak priors keep the slope finite for a perfect ranking and nonzero for a poor one.
        return float(-log_likelihood + 0.03 * slope**2 + 0.003 * offset**2 + 2 * label_noise_rate)

    initial_offset = (
        -2 * float(np.median(z_scores[is_positive & is_finite])) + 2
        if (is_positive & is_finite).any()
        else 0.0
    )
    bounds = [(0.2, 20.0), (-60.0, 60.0), (1e-3 / np.max(weights), 0.6)]
    slope, offset, _ = minimize(
        compute_loss, np.array([2.0, initial_offset, 0.05]), bounds=bounds
    ).x
    return float(slope / std), float(offset - slope * mean / std)
