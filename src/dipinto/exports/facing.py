"""Estimation, from gradients alone, of the crops to mirror so that all face one direction."""

import numpy as np

from dipinto.core.arrays import Floats, Mask
from dipinto.core.images import LazyImage, Region

PATCH_SIZE = 64  # pixels along each side of the square to which a box is resized
GRID_SIZE = 6  # histogram cells along each side
ORIENTATION_COUNT = 12  # over 360 degrees
EM_ITERATIONS = 30


def compute_asymmetry(image: LazyImage, xyxy: Region) -> Floats:
    """Return the unit difference (d,) between the gradient histograms of a box and of its mirror.

    Mirroring the box's content negates the result.
    """
    gray = image.load_region(xyxy, PATCH_SIZE, PATCH_SIZE).mean(2, dtype=np.float32)
    difference = _compute_histograms(gray) - _compute_histograms(gray[:, ::-1])
    return np.asarray(difference / max(float(np.linalg.norm(difference)), 1e-6))


def estimate_flips(asymmetries: Floats) -> Mask:
    """Return which crops (n,) to mirror, given `asymmetries` (n, d). The majority is unchanged.

    A crop's similarity to all the others is modeled by two Gaussians with opposite means, fitted
    by EM from the first principal axis. If nearly all crops face one direction, the prior
    therefore requires strong evidence to mirror one.
    """
    axis = np.linalg.eigh(asymmetries.T @ asymmetries)[1][:, -1]
    signs = np.sign(asymmetries @ axis).astype(np.float64)  # expected values, in [-1, 1]
    for _ in range(EM_ITERATIONS):
        self_similarities = signs * (asymmetries**2).sum(1)
        similarities = (asymmetries @ (signs @ asymmetries) - self_similarities) / len(signs)
        mean = max(float((signs * similarities).mean()), 0.0)
        variance = max(float((similarities**2).mean()) - mean**2, 1e-9)
        signs = np.tanh(mean * similarities / variance + np.arctanh(signs.sum() / (len(signs) + 1)))
    return np.asarray(signs * (np.sign(np.sign(signs).sum()) or signs[0]) < 0)


def _compute_histograms(gray: Floats) -> Floats:
    """Return the flattened gradient histograms, with soft binning in position and orientation."""
    dy, dx = np.gradient(gray)
    orientations = np.arange(ORIENTATION_COUNT, dtype=np.float32) * 2 * np.pi / ORIENTATION_COUNT
    cosines = np.maximum(np.cos(np.arctan2(dy, dx)[..., None] - orientations), 0)
    votes = np.hypot(dy, dx)[..., None] * np.square(np.square(cosines))
    centers = (np.arange(GRID_SIZE) + 0.5) * PATCH_SIZE / GRID_SIZE
    distances = np.abs(np.arange(PATCH_SIZE) + 0.5 - centers[:, None])
    weights = np.maximum(1 - distances * GRID_SIZE / PATCH_SIZE, 0)
    cells = np.sqrt(weights @ np.tensordot(weights, votes, 1))
    # The mean over cells reflects the camera's tilt, not the direction that the object faces.
    return np.asarray((cells - cells.mean((0, 1))).ravel(), np.float32)
