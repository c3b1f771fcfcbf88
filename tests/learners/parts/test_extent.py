import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dipinto.core.boxes import compute_iou
from dipinto.learners.parts.config import DEFAULT_CONFIG
from dipinto.learners.parts.extent import MIN_SIDE_CELLS, find_max_sum_box, fit_extent
from dipinto.learners.parts.further_positives import estimate_flips


@pytest.mark.parametrize("box", [[72, 72, 120, 120], [28, 48, 164, 144]])
def test_boxes_are_resized_to_the_shared_pattern(pyramids, pattern_box, make_examples, box):
    examples = estimate_flips(pyramids, make_examples(range(1, 7), box), DEFAULT_CONFIG)
    fitted = fit_extent(pyramids, examples, np.array([0]), DEFAULT_CONFIG)
    assert compute_iou(np.array([box]), pattern_box[None]).item() < 0.5
    assert (compute_iou(fitted.xyxy, pattern_box[None]) > 0.65).all()


@pytest.mark.parametrize(("box", "negative_index"), [([8, 8, 56, 56], 0), ([72, 72, 120, 120], 2)])
def test_boxes_on_clutter_or_on_a_negative_pattern_are_unchanged(
    pyramids, make_examples, box, negative_index
):
    examples = make_examples([2, 4, 6], box)
    fitted = fit_extent(pyramids, examples, np.array([negative_index]), DEFAULT_CONFIG)
    np.testing.assert_array_equal(fitted.xyxy, examples.xyxy)


@given(st.integers(0, 2**32 - 1))
def test_the_max_sum_box_matches_brute_force(seed):
    values = np.random.default_rng(seed).normal(size=(5, 6))
    x0, y0, x1, y1 = find_max_sum_box(values)
    expected = max(
        values[top:bottom, left:right].sum()
        for top, bottom, left, right in np.ndindex(6, 6, 7, 7)
        if min(bottom - top, right - left) >= MIN_SIDE_CELLS
    )
    assert values[y0:y1, x0:x1].sum() == pytest.approx(expected)
