"""Bags for multiple-instance learning: the views of one record that have the same labels.

A caption describes a record, and any one of its views may show the object. A doubtful label (0.5)
is a sample weight where a loss has weights. Wherever bags are counted, doubtful ones are excluded.
"""

import numpy as np

from dipinto.core.arrays import Floats, Ints, Mask

NO_BAG = -1


def group_bags(image_labels: Floats, record_indices: Ints) -> tuple[Ints, Ints]:
    """Group images into bags, numbered in the order of their first image.

    Args:
        image_labels: (images,) or (images, classes): 1, 0.5, 0, or NaN for unknown.
        record_indices: (images,).

    Returns:
        The bag index of each image (images,), and the first image of each bag (bags,).
    """
    keys = np.column_stack([record_indices, np.nan_to_num(image_labels, nan=-1)])
    _, first_images, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(first_images)
    return np.argsort(order)[inverse.ravel()], first_images[order]


def group_certain_bags(image_labels: Floats, record_indices: Ints) -> tuple[Ints, Ints]:
    """`group_bags` for one class, with `NO_BAG` for images whose label is doubtful or unknown."""
    certain = np.flatnonzero((image_labels == 0) | (image_labels == 1))
    bag_indices = np.full(len(image_labels), NO_BAG)
    bag_indices[certain], first_rows = group_bags(image_labels[certain], record_indices[certain])
    return bag_indices, certain[first_rows]


def pool_bag_scores(
    scores: Floats, image_labels: Floats, record_indices: Ints
) -> tuple[Ints, Floats, Mask]:
    """Max-pool one class's image scores (images,) over its certain bags. NaN scores are excluded.

    Returns:
        Each bag's first image, its highest score and whether it is positive, all as (bags,).
    """
    scored_labels = np.where(np.isnan(scores), np.nan, image_labels)
    bag_indices, first_images = group_certain_bags(scored_labels, record_indices)
    bag_scores, included = np.full(len(first_images), -np.inf), bag_indices != NO_BAG
    np.maximum.at(bag_scores, bag_indices[included], scores[included])
    return first_images, bag_scores, image_labels[first_images] == 1


def compute_bag_weights(is_positive: Mask, image_labels: Floats, record_indices: Ints) -> Floats:
    """Return how many of the collection's bags each scored bag represents, as (bags,).

    Training samples positives and negatives evenly, so its positive rate is not the collection's.
    `is_positive` labels the scored bags; the other arguments cover the whole collection.
    """
    population = image_labels[group_certain_bags(image_labels, record_indices)[1]] == 1
    totals, sampled = (np.bincount(labels, minlength=2) for labels in (population, is_positive))
    return np.asarray((totals / np.maximum(sampled, 1))[is_positive.astype(int)])


def describe_mention_count(record_count: int) -> str:
    """Return the start of a failure reason, such as "3 records mention it"."""
    special_cases = {0: "no caption mentions it", 1: "1 record mentions it"}
    return special_cases.get(record_count, f"{record_count} records mention it")
