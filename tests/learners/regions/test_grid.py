"""Geometry on a patch grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dipinto.core import boxes
from dipinto.learners.regions import grid

SHAPE = (20, 30)
ORIGINS, SIDES = st.floats(0, 0.6), st.floats(0.02, 0.4)
BOXES = st.builds(lambda x, y, w, h: np.array([x, y, x + w, y + h]), ORIGINS, ORIGINS, SIDES, SIDES)


@given(BOXES)
def test_mean_coverage_equals_box_area(xyxy):
    coverage = grid.compute_coverage(xyxy[None], SHAPE)
    assert coverage.mean() == pytest.approx(boxes.compute_area(xyxy), abs=1e-5)


@given(BOXES)
def test_crop_contains_its_box_and_lies_inside_the_image(xyxy):
    crop = grid.compute_square_crop(xyxy, 2, SHAPE)
    inside = grid.map_points_to_crop(xyxy, crop)
    assert min(inside.min(), crop.min()) >= -1e-9 and max(inside.max(), crop.max()) <= 1 + 1e-9
    assert grid.map_boxes_from_crop(inside, crop) == pytest.approx(xyxy)


def test_find_component_returns_the_component_at_the_patch():
    xyxy = np.array([[0.1, 0.1, 0.3, 0.5], [0.6, 0.5, 0.9, 0.9]])
    mask = grid.compute_coverage(xyxy, SHAPE).max(0) > 0.5
    assert grid.find_component(mask, 3 * 30 + 4, SHAPE)[0] == pytest.approx(xyxy[0])
