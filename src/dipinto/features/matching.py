"""SIFT matching between two images, with geometric verification by an affine transform."""

import cv2
import numpy as np

from dipinto.core.arrays import Floats, Ints
from dipinto.features.keypoints import Keypoints

MAX_DISTANCE_RATIO = 0.85  # Lowe's ratio test
MIN_MATCH_COUNT = 4
MAX_LOG_SCALE_ERROR = 0.5
MIN_ORIENTATION_COSINE = 0.85


def estimate_affine(source: Keypoints, target: Keypoints, max_error: float) -> tuple[Floats, int]:
    """Return the transform (2, 3) from source to target pixels, and its inlier count.

    An inlier agrees in position, within `max_error` target pixels, and in scale and orientation.
    Without a valid transform, the result is the identity and 0.
    """
    source_indices, target_indices = _match_descriptors(
        source.compute_root_sift(), target.compute_root_sift()
    )
    if len(source_indices) < MIN_MATCH_COUNT:
        return np.eye(2, 3), 0
    affine, ransac_mask = cv2.estimateAffine2D(
        source.xy[source_indices], target.xy[target_indices], None, cv2.RANSAC, max_error
    )
    if affine is None or (determinant := np.linalg.det(affine[:, :2])) <= 0:
        return np.eye(2, 3), 0
    rotation = np.arctan2(affine[1, 0] - affine[0, 1], affine[0, 0] + affine[1, 1])
    source_frames, target_frames = source.frames[source_indices], target.frames[target_indices]
    scale_errors = np.log(target_frames[:, 2] / source_frames[:, 2] / np.sqrt(determinant))
    orientation_errors = target_frames[:, 3] - source_frames[:, 3] - rotation
    is_inlier = (ransac_mask.ravel() > 0) & (np.abs(scale_errors) < MAX_LOG_SCALE_ERROR)
    is_inlier &= np.cos(orientation_errors) > MIN_ORIENTATION_COSINE
    return np.asarray(affine, float), int(is_inlier.sum())


def _match_descriptors(source: Floats, target: Floats) -> tuple[Ints, Ints]:
    """Return the indices of the mutual nearest unit descriptors that pass the ratio test."""
    if not len(source) or not len(target):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    similarities = source @ target.T
    source_indices, target_indices = np.arange(len(source)), similarities.argmax(1)
    best = similarities[source_indices, target_indices]
    is_mutual = best == similarities.max(0)[target_indices]
    similarities[source_indices, target_indices] = 0
    is_match = is_mutual & (1 - best < MAX_DISTANCE_RATIO**2 * (1 - similarities.max(1)))
    return source_indices[is_match], target_indices[is_match]
