import cv2
import numpy as np
import pytest

from dipinto.core.images import open_image
from dipinto.features.keypoints import SPARSE_KEYPOINTS, extract_keypoints
from dipinto.store.cache import Cache


def make_blob_pixels(height, width, blob_size):
    coarse = np.random.default_rng(0).integers(0, 256, (height // blob_size, width // blob_size, 3))
    return cv2.resize(coarse.astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (200, 300)])
def test_uniform_or_tiny_image_has_no_keypoints(shape, tmp_path):
    image = open_image(np.full((*shape, 3), 90, np.uint8), "blank")
    for _ in range(2):  # the second time from the cache
        keypoints = extract_keypoints(image, Cache(tmp_path))
        assert len(keypoints) == 0
        assert keypoints.compute_root_sift().shape == (0, 128)


def test_large_image_has_bounded_keypoints_in_original_pixels():
    keypoints = extract_keypoints(open_image(make_blob_pixels(1500, 2000, 8), "busy"), Cache())
    assert len(keypoints) == SPARSE_KEYPOINTS.max_keypoints
    assert keypoints.xy.max(0) == pytest.approx([2000, 1500], abs=30)


def test_rotation_by_90_degrees_rotates_the_keypoints():
    pixels = make_blob_pixels(200, 240, 12)
    upright = extract_keypoints(open_image(pixels, "upright"), Cache())
    rotated = extract_keypoints(open_image(np.rot90(pixels, -1).copy(), "clockwise"), Cache())
    x, y, sigma, angle = upright.frames.T
    matched_frames = rotated.frames[
        (upright.compute_root_sift() @ rotated.compute_root_sift().T).argmax(1)
    ]
    errors = np.abs(
        matched_frames - np.column_stack([200 - y, x, sigma, (angle + np.pi / 2) % (2 * np.pi)])
    )
    assert (np.median(errors, 0) < [0.2, 0.2, 0.05, 0.02]).all()


def test_inverted_image_has_the_same_keypoints():
    pixels = make_blob_pixels(200, 240, 12)
    first, second = (
        extract_keypoints(open_image(view, "v"), Cache()) for view in (pixels, 255 - pixels)
    )
    similarities = first.compute_root_sift() @ second.compute_root_sift().T
    angle_errors = first.frames[:, 3] - second.frames[similarities.argmax(1), 3]
    assert np.mean((similarities.max(1) > 0.98) & (np.cos(angle_errors) > 0.99)) > 0.9


def test_keypoint_color_is_the_neighborhood_mean():
    pixels = make_blob_pixels(200, 240, 12)
    pixels[..., 2] = 7
    assert (extract_keypoints(open_image(pixels, "yellow"), Cache()).colors[:, 2] == 7).all()
