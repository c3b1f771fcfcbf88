"""Bounded, class-balanced samples of a training set, so that cost does not grow with its size."""

from typing import NamedTuple

import numpy as np

from dipinto.core.arrays import Ints
from dipinto.learners.protocol import TrainingSet

MAX_CONSECUTIVE_VIEWS = 8  # of one record, before every other record has been drawn


class ClassSample(NamedTuple):
    """Image indices for one target, each in sampling order."""

    reviewed: Ints  # images with a reviewed box of the target
    positive: Ints  # images whose label is 1 or 0.5
    negative: Ints


def shuffle_images(training_set: TrainingSet, rng: np.random.Generator | None = None) -> Ints:
    """Return all image indices in a random order that keeps a record's views together.

    `rng` defaults to a new generator with the project's seed.
    """
    rng = rng or np.random.default_rng(training_set.config.seed)
    records = training_set.record_indices
    ranks = rng.permutation(records.max() + 1)[records]
    order = np.argsort(ranks, kind="stable")
    view_indices = np.arange(len(order)) - np.searchsorted(ranks[order], ranks[order])
    return np.asarray(order[np.argsort(view_indices // MAX_CONSECUTIVE_VIEWS, kind="stable")])


def sample_class(
    training_set: TrainingSet, target_index: int, order: Ints, max_count: int
) -> ClassSample:
    """Return the first `max_count` images of each kind in `order`, which may be any subset."""
    labels = training_set.image_labels[order, target_index]
    boxes = (box for box in training_set.reviewed_boxes if box.target_index == target_index)
    is_reviewed = np.isin(order, [box.image_index for box in boxes])
    return ClassSample(
        *(order[mask][:max_count] for mask in (is_reviewed, labels > 0, labels == 0))
    )
