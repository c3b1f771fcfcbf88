"""The HOG cells, against a direct implementation of Felzenszwalb's definition."""

import cv2
import numpy as np
import pytest

from dipinto.core.images import open_image
from dipinto.features.hog import (
    CELL_PADDING,
    CELL_SIZE,
    CHANNELS,
    QUANTIZATION_STEP,
    build_image_pyramid,
    build_pyramid,
    flip_cells,
)


def make_texture(height, width, seed=0):
    noise = np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)
    return cv2.GaussianBlur(noise, None, 1.2)


def read_level(pyramid, index):
    start, row_count, column_count = pyramid.levels[index]
    cells = pyramid.cells[start : start + row_count * column_count].reshape(
        row_count, column_count, CHANNELS
    )
    return cells[CELL_PADDING:-CELL_PADDING, CELL_PADDING:-CELL_PADDING] * QUANTIZATION_STEP


def compute_hog(image):
    return read_level(build_pyramid(image, 1), 1)


def compute_reference_hog(image, cell_size):
    image = image.astype(float)
    row_count, column_count = ((side + cell_size // 2) // cell_size for side in image.shape[:2])
    signed = np.zeros((row_count, column_count, 18))
    for y in range(1, len(image) - 1):
        for x in range(1, image.shape[1] - 1):
            dx, dy = image[y, x + 1] - image[y, x - 1], image[y + 1, x] - image[y - 1, x]
            channel = np.argmax(dx**2 + dy**2)
            angle = np.arctan2(dy[channel], dx[channel]) * 9 / np.pi
            distances = (
                (y + 0.5) / cell_size - 0.5 - np.arange(row_count),
                (x + 0.5) / cell_size - 0.5 - np.arange(column_count),
                (angle - np.arange(18) + 9) % 18 - 9,
            )
            weights = np.einsum("y,x,o->yxo", *(np.maximum(1 - abs(d), 0) for d in distances))
            signed += np.hypot(dx[channel], dy[channel]) * weights
    orientations = np.dstack([signed, signed[..., :9] + signed[..., 9:]])
    energy = np.pad((orientations[..., 18:] ** 2).sum(2), 1, mode="edge")
    cells = np.zeros((row_count, column_count, CHANNELS))
    for y, x, dy, dx in np.ndindex(row_count, column_count, 2, 2):
        block = energy[y + dy : y + dy + 2, x + dx : x + dx + 2].sum()
        clipped = np.minimum(orientations[y, x] / np.sqrt(block + 1e-4), 0.2)
        cells[y, x, :27] += clipped / 2
        cells[y, x, 27 + 2 * dy + dx] = clipped[:18].sum() / np.sqrt(18)
    return cells


@pytest.mark.parametrize("size", [(32, 48), (37, 43)])
@pytest.mark.parametrize(("index", "cell_size"), [(0, CELL_SIZE // 2), (1, CELL_SIZE)])
def test_cells_match_the_reference_implementation(size, index, cell_size):
    image = make_texture(*size)
    cells = read_level(build_pyramid(image, 1), index)
    np.testing.assert_allclose(cells, compute_reference_hog(image, cell_size), atol=0.015)


def test_uniform_image_has_zero_cells():
    assert not build_pyramid(np.full((64, 64, 3), 90, np.uint8), 2).cells.any()


def test_flipped_image_has_flipped_cells():
    image = make_texture(48, 64)
    np.testing.assert_allclose(
        compute_hog(image[:, ::-1].copy()),
        flip_cells(compute_hog(image)),
        atol=1.1 * QUANTIZATION_STEP,
    )


def test_cells_are_invariant_to_contrast():
    image = make_texture(48, 48) // 2
    np.testing.assert_allclose(
        compute_hog(2 * image), compute_hog(image), atol=1.1 * QUANTIZATION_STEP
    )


def test_inversion_swaps_only_the_signed_orientations():
    cells, inverted = compute_hog(make_texture(48, 48)), compute_hog(255 - make_texture(48, 48))
    np.testing.assert_allclose(inverted[..., 18:], cells[..., 18:], atol=1.1 * QUANTIZATION_STEP)
    np.testing.assert_allclose(inverted[..., :9], cells[..., 9:18], atol=1.1 * QUANTIZATION_STEP)


def test_levels_span_the_image_and_halve_per_octave():
    pyramid = build_image_pyramid(open_image(make_texture(300, 400), "a"), 30_000, 3)
    assert pyramid.steps[3] == pytest.approx(2 * CELL_SIZE)
    np.testing.assert_allclose(pyramid.steps[3:], 2 * pyramid.steps[:-3])
    for index, row_count, column_count in pyramid.list_level_shapes():
        box = pyramid.compute_boxes(np.array([[index, 0, 0]]), (row_count, column_count))[0]
        np.testing.assert_allclose(box, [0, 0, 400, 300], atol=0.6 * pyramid.steps[index])


def test_omitting_the_fine_octave_preserves_other_levels():
    complete, coarse = (build_pyramid(make_texture(90, 70), 2, fine=fine) for fine in (True, False))
    assert coarse.list_level_shapes() == complete.list_level_shapes() != []
    for index, _, _ in complete.list_level_shapes():
        np.testing.assert_array_equal(read_level(coarse, index), read_level(complete, index))


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (15, 15)])
def test_tiny_image_has_no_levels(size):
    assert (
        build_image_pyramid(open_image(make_texture(*size), "a"), 250_000, 4).list_level_shapes()
        == []
    )
