"""Not in the paper: batches of targets and images, which bound training time and memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dipinto.core.arrays import Ints
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.protocol import BoxAnnotation, TrainingSet
from dipinto.learners.sampling import sample_class, shuffle_images


@dataclass(frozen=True)
class Batch:
    """Targets that are trained together, and their images in ascending order."""

    target_indices: list[int]
    image_indices: Ints


def build_batches(
    training_set: TrainingSet, config: GraphConfig, rng: np.random.Generator
) -> list[Batch]:
    """Assign each target to one batch. A small collection gives one batch with all its images."""
    order = shuffle_images(training_set, rng)
    is_reviewed = np.isin(order, [box.image_index for box in training_set.reviewed_boxes])
    labeled_order = order[is_reviewed | np.isfinite(training_set.image_labels[order]).any(1)]
    groups: list[tuple[list[int], set[int]]] = []
    for target_index in range(len(training_set.targets)):
        # Corr ignores doubtful labels, so they must not use up the quota of positives.
        is_usable = is_reviewed | np.isin(training_set.image_labels[order, target_index], (0, 1))
        sample = sample_class(training_set, target_index, order[is_usable], config.max_class_images)
        required = set(np.concatenate(sample).tolist())
        if not groups or len(groups[-1][1] | required) > config.max_batch_images:
            groups.append(([], set()))
        groups[-1][0].append(target_index)
        groups[-1][1].update(required)
    return [
        Batch(target_indices, _fill_batch(list(required), labeled_order, config.max_batch_images))
        for target_indices, required in groups
    ]


def select_images(training_set: TrainingSet, image_indices: Ints) -> TrainingSet:
    """Restrict `training_set` to `image_indices`, renumbering the images of its boxes."""
    rows = {int(image_index): row for row, image_index in enumerate(image_indices)}

    def map_box_indices(boxes: Sequence[BoxAnnotation]) -> list[BoxAnnotation]:
        kept = (box for box in boxes if box.image_index in rows)
        return [replace(box, image_index=rows[box.image_index]) for box in kept]

    return replace(
        training_set,
        images=[training_set.images[index] for index in image_indices],
        image_labels=training_set.image_labels[image_indices],
        record_indices=training_set.record_indices[image_indices],
        fold_indices=training_set.fold_indices[image_indices],
        reviewed_boxes=map_box_indices(training_set.reviewed_boxes),
        pseudo_labels=map_box_indices(training_set.pseudo_labels),
    )


def _fill_batch(required: list[int], order: Ints, batch_size: int) -> Ints:
    """Return `required`, plus the first other images of `order` up to `batch_size`, sorted."""
    required_first = np.argsort(~np.isin(order, required), kind="stable")
    return np.sort(order[required_first[: max(batch_size, len(required))]])
