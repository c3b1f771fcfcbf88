"""Poses and styles: a linear classifier on the ROI embeddings of a class's detections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dipinto.core.arrays import Floats, Ints, Mask
from dipinto.learners.protocol import TrainingSet
from dipinto.learners.regions.box_detection import RoiDetections
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.feature_dataset import FeatureDataset


@dataclass(frozen=True)
class PoseClassifier:
    """One binary classifier per pose or style."""

    target_indices: Ints  # (poses,)
    class_indices: Ints  # (poses,): the class that each pose belongs to
    weights: Floats  # (poses, channels + 1), with the bias last

    @classmethod
    def create_empty(cls, channel_count: int) -> Self:
        """Return a classifier with no poses."""
        return cls(np.zeros(0, int), np.zeros(0, int), np.zeros((0, channel_count + 1)))

    def predict_poses(self, detections: RoiDetections) -> tuple[Ints, Ints]:
        """Return the row and the pose's target index of each positive (detection, pose) pair."""
        is_positive = _compute_margins(detections.roi_embeddings, self.weights.T) > 0
        is_same_class = detections.class_indices[:, None] == self.class_indices
        rows, pose_indices = np.nonzero(is_positive & is_same_class)
        return rows, self.target_indices[pose_indices]


def train_pose_classifier(
    training_set: TrainingSet,
    dataset: FeatureDataset,
    pose_targets: Sequence[int],
    top_detections: Sequence[RoiDetections],
    config: RegionsConfig,
) -> tuple[PoseClassifier, list[Mask]]:
    """Train on each image's `top_detections`, which have one row per class, in class order.

    Returns:
        A classifier of the `pose_targets` that can be distinguished from the rest of their class,
        and for each of those its out-of-fold predictions (images,).
    """
    # Imported here, because inference does not need scipy.stats, which is slow to import.
    from dipinto.evaluation.significance import compute_p_value

    labels = [training_set.targets[index].name for index in dataset.target_indices]
    index_pairs, weights, predictions = [], [], []
    for target_index in pose_targets:
        class_index = labels.index(training_set.targets[target_index].name)
        embeddings = np.stack([table.roi_embeddings[class_index] for table in top_detections])
        order = np.argsort([-table.scores[class_index] for table in top_detections])
        order = order[dataset.image_labels[order, class_index] > 0]
        views = order[np.unique(dataset.record_indices[order], return_index=True)[1]]  # the best
        has_pose = training_set.image_labels[dataset.source_indices, target_index] > 0
        splits = [views[mask[views] > 0] for mask in dataset.compute_training_mask().T]
        models = np.stack(
            [_fit_ridge(embeddings[rows], has_pose[rows], config) for rows in splits], 1
        )
        margins = _compute_margins(embeddings, models)[
            np.arange(len(dataset)), dataset.fold_indices
        ]
        p_value = 0.0 if has_pose[views].all() else compute_p_value(margins[views], has_pose[views])
        if p_value < config.max_pose_p_value:
            index_pairs.append((target_index, class_index))
            weights.append(models[:, -1])
            predictions.append(margins > 0)
    matrix = np.array(weights, np.float32).reshape(-1, len(dataset.whitening.mean) + 1)
    target_indices, class_indices = np.array(index_pairs, np.int64).reshape(-1, 2).T
    return PoseClassifier(target_indices, class_indices, matrix), predictions


def _compute_margins(embeddings: Floats, weights: Floats) -> Floats:
    return np.asarray(embeddings @ weights[:-1] + weights[-1])


def _fit_ridge(embeddings: Floats, has_pose: Mask, config: RegionsConfig) -> Floats:
    """Return the weights (channels + 1,) of a ridge regression to +1 for `has_pose`, else -1."""
    from sklearn.linear_model import Ridge  # only training needs it, and it is slow to import

    if has_pose.all() or not has_pose.any():
        return np.append(np.zeros(embeddings.shape[1]), 1.0 if has_pose.any() else -1.0)
    # Only half balanced (a square root), since the negatives include boxes with an unstated pose.
    sample_weights = np.where(has_pose, np.sqrt((~has_pose).sum() / has_pose.sum()), 1.0)
    model = Ridge(config.pose_ridge_penalty)
    model.fit(embeddings, np.where(has_pose, 1.0, -1.0), sample_weights)
    return np.append(model.coef_, model.intercept_)
