import subprocess
import sys
from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dipinto.evaluation.correspondence import compute_corr, compute_corr_from_counts


def expand_counts(*counts):
    return np.repeat([True, True, False, False], counts), np.repeat([True, False] * 2, counts)


def test_table_generated_by_the_model_matches_closed_form():
    # With P(s) = 0.2 and P(q | s) = 0.5, the paper's fixed rates give the four cells
    #   both     0.2 * 0.95 * 0.5 + 0.8 * 0.05 * 0.01 = 0.0954
    #   mention  0.2 * 0.95 * 0.5 + 0.8 * 0.05 * 0.99 = 0.1346
    #   detected 0.2 * 0.05 * 0.5 + 0.8 * 0.95 * 0.01 = 0.0126
    #   neither  0.2 * 0.05 * 0.5 + 0.8 * 0.95 * 0.99 = 0.7574
    # so these are the estimates for such counts. The mention rate is 0.23, the detection's 0.108.
    expected = (
        954 * log(0.0954 / (0.23 * 0.108))
        + 1346 * log(0.1346 / (0.23 * 0.892))
        + 126 * log(0.0126 / (0.77 * 0.108))
        + 7574 * log(0.7574 / (0.77 * 0.892))
    )
    assert compute_corr(*expand_counts(954, 1346, 126, 7574)) == pytest.approx(expected, abs=1e-3)


def test_perfect_detector_matches_closed_form():
    # P(q | s) is 1, and P(s) = s maximises log(0.0005 + 0.9495 s) + log(0.9405 (1 - s)).
    s = (0.9495 - 0.0005) / (2 * 0.9495)
    expected = 10 * log((0.0005 + 0.9495 * s) / 0.25) + 10 * log(0.9405 * (1 - s) / 0.25)
    assert compute_corr(*expand_counts(10, 0, 0, 10)) == pytest.approx(expected, abs=1e-3)


@given(st.tuples(*[st.integers(8, 60)] * 4), st.sampled_from([0.01, 0.05]))
def test_em_matches_grid_search(counts, false_positive_rate):
    mentioned, detected = expand_counts(*counts)
    s, q = np.meshgrid(np.linspace(0, 1, 300), np.linspace(false_positive_rate, 1, 300))
    likelihood = 0
    for count, mention, detection in zip(counts, (1, 1, 0, 0), (1, 0, 1, 0), strict=True):
        present = s * (0.95 if mention else 0.05) * (q if detection else 1 - q)
        absent = (
            (1 - s)
            * (0.05 if mention else 0.95)
            * (false_positive_rate if detection else 1 - false_positive_rate)
        )
        independent = np.mean(mentioned == mention) * np.mean(detected == detection)
        likelihood += count * np.log(np.maximum(present + absent, 1e-300) / independent)
    assert compute_corr(mentioned, detected, false_positive_rate) == pytest.approx(
        likelihood.max(), abs=0.02
    )


def test_rare_class_in_large_collection_scores_high():
    assert compute_corr(*expand_counts(40, 10, 2, 100_000)) > 200


@pytest.mark.parametrize(
    "counts",
    [(0, 0, 0, 0), (0, 0, 5, 5), (5, 5, 0, 0), (0, 9, 0, 9), (6, 24, 14, 56), (0, 700, 3, 297)],
)
def test_uncorrelated_counts_have_no_positive_score(counts):
    assert compute_corr(*expand_counts(*counts)) <= 1e-6


def test_leading_axes_broadcast():
    mentioned, detected = expand_counts(8, 2, 1, 30)
    values = compute_corr(mentioned, np.stack([[detected, mentioned], [~mentioned, detected]]))
    assert values.shape == (2, 2)
    assert values[0, 0] == values[1, 1] == compute_corr_from_counts(8, 2, 1, 30, 0.01)
    assert values[1, 0] < 0 < values[0, 0] < values[0, 1]


def test_import_does_not_load_numba():
    code = "import sys, dipinto.evaluation.correspondence; print(*sys.modules)"
    assert "numba" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
