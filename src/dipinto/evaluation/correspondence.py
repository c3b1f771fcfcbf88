"""`Corr`, the word-detector correspondence of Jamieson et al. 2007, section 5.1."""

import math

import numpy as np

from dipinto.core.arrays import Floats, Mask

MENTION_RATE_IF_PRESENT = 0.95  # section 6.1
MENTION_RATE_IF_ABSENT = 0.05
MAX_EM_ITERATIONS = 500
EM_TOLERANCE = 1e-4  # EM stops when no expected image count changes by this much


def compute_corr(
    is_mentioned: Mask, is_detected: Mask, false_positive_rate: float = 0.01
) -> Floats:
    """Return the log likelihood ratio (...,) of a common source to independence (equation 4).

    Args:
        is_mentioned: (..., images). The leading axes broadcast.
        is_detected: (..., images).
        false_positive_rate: The assumed probability of a detection when the object is absent.
    """
    cells = [
        np.sum((is_mentioned == mentioned) & (is_detected == detected), axis=-1)
        for mentioned in (1, 0)
        for detected in (1, 0)
    ]
    counts = np.stack(cells, axis=-1)
    rows = counts.reshape(-1, 4).tolist()
    values = [compute_corr_from_counts(a, b, c, d, false_positive_rate) for a, b, c, d in rows]
    return np.array(values).reshape(counts.shape[:-1])


def compute_corr_from_counts(
    both: int, mention_only: int, detection_only: int, neither: int, false_positive_rate: float
) -> float:
    """`compute_corr` from the four image counts of the mention-detection contingency table.

    It depends only on `math`, so that a learner can compile it with Numba.
    """

    def compute_cells(mention: float, detection: float) -> tuple[float, float, float, float]:
        """Return the table's probabilities for two independent events with these probabilities."""
        return (
            mention * detection,
            mention * (1 - detection),
            (1 - mention) * detection,
            (1 - mention) * (1 - detection),
        )

    total = both + mention_only + detection_only + neither
    if not (0 < both + mention_only < total and 0 < both + detection_only < total):
        return 0.0  # a constant variable carries no evidence
    mention_rate, detection_rate = (both + mention_only) / total, (both + detection_only) / total
    # Cap each noise rate at the observed rate. With the paper's fixed rates, a perfect detector
    # of a rare class would score below zero.
    label_noise_rate = min(MENTION_RATE_IF_ABSENT, mention_rate)
    detection_noise_rate = min(false_positive_rate, detection_rate)
    counts = (both, mention_only, detection_only, neither)
    independent = compute_cells(mention_rate, detection_rate)
    if_absent = compute_cells(label_noise_rate, detection_noise_rate)
    prior, recall = mention_rate, 0.5  # P(present), P(detection | present)
    for _ in range(MAX_EM_ITERATIONS):
        if_present = compute_cells(MENTION_RATE_IF_PRESENT, recall)
        present_count = detected_count = 0.0
        for cell in range(4):
            joint = prior * if_present[cell]
            expected = counts[cell] * joint / max(joint + (1 - prior) * if_absent[cell], 1e-300)
            present_count += expected
            detected_count += expected if cell % 2 == 0 else 0.0
        change = max(
            abs(present_count - prior * total), abs(detected_count - prior * recall * total)
        )
        prior = present_count / total
        # A recall below the noise rate would reward a detector that anticorrelates with the word.
        recall = max(detected_count / max(present_count, 1e-300), detection_noise_rate)
        if change < EM_TOLERANCE:
            break
    if_present, log_ratio = compute_cells(MENTION_RATE_IF_PRESENT, recall), 0.0
    for cell in range(4):
        if counts[cell]:
            mixture = prior * if_present[cell] + (1 - prior) * if_absent[cell]
            log_ratio += counts[cell] * math.log(mixture / independent[cell])
    return log_ratio
