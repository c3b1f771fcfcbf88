"""Stage 2: multiple-instance learning (MIL) of one linear patch scorer per class.

An image's score is the mean of its top k patches, and a bag's score the maximum over its views.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dipinto.core.arrays import Floats, Ints
from dipinto.features.whitening import normalize_l2
from dipinto.learners.bags import group_bags
from dipinto.learners.regions import grid
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.feature_dataset import FeatureDataset
from dipinto.learners.regions.feature_map import FeatureMap
from dipinto.learners.regions.optimizer import Adam
from dipinto.store.cache import Cache, compute_cache_key
from dipinto.utils.parallel import map_threaded

CACHE_KIND = "scorers-1"  # increment it when the training algorithm changes


@dataclass(frozen=True)
class MilClassifier:
    """The scorers, and their logits for the images of the `FeatureDataset`."""

    weights: Floats  # (classes, channels), trained on all images
    in_sample_scores: Floats  # (images, classes), from those weights
    out_of_fold_scores: Floats  # (images, classes), from scorers trained without the image's fold


def score_patches(feature_map: FeatureMap, weights: Floats, config: RegionsConfig) -> Floats:
    """Return the scores (..., patches) of scorers `weights` (..., channels).

    Patches with low attention are penalized, which suppresses co-occurring background.
    """
    penalty = config.attention_penalty * np.minimum(feature_map.log_attention, 0)
    return np.asarray(weights @ feature_map.features.T + penalty)


def compute_heatmap(feature_map: FeatureMap, weights: Floats, config: RegionsConfig) -> Floats:
    """Return the smoothed scores (patches,) of one scorer (channels,), with a maximum of 1."""
    heatmap = grid.smooth_map(score_patches(feature_map, weights, config), feature_map.shape, 0.7)
    peak = float(heatmap.max())
    return heatmap / peak if peak > 1e-3 else heatmap + (1 - peak)


def train_mil_classifier(
    dataset: FeatureDataset, seed: int, cache: Cache, config: RegionsConfig
) -> MilClassifier:
    """Train each class's scorer once without each fold, and once on all images.

    Reviewed boxes are not an input, so retraining after a review finds the result in `cache`.
    """
    key = compute_cache_key(
        (seed, config, dataset.patch_count, [image.content_key for image in dataset.images]),
        dataset.image_labels,
        dataset.record_indices,
        dataset.fold_indices,
        dataset.whitening.matrix,
    )
    stacked = cache.get_array(CACHE_KIND, key, lambda: _cross_validate(dataset, seed, config))
    in_sample, out_of_fold, weights = np.split(np.array(stacked), [len(dataset), 2 * len(dataset)])
    return MilClassifier(np.ascontiguousarray(weights.T), in_sample, out_of_fold)


def compute_mil_loss(
    weights: Floats,
    bias: Floats,
    pooled: Floats,
    signed_weights: Floats,
    loss_scale: float,
    config: RegionsConfig,
) -> tuple[float, list[Floats]]:
    """Return the negative log likelihood of noisy bag labels plus weight decay, and its gradients.

    Args:
        weights: (scorers, channels).
        bias: (scorers,).
        pooled: (bags, scorers, channels), the mean feature of each scorer's top patches.
        signed_weights: (bags, scorers), sample weights, negated for negative labels.
        loss_scale: the factor of the likelihood term, which corrects for the batch size.
        config: supplies the label noise model and the weight decay.
    """
    presence = expit(np.einsum("bnd,nd->bn", pooled, weights) + bias)
    probability_range = config.label_recall - config.label_noise_rate
    label_probability = config.label_noise_rate + probability_range * presence
    likelihood = np.where(signed_weights > 0, label_probability, 1 - label_probability)
    loss = -loss_scale * (np.abs(signed_weights) * np.log(likelihood)).sum()
    loss += config.mil_weight_decay / 2 * np.square(weights).sum()
    logit_gradient = -probability_range * presence * (1 - presence) / likelihood * signed_weights
    logit_gradient *= loss_scale
    weight_gradient = np.einsum("bn,bnd->nd", logit_gradient, pooled)
    return float(loss), [weight_gradient + config.mil_weight_decay * weights, logit_gradient.sum(0)]


def _cross_validate(dataset: FeatureDataset, seed: int, config: RegionsConfig) -> Floats:
    """Stack in-sample scores, out-of-fold scores and weights: (2 * images + channels, classes)."""
    training_mask, class_count = dataset.compute_training_mask(), dataset.image_labels.shape[1]
    model_count = training_mask.shape[1]
    # The models of one group share the cost of dequantizing each image. Rounding depends on a
    # group's size, so the number of groups must not depend on the number of cores.
    groups = np.array_split(training_mask, min(config.mil_group_count, model_count), axis=1)
    fits = map_threaded(
        lambda group: _fit_scorers(dataset, group, seed, config), groups, "Finding where"
    )
    weights, bias = (np.concatenate(arrays) for arrays in zip(*fits, strict=True))
    weights, bias = weights.reshape(model_count, class_count, -1), bias.reshape(-1, class_count)

    def score_image(image_index: int) -> Floats:
        model_indices = [-1, dataset.fold_indices[image_index]]
        scorers = weights[model_indices].reshape(2 * class_count, -1)
        pooled = _pool_top_patches(dataset.get_feature_map(image_index), scorers, config)
        return np.asarray((pooled * scorers).sum(1).reshape(2, class_count) + bias[model_indices])

    scores = np.stack(list(map_threaded(score_image, range(len(dataset)), "Scoring pictures")))
    return np.vstack([scores[:, 0], scores[:, 1], weights[-1].T])


def _fit_scorers(
    dataset: FeatureDataset, training_mask: Floats, seed: int, config: RegionsConfig
) -> tuple[Floats, Floats]:
    """Return weights (models * classes, channels) and biases for `training_mask`'s models."""
    rng = np.random.default_rng(seed)
    bag_indices, first_images = group_bags(dataset.image_labels, dataset.record_indices)
    bags = [np.flatnonzero(bag_indices == bag_index) for bag_index in range(len(first_images))]
    labels = np.where(
        training_mask[first_images, :, None], dataset.image_labels[first_images, None], np.nan
    ).reshape(len(bags), -1)
    # Balance the positive and negative sample weights per class. A doubtful label weighs half.
    positive, negative = (w / np.maximum(w.sum(0), 1) for w in (np.nan_to_num(labels), labels == 0))
    signed_weights = (positive - negative).astype(np.float32)
    # Attention pooling initializes a scorer on the object, where mean pooling finds its context.
    attention_pooled = [
        np.exp(np.minimum(feature_map.log_attention, 0)) @ feature_map.features
        for feature_map in map(dataset.get_feature_map, first_images)
    ]
    weights = 3 * normalize_l2(signed_weights.T @ np.array(attention_pooled))
    bias = np.zeros(len(weights), np.float32)
    optimizer = Adam([weights, bias], config.mil_learning_rate, config.mil_steps)
    batch_size = min(config.mil_batch_size, len(bags))
    epoch_count = 1 + config.mil_steps * batch_size // len(bags)
    order = np.concatenate([rng.permutation(len(bags)) for _ in range(epoch_count)])
    for step in range(config.mil_steps):
        batch = order[step * batch_size : (step + 1) * batch_size]
        pooled = np.stack(
            [_pool_bag(dataset, rng.permutation(bags[index]), weights, config) for index in batch]
        )
        if step == 0:  # center the logits of the labeled bags
            scores, is_labeled = (
                np.einsum("bnd,nd->bn", pooled, weights),
                signed_weights[batch] != 0,
            )
            bias -= (scores * is_labeled).sum(0) / np.maximum(is_labeled.sum(0), 1)
        scale = len(bags) / batch_size / 2
        _, gradients = compute_mil_loss(weights, bias, pooled, signed_weights[batch], scale, config)
        optimizer.apply_gradients(gradients)
    return weights, bias


def _pool_top_patches(feature_map: FeatureMap, weights: Floats, config: RegionsConfig) -> Floats:
    """Return the mean feature of each scorer's top k patches, as (scorers, channels)."""
    order = np.argpartition(score_patches(feature_map, weights, config), -config.mil_top_k, axis=1)
    return np.asarray(feature_map.features[order[:, -config.mil_top_k :]].mean(1))


def _pool_bag(
    dataset: FeatureDataset, image_indices: Ints, weights: Floats, config: RegionsConfig
) -> Floats:
    """Return `_pool_top_patches` of each scorer's highest-scoring view."""
    feature_maps = map(dataset.get_feature_map, image_indices[: config.mil_max_views])
    pooled = np.stack([_pool_top_patches(view, weights, config) for view in feature_maps])
    return np.asarray(pooled[(pooled * weights).sum(2).argmax(0), np.arange(len(weights))])
