"""A linear SVM by dual coordinate descent (Hsieh et al. 2008), with lower bounds on its weights."""

import numpy as np
from numba import njit

from dipinto.core.arrays import Floats

BIAS_FEATURE = 3.0  # a larger constant feature regularizes the bias less
MAX_EPOCHS = 60
TOLERANCE = 0.02  # on the largest change of a sample's margin


def solve_svm(
    positives: Floats, negatives: Floats, cost: float, prior: Floats, lower_bounds: Floats
) -> tuple[Floats, float]:
    """Minimize |w - prior|^2 / 2 + cost * hinge loss, subject to w >= lower_bounds.

    `positives` and `negatives` are (n, d); `prior` and `lower_bounds` are (d,). Returns the
    weights (d,) and the bias.
    """
    samples = np.concatenate([positives, negatives], dtype=np.float32)
    mean = samples.mean(0)  # HOG is non-negative, and the descent is slow unless it is centered
    samples -= mean
    labels = np.repeat([1.0, -1.0], [len(positives), len(negatives)])
    weights, bias = _run_coordinate_descent(
        samples, labels, cost, prior.astype(np.float32), lower_bounds.astype(np.float32)
    )
    return weights, bias - float(weights @ mean)


@njit(cache=True, nogil=True, fastmath=True)
def _run_coordinate_descent(
    samples: Floats, labels: Floats, cost: float, unclamped: Floats, lower_bounds: Floats
) -> tuple[Floats, float]:
    count, size = samples.shape
    alpha, bias = np.zeros(count), 0.0
    curvature = np.array(
        [(sample * sample).sum() + BIAS_FEATURE * BIAS_FEATURE for sample in samples]
    )
    gradient = np.zeros(count)
    np.random.seed(0)  # Numba's generator is thread-local
    for epoch in range(MAX_EPOCHS):
        # Shrinking: most negatives are far from the margin, and only a full pass visits those.
        is_full_pass, max_change = epoch % 4 == 0, 0.0
        for i in np.random.permutation(count):
            if not is_full_pass and alpha[i] == 0 and gradient[i] > 0.1:
                continue
            sample, score = samples[i], np.float32(0)
            for k in range(size):
                score += max(unclamped[k], lower_bounds[k]) * sample[k]
            gradient[i] = labels[i] * (score + bias) - 1
            step = min(max(alpha[i] - gradient[i] / curvature[i], 0), cost) - alpha[i]
            if step:
                alpha[i] += step
                bias += step * labels[i] * BIAS_FEATURE * BIAS_FEATURE
                signed_step = np.float32(step * labels[i])
                for k in range(size):
                    unclamped[k] += signed_step * sample[k]
                max_change = max(max_change, abs(step) * curvature[i])
        if is_full_pass and max_change < TOLERANCE:
            break
    return np.maximum(unclamped, lower_bounds), bias
