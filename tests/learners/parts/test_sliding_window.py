import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dipinto.features.hog import CELL_PADDING, CHANNELS, flip_cells
from dipinto.learners.parts.sliding_window import (
    compute_integral,
    compute_responses,
    compute_window_sums,
    extract_windows,
    find_nearest_positions,
    list_positions,
)


@pytest.mark.parametrize("shape", [(1, 1), (3, 4), (7, 5), (14, 16), (15, 2)])
def test_responses_cover_every_window_that_fits(pyramid, extract_reference_window, shape):
    filters = np.random.default_rng(0).normal(size=(3, *shape, CHANNELS))
    positions = [
        [level, y, x]
        for level, rows, columns in pyramid.list_level_shapes()
        for y in range(-CELL_PADDING, rows + CELL_PADDING - shape[0] + 1)
        for x in range(-CELL_PADDING, columns + CELL_PADDING - shape[1] + 1)
    ]
    assert list_positions(pyramid, shape).tolist() == positions
    expected = [
        (extract_reference_window(pyramid, position, shape) * filters).sum((1, 2, 3))
        for position in positions
    ]
    responses = compute_responses(pyramid, filters)
    np.testing.assert_allclose(responses, np.reshape(expected, (-1, 3)), atol=1e-4)


@given(
    position=st.tuples(st.integers(0, 5), st.integers(-8, 16), st.integers(-8, 16)),
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9)),
)
def test_windows_are_zero_outside_the_image(pyramid, extract_reference_window, position, shape):
    expected = extract_reference_window(pyramid, position, shape)
    cells = extract_windows(pyramid, np.array([position] * 2), shape, np.array([False, True]))
    np.testing.assert_allclose(cells, [expected, flip_cells(expected)], atol=1e-6)


def test_window_sums_match_brute_force(pyramid, extract_reference_window):
    grids = [
        extract_reference_window(pyramid, (level, 0, 0), (rows, columns))[..., 0]
        for level, rows, columns in pyramid.list_level_shapes()
    ]
    positions = list_positions(pyramid, (3, 4))
    expected = [extract_reference_window(pyramid, p, (3, 4))[..., 0].sum() for p in positions]
    sums = compute_window_sums(pyramid, compute_integral(pyramid, grids), positions, (3, 4))
    np.testing.assert_allclose(sums, expected, atol=1e-4)


def test_the_nearest_position_inverts_compute_boxes(pyramid):
    positions = list_positions(pyramid, (5, 4))
    xyxy = pyramid.compute_boxes(positions, (5, 4))
    np.testing.assert_array_equal(find_nearest_positions(pyramid, xyxy, (5, 4)), positions)
