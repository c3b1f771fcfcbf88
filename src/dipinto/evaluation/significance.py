"""Significance of a ranking against image labels."""

import numpy as np
from scipy.stats import hypergeom, mannwhitneyu

from dipinto.core.arrays import Floats, Mask


def compute_p_value(scores: Floats, is_positive: Mask) -> float:
    """Test whether `scores` (n,) rank the positives of `is_positive` (n,) higher than at random.

    Returns the smaller p-value of two tests, Bonferroni-corrected. Fisher's exact test at the best
    cutoff detects an object that is visible in only some positives. The rank-sum test detects
    positives that all rank high with no sharp cutoff, as when a similar object scores among them.
    """
    ranked_labels = is_positive[np.lexsort((is_positive, -scores))]
    positive_ranks = np.flatnonzero(ranked_labels) + 1
    if not 0 < len(positive_ranks) < len(ranked_labels):
        return 1.0
    hit_counts = np.arange(1, len(positive_ranks) + 1)[:: 1 + len(positive_ranks) // 200]
    fisher_p_values = hypergeom.sf(
        hit_counts - 1, len(ranked_labels), len(positive_ranks), positive_ranks[hit_counts - 1]
    )
    rank_sum_p_value = mannwhitneyu(
        positive_ranks, np.flatnonzero(~ranked_labels) + 1, alternative="less"
    ).pvalue
    return min(
        1.0, 2 * min(float(np.min(fisher_p_values)) * len(hit_counts), float(rank_sum_p_value))
    )
