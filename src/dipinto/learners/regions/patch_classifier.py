"""Stage 4: a logistic regression per class, for whether a patch belongs to its object."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dipinto.core.arrays import Floats, Ints
from dipinto.learners.regions import grid
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.feature_dataset import FeatureDataset
from dipinto.learners.regions.feature_map import FeatureMap
from dipinto.learners.regions.instance_labels import LabelSet
from dipinto.learners.regions.optimizer import Adam


@dataclass(frozen=True)
class PatchClassifier:
    """Model k is trained without fold k, and the last model on all images."""

    weights: Floats  # (models, classes, channels)
    bias: Floats  # (models, classes)

    def compute_logits(self, feature_map: FeatureMap, model_index: int = -1) -> Floats:
        """Return (classes, patches)."""
        weights, bias = self.weights[model_index], self.bias[model_index, :, None]
        return np.asarray(weights @ feature_map.features.T + bias)


def train_patch_classifier(
    dataset: FeatureDataset, label_set: LabelSet, seed: int, config: RegionsConfig
) -> PatchClassifier:
    """Train on `label_set`, with every patch of a class's negative images as a negative."""
    rng, batch_size = np.random.default_rng(seed), config.classifier_batch_size
    features, image_indices, positive, negative = _sample_patches(dataset, label_set, rng, config)
    model_weights = dataset.compute_training_mask() * (len(features) / batch_size)
    weights = np.zeros((model_weights.shape[1], positive.shape[1], features.shape[1]), np.float32)
    classifier = PatchClassifier(weights, np.full(weights.shape[:2], -3, np.float32))
    parameters = [classifier.weights, classifier.bias]
    optimizer = Adam(parameters, config.classifier_learning_rate, config.classifier_steps)
    for _ in range(config.classifier_steps):
        rows = rng.integers(len(features), size=batch_size)
        batch = features[rows], positive[rows], negative[rows], model_weights[image_indices[rows]]
        _, gradients = compute_patch_loss(classifier, *batch, config.classifier_weight_decay)
        optimizer.apply_gradients(gradients)
    return classifier


def compute_patch_loss(
    classifier: PatchClassifier,
    features: Floats,
    positive_weights: Floats,
    negative_weights: Floats,
    model_weights: Floats,
    weight_decay: float,
) -> tuple[float, list[Floats]]:
    """Return the weighted cross-entropy plus weight decay, and its gradients (weights, bias).

    Args:
        classifier: the parameters.
        features: (patches, channels).
        positive_weights: (patches, classes), each patch's weight as a positive.
        negative_weights: (patches, classes), its weight as a negative.
        model_weights: (patches, models), 0 where a model excludes the patch's fold.
        weight_decay: the L2 coefficient.
    """
    weights, bias = classifier.weights, classifier.bias
    logits = features @ weights.reshape(-1, features.shape[1]).T
    logits = logits.reshape(len(features), *bias.shape) + bias
    positive, total = positive_weights[:, None], (positive_weights + negative_weights)[:, None]
    softplus = np.maximum(logits, 0) + np.log(1 + np.exp(-np.abs(logits)))
    loss = ((softplus * total - logits * positive).sum(2) * model_weights).sum()
    loss += weight_decay / 2 * np.square(weights).sum()
    logit_gradient = (expit(logits) * total - positive) * model_weights[:, :, None]
    gradient = (logit_gradient.reshape(len(features), -1).T @ features).reshape(weights.shape)
    return float(loss), [gradient + weight_decay * weights, logit_gradient.sum(0)]


def _sample_patches(
    dataset: FeatureDataset, label_set: LabelSet, rng: np.random.Generator, config: RegionsConfig
) -> tuple[Floats, Ints, Floats, Floats]:
    """Draw patches by importance sampling.

    Returns:
        Features (n, channels), image indices (n,), and positive and negative weights (n, classes).
    """
    weights_by_image: dict[int, list[tuple[int, Floats, Floats]]] = defaultdict(list)
    patch_counts = np.array([np.prod(dataset.get_grid_shape(i)) for i in range(len(dataset))])
    is_negative = (dataset.image_labels == 0).astype(np.float32)
    totals = np.full((2, is_negative.shape[1]), 1e-9)  # positive and negative weight per class
    for (image_index, class_index), labels in label_set.items():
        # An instance weighs the square root of its area, so that large ones do not dominate.
        positive = (labels.masks / np.sqrt(labels.masks.sum(1, keepdims=True).clip(0.5))).sum(0)
        box_masks = grid.compute_coverage(labels.xyxy, dataset.get_grid_shape(image_index))
        inside = np.maximum(labels.masks, 0.7 * box_masks).max(0, initial=0)
        negative = config.context_negative_weight * labels.negative_weights * (1 - inside)
        weight = labels.sample_weight
        weights_by_image[image_index].append((class_index, weight * positive, weight * negative))
        totals[:, class_index] += weight * positive.sum(), weight * negative.sum()
        is_negative[image_index, class_index] = 0
    totals[1] += patch_counts @ is_negative
    samples = []
    for image_index, patch_count in enumerate(patch_counts):
        negative = np.tile(is_negative[image_index], (patch_count, 1))
        positive = np.zeros(negative.shape)
        for class_index, class_positive, class_negative in weights_by_image[image_index]:
            positive[:, class_index], negative[:, class_index] = class_positive, class_negative
        positive, negative = positive / totals[0], negative / totals[1]
        rates = np.minimum((positive + negative).mean(1) * config.classifier_sample_size / 2, 1)
        rows = np.flatnonzero(rng.random(patch_count) < rates)
        positive = config.total_positive_weight * positive[rows] / rates[rows, None]
        negative = config.total_negative_weight * negative[rows] / rates[rows, None]
        features = dataset.get_patch_features(image_index, rows)
        weights = positive.astype(np.float32), negative.astype(np.float32)
        samples.append((features, np.full(len(rows), image_index), *weights))
    features, image_indices, positive, negative = map(np.concatenate, zip(*samples, strict=True))
    return features, image_indices, positive, negative
