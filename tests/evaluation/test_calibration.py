import numpy as np
import pytest
from scipy.special import expit

from dipinto.evaluation.calibration import fit_calibration


def test_calibration_is_robust_to_false_positive_labels():
    rng = np.random.default_rng(0)
    scores = rng.normal(-2, 3, 4000)
    is_present = rng.random(4000) < expit(2 * scores - 2)
    slope, offset = fit_calibration(scores, is_present | (rng.random(4000) < 0.2))
    assert -offset / slope == pytest.approx(1, abs=0.3)
    assert expit(slope * -4 + offset) < 0.01
