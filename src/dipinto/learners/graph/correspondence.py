"""Section 5.1: the correspondence `Corr` between one target's labels and a graph's detections.

Departures: the unit of counting is a bag instead of an image, and every detection threshold is
evaluated, where section 5.3 adjusts it by 25% per step. `evaluation.correspondence` has the EM.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numba import njit

from dipinto.core.arrays import Floats, Ints, Mask
from dipinto.evaluation.correspondence import compute_corr_from_counts
from dipinto.learners.bags import NO_BAG, group_certain_bags
from dipinto.learners.graph.appearance_model import Instances
from dipinto.learners.graph.image_representation import InterestPoints
from dipinto.learners.protocol import BoxAnnotation

IGNORED = -1  # the label of a bag that is not counted
compute_corr_compiled = njit(cache=True, nogil=True)(compute_corr_from_counts)


@dataclass(frozen=True)
class PointBags:
    """One target's labeled bags of points: those of its images, and one per rejected box."""

    image_indices: Ints  # the images that contain a bag
    bag_indices: Ints  # (points,), or NO_BAG
    labels: Ints  # (bags + 1,): 1, 0 or IGNORED. NO_BAG indexes the last, which is IGNORED.
    accepted_boxes: Sequence[BoxAnnotation]
    in_accepted_box: Mask  # (points,)

    @classmethod
    def from_labels(
        cls,
        points: InterestPoints,
        image_labels: Floats,
        record_indices: Ints,
        reviewed_boxes: Sequence[BoxAnnotation],
    ) -> Self:
        """Build the bags from one target's `image_labels` (images,), excluding doubtful ones.

        An accepted box makes its image positive, and excludes the image's other points.
        """
        accepted_boxes = [box for box in reviewed_boxes if box.is_positive]
        image_labels = image_labels.copy()
        image_labels[[box.image_index for box in accepted_boxes]] = 1
        image_bags, first_images = group_certain_bags(image_labels, record_indices)
        bag_indices = image_bags.astype(np.int32)[points.image_indices]
        labels = image_labels[first_images].astype(int).tolist()
        in_accepted_box = np.zeros(len(bag_indices), np.bool_)
        for box in accepted_boxes:
            start, end = points.image_offsets[box.image_index : box.image_index + 2]
            bag_indices[start:end] = NO_BAG
        for box in sorted(reviewed_boxes, key=lambda box: box.is_positive):
            point_indices = _find_points_in_box(points, box)
            in_accepted_box[point_indices] = box.is_positive
            if box.is_positive:
                bag_indices[point_indices] = image_bags[box.image_index]
            elif image_labels[box.image_index] != 0:
                bag_indices[point_indices] = len(labels)
                labels.append(0)
        is_included = image_bags != NO_BAG
        is_included[[box.image_index for box in reviewed_boxes]] = True
        return cls(
            np.flatnonzero(is_included),
            bag_indices,
            np.array([*labels, IGNORED]),
            accepted_boxes,
            in_accepted_box,
        )

    def is_positive(self, point_indices: Ints) -> Mask:
        """Return whether each of `point_indices` is in a positive bag."""
        return np.asarray(self.labels[self.bag_indices[point_indices]] == 1)

    def pool_strengths(self, instances: Instances) -> Floats:
        """Return the highest instance strength per bag (bags + 1,), or 0 where there is none."""
        strengths = np.zeros(len(self.labels))
        np.maximum.at(strengths, self.bag_indices[instances.anchor_indices], instances.strengths)
        return strengths

    def optimize_threshold(
        self, bag_strengths: Floats, min_strength: float, false_positive_rate: float
    ) -> tuple[float, float]:
        """Return the highest Corr at any threshold above `min_strength`, and that threshold."""
        is_counted = self.labels != IGNORED
        strengths, labels = bag_strengths[is_counted], self.labels[is_counted]
        order = np.lexsort((labels, -strengths))
        strengths = np.where(strengths > min_strength, strengths, 0)
        return _scan_thresholds(strengths[order], labels[order], false_positive_rate)

    def exclude_positives(self, point_indices: Ints) -> Self:
        """Return a copy that ignores the positive bags containing any of `point_indices`."""
        labels = self.labels.copy()
        labels[self.bag_indices[point_indices[self.is_positive(point_indices)]]] = IGNORED
        return replace(self, labels=labels)


def _find_points_in_box(points: InterestPoints, box: BoxAnnotation) -> Ints:
    start, end = points.image_offsets[box.image_index : box.image_index + 2]
    xy = points.frames[start:end, :2]
    return np.asarray(start + np.flatnonzero(((xy >= box.xyxy[:2]) & (xy <= box.xyxy[2:])).all(1)))


@njit(cache=True, nogil=True)
def _scan_thresholds(
    strengths: Floats, labels: Ints, false_positive_rate: float
) -> tuple[float, float]:
    """Return the best Corr and its threshold, given bags in descending order of strength."""
    bag_count, positive_count = len(labels), int(labels.sum())
    best_corr, best_threshold, true_positives = -np.inf, np.inf, 0
    for k in range(bag_count):
        true_positives += labels[k]
        # Only the end of a run of detected positives can be the optimum.
        is_run_end = k + 1 == bag_count or not labels[k + 1] or not strengths[k + 1]
        if labels[k] and strengths[k] > 0 and is_run_end:
            false_positives = k + 1 - true_positives
            corr = compute_corr_compiled(
                true_positives,
                positive_count - true_positives,
                false_positives,
                bag_count - positive_count - false_positives,
                false_positive_rate,
            )
            if corr > best_corr:
                best_corr, best_threshold = corr, strengths[k]
    return best_corr, best_threshold
