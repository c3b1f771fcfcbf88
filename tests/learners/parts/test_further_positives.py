import numpy as np
import pytest

from dipinto.learners.parts.further_positives import accept_detections


@pytest.mark.parametrize(
    ("bag_indices", "labels", "max_errors", "expected"),
    [
        ([0, 1, 2, 3, 4, 5], [1, 1, 0, 1, 0, 1], 2, [0, 1, 3]),
        ([0, 0, 1, 1, 2, 3], [1, 1, 1, 1, 1, 1], 2, [0, 2]),
        ([0, 1, 2, 3, 4, 5], [1, 1, 0, 1, 0, 1], 3, [0, 1, 3, 5]),
        ([0, 1, 2, 3, 4, 5], [0, 0, 1, 1, 1, 1], 2, []),
    ],
)
def test_detections_are_accepted_up_to_max_errors(bag_indices, labels, max_errors, expected):
    scores, is_positive = -np.arange(6.0), np.array(labels, bool)
    assert (
        accept_detections(scores, np.array(bag_indices), is_positive, max_errors).tolist()
        == expected
    )
