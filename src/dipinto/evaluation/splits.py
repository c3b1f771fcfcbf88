"""Cross-validation folds that keep related images together."""

import numpy as np

from dipinto.core.arrays import Floats, Ints

FOLD_COUNT = 4


def assign_folds(group_indices: Ints, image_labels: Floats, seed: int) -> Ints:
    """Assign whole groups to folds by iterative stratification, starting with the rarest class.

    Args:
        group_indices: (images,), shared by the views of a record and by near-duplicates.
        image_labels: (images, classes). Values above 0 are positive.
        seed: Orders groups whose rarest classes are equally rare.

    Returns:
        (images,) fold indices in [0, `FOLD_COUNT`).
    """
    group_count = int(group_indices.max()) + 1
    group_labels = np.zeros((group_count, image_labels.shape[1]), np.bool_)
    np.logical_or.at(group_labels, group_indices, image_labels > 0)
    class_counts = np.maximum(group_labels.sum(0), 1)
    rarest_class_counts = np.where(group_labels, class_counts, group_count + 1).min(
        1, initial=group_count + 1
    )
    order = np.random.default_rng(seed).permutation(group_count)
    fold_class_fractions = np.zeros((FOLD_COUNT, len(class_counts)))
    fold_sizes = np.zeros(FOLD_COUNT)
    group_folds = np.zeros(group_count, np.int64)
    for group in order[np.argsort(rarest_class_counts[order], kind="stable")]:
        class_fractions = group_labels[group] / class_counts
        fold_index = np.lexsort((fold_sizes, fold_class_fractions @ class_fractions))[0]
        group_folds[group] = fold_index
        fold_class_fractions[fold_index] += class_fractions
        fold_sizes[fold_index] += 1
    return group_folds[group_indices]
