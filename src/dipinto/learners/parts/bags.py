"""The positive and negative bags of one target (section 4).

Each fold is sampled independently, so excluding a fold gives the same bags whatever its labels.
Every stage counts bags, so images with a doubtful label are excluded.

Departure from the paper: the number of images is capped, which bounds time and memory.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dipinto.core.array_table import ArrayTable
from dipinto.core.arrays import Floats, Ints, Mask
from dipinto.core.boxes import compute_area
from dipinto.features.views import relate_views
from dipinto.learners.bags import NO_BAG, group_certain_bags
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.examples import Examples
from dipinto.learners.protocol import TrainingSet
from dipinto.learners.sampling import shuffle_images


@dataclass(frozen=True)
class Bags(ArrayTable):
    """One distinguished image per row. Every field has shape (images,)."""

    image_indices: Ints
    bag_indices: Ints
    fold_indices: Ints
    is_positive: Mask
    zoom: Floats
    sample_ranks: Ints  # about n positives and n negatives have a rank below n
    positive_counts: Ints  # the number of positive images, estimated from this row's fold alone

    def select_negative_images(self, count: int) -> Ints:
        """Return the indices of about `count` negative images."""
        return self.image_indices[~self.is_positive & (self.sample_ranks < count)]

    def select_balanced_subset(self, min_count: int) -> Self:
        """Return the positives and as many negatives, but at least about `min_count` of those."""
        negative_counts = np.maximum(self.positive_counts, min_count)
        return self[self.is_positive | (self.sample_ranks < negative_counts)]

    def count_bags(self, is_positive: bool) -> int:
        """Return the number of positive or of negative bags."""
        return len(np.unique(self.bag_indices[self.is_positive == is_positive]))


@dataclass(frozen=True)
class Cluster:
    """The paper's visually consistent cluster: a target's bags, with its reviewed boxes."""

    bags: Bags
    accepted: Examples
    rejected: Examples

    def exclude_fold(self, fold_index: int, fold_indices: Ints) -> Self:
        """Return the cluster without one fold. `fold_indices` covers the whole training set."""
        accepted, rejected = (
            boxes[fold_indices[boxes.image_indices] != fold_index]
            for boxes in (self.accepted, self.rejected)
        )
        bags = self.bags[self.bags.fold_indices != fold_index]
        return replace(self, bags=bags, accepted=accepted, rejected=rejected)

    def is_supervised(self, config: PartsConfig) -> bool:
        """Return whether there are enough accepted boxes to skip the search."""
        return len(self.accepted) >= config.voted_window_count


def sample_cluster(training_set: TrainingSet, target_index: int, config: PartsConfig) -> Cluster:
    """Sample whole records at random, starting with those that have an accepted box."""
    records, folds = training_set.record_indices, training_set.fold_indices
    order = shuffle_images(training_set)
    accepted, rejected = (
        _sample_reviewed_boxes(training_set, target_index, is_positive, np.argsort(order), config)
        for is_positive in (True, False)
    )
    has_accepted_box = np.isin(records[order], records[accepted.image_indices])
    order = order[np.argsort(~has_accepted_box, kind="stable")]
    labels = training_set.image_labels[:, target_index].copy()
    labels[accepted.image_indices] = 1
    # A record that may show the object supplies no negatives.
    labels[(labels == 0) & np.isin(records, records[labels > 0])] = np.nan
    bag_indices, _ = group_certain_bags(labels, records)
    order = order[bag_indices[order] != NO_BAG]
    fold_count = int(folds.max()) + 1
    samples = []
    sample_ranks, positive_counts = np.zeros((2, len(records)), np.int64)
    for fold_index in range(fold_count):
        in_fold = order[folds[order] == fold_index]
        for label, max_count in (1, config.max_positive_images), (0, config.max_negative_images):
            sample = in_fold[labels[in_fold] == label][: math.ceil(max_count / fold_count)]
            sample_ranks[sample] = fold_count * np.arange(len(sample))
            samples.append(sample)
        positive_counts[in_fold] = fold_count * len(samples[-2])
    rows = np.concatenate(samples)
    views = relate_views([training_set.images[i] for i in rows], records[rows], training_set.cache)
    bags = Bags(
        image_indices=rows,
        bag_indices=bag_indices[rows],
        fold_indices=folds[rows],
        is_positive=labels[rows] == 1,
        zoom=views.zoom,
        sample_ranks=sample_ranks[rows],
        positive_counts=positive_counts[rows],
    )
    return Cluster(bags[views.distinguished], accepted, rejected)


def _sample_reviewed_boxes(
    training_set: TrainingSet,
    target_index: int,
    is_positive: bool,
    image_ranks: Ints,
    config: PartsConfig,
) -> Examples:
    """Return each fold's first non-empty boxes, in the order of `image_ranks` (images,)."""
    boxes = Examples.from_annotations(
        [
            box
            for box in training_set.reviewed_boxes
            if box.target_index == target_index and box.is_positive == is_positive
        ]
    )
    boxes = boxes[np.argsort(image_ranks[boxes.image_indices], kind="stable")]
    boxes = boxes[compute_area(boxes.xyxy) > 0]
    folds = training_set.fold_indices[boxes.image_indices]
    samples = (boxes[folds == fold][: config.max_reviewed_boxes] for fold in np.unique(folds))
    return Examples.concatenate_rows([boxes[:0], *samples])
