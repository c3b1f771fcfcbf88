from dataclasses import dataclass

import numpy as np
import pytest

from dipinto.core.array_table import ArrayTable


@dataclass(frozen=True)
class ScoredBoxes(ArrayTable):
    xyxy: np.ndarray
    scores: np.ndarray


TABLE = ScoredBoxes(np.arange(12, dtype=np.float32).reshape(3, 4), np.array([7, 8, 9]))


@pytest.mark.parametrize(
    ("rows", "expected_indices"),
    [
        (np.array([2, 0, 2]), [2, 0, 2]),
        (np.array([False, True, True]), [1, 2]),
        (slice(2), [0, 1]),
        (np.zeros(3, bool), []),
    ],
)
def test_indexing_selects_the_same_rows_of_every_column(rows, expected_indices):
    selected = TABLE[rows]
    assert type(selected) is ScoredBoxes
    assert len(selected) == len(expected_indices)
    np.testing.assert_array_equal(selected.xyxy, TABLE.xyxy[expected_indices], strict=True)
    np.testing.assert_array_equal(selected.scores, TABLE.scores[expected_indices], strict=True)


def test_concatenation_inverts_slicing_and_preserves_dtypes():
    joined = ScoredBoxes.concatenate_rows(TABLE[a:b] for a, b in [(0, 1), (1, 1), (1, 3)])
    np.testing.assert_array_equal(joined.xyxy, TABLE.xyxy, strict=True)
    np.testing.assert_array_equal(joined.scores, TABLE.scores, strict=True)
