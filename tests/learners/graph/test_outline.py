"""Outlines, from examples with known transforms."""

import cv2
import numpy as np
import pytest

from dipinto.core.images import open_image
from dipinto.learners.graph.affine import compute_bounding_boxes
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.outline import estimate_outline

IMAGE_SIZE, LOW, HIGH = 128, 40, 88  # the object is a square at the center of each image
OBJECT_REGION = np.s_[LOW:HIGH, LOW:HIGH]


def make_texture(seed):
    shape = (IMAGE_SIZE // 4, IMAGE_SIZE // 4, 3)
    coarse = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
    return cv2.resize(coarse, (IMAGE_SIZE, IMAGE_SIZE), interpolation=cv2.INTER_CUBIC)


def estimate_box(arrays):
    """Return the outline's box for a graph whose four vertices are well inside the object."""
    coordinates = (IMAGE_SIZE / 2 - 12, IMAGE_SIZE / 2 + 12)
    frames = np.array([[x, y, 1, 0] for x in coordinates for y in coordinates])
    identities = np.tile([1 + 0j, 0, 0], (len(arrays), 1))
    images = [open_image(array, "x") for array in arrays]
    outline = estimate_outline(
        frames, identities, np.arange(len(images)), images, [], GraphConfig()
    )
    return compute_bounding_boxes(outline[None])[0]


@pytest.mark.parametrize("copy_count", [1, 12])
def test_outline_covers_only_the_object_when_examples_share_a_scene(copy_count):
    arrays = [make_texture(seed) for seed in [*[1] * copy_count, *range(2, 10)]]
    for array in arrays:
        array[OBJECT_REGION] = make_texture(0)[OBJECT_REGION]
    assert estimate_box(arrays) == pytest.approx([LOW, LOW, HIGH, HIGH], abs=5)


def test_outline_includes_a_border_on_lighter_and_darker_backgrounds():
    arrays = [np.full((IMAGE_SIZE, IMAGE_SIZE, 3), 255 * (k % 2), np.uint8) for k in range(8)]
    interior = np.s_[LOW + 5 : HIGH - 5, LOW + 5 : HIGH - 5]
    for array in arrays:
        array[OBJECT_REGION], array[interior] = 128, make_texture(0)[interior]
    x0, y0, x1, y1 = estimate_box(arrays)
    assert max(x0, y0) <= LOW < HIGH <= min(x1, y1)
