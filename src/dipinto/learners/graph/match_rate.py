"""A cheap test of whether a target is a rigid pattern whose keypoints match across images."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from dipinto.core.boxes import expand_boxes
from dipinto.features.keypoints import Keypoints, extract_keypoints
from dipinto.features.matching import estimate_affine
from dipinto.learners.protocol import BoxAnnotation, TrainingSet
from dipinto.utils.parallel import map_threaded

CROP_MARGIN = 0.4  # as a fraction of the box's sides
CROP_SIZE = 160  # pixels, which keypoint extraction doubles
REPROJECTION_THRESHOLD = 0.04 * CROP_SIZE
MIN_INLIERS = 6


def compute_match_rate(
    training_set: TrainingSet, box_groups: Sequence[Sequence[BoxAnnotation]]
) -> list[float]:
    """Return, per group, the fraction of boxes with an affine match to another of its boxes."""

    def extract_box_keypoints(box: BoxAnnotation) -> Keypoints:
        image = training_set.images[box.image_index]
        normalized_xyxy = np.array(box.xyxy) / image.box_scale
        crop = image.crop_view(expand_boxes(normalized_xyxy, CROP_MARGIN).clip(0, 1))
        return extract_keypoints(crop.resize_view(CROP_SIZE**2), training_set.cache)

    def match_group(boxes: Sequence[BoxAnnotation]) -> float:
        keypoints, matched = [extract_box_keypoints(box) for box in boxes], set()
        fold_indices = [training_set.fold_indices[box.image_index] for box in boxes]
        for a, b in combinations(range(len(boxes)), 2):
            # Near-duplicates match whatever they show, and they always share a fold.
            if fold_indices[a] == fold_indices[b]:
                continue
            _, inlier_count = estimate_affine(keypoints[a], keypoints[b], REPROJECTION_THRESHOLD)
            if inlier_count >= MIN_INLIERS:
                matched |= {a, b}
        return len(matched) / max(len(boxes), 1)

    return list(map_threaded(match_group, box_groups, "Matching points"))
