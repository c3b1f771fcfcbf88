import numpy as np

from dipinto.evaluation.significance import compute_p_value


def test_false_positive_rate_is_controlled_and_informative_scores_are_significant():
    rng, is_positive = np.random.default_rng(0), np.arange(120) < 20
    p_values = np.array([compute_p_value(rng.random(120), is_positive) for _ in range(200)])
    assert np.mean(p_values < 0.05) < 0.05
    assert compute_p_value(np.zeros(120), is_positive) == 1
    assert compute_p_value(is_positive + rng.random(120), is_positive) < 1e-15


def test_high_ranking_positives_are_significant_without_a_sharp_cutoff():
    ranking = np.array(
        [symbol == "X" for symbol in "XXXXXXX.X..XX.XX.X....X..X....X..X" + "." * 22]
    )
    assert compute_p_value(-np.arange(len(ranking), dtype=float), ranking) < 1e-5
