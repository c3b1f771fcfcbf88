"""The inputs of model selection, which training and screening share."""

from collections.abc import Sequence

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.images import LazyImage
from dipinto.features.keypoints import extract_keypoints
from dipinto.learners.graph.codebook import Codebook, fit_codebook
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.correspondence import PointBags
from dipinto.learners.graph.energy import EnergyParameters
from dipinto.learners.graph.energy_calibration import calibrate_energy
from dipinto.learners.graph.estimation import GraphEstimator
from dipinto.learners.graph.image_representation import (
    InterestPoints,
    build_points,
    concatenate_points,
)
from dipinto.learners.graph.improvement import GraphOptimizer
from dipinto.learners.graph.neighborhood_matching import NeighborhoodMatches, match_neighborhoods
from dipinto.learners.protocol import TrainingSet
from dipinto.learners.sampling import sample_class, shuffle_images
from dipinto.store.cache import Cache
from dipinto.utils.parallel import map_threaded

NO_FOLD = -1


def fit_representation(
    images: Sequence[LazyImage], cache: Cache, config: GraphConfig, rng: np.random.Generator
) -> tuple[Codebook, EnergyParameters] | None:
    """Fit what all targets share, without labels. Return None if there are too few keypoints."""
    images = [images[index] for index in rng.permutation(len(images))[: config.max_batch_images]]
    max_per_image = 1 + config.max_codebook_descriptors // max(len(images), 1)

    def sample_descriptors(image: LazyImage) -> Floats:
        descriptors = extract_keypoints(image, cache, config.keypoint_density).compute_root_sift()
        return descriptors[:: 1 + len(descriptors) // max_per_image].copy()

    samples = list(map_threaded(sample_descriptors, images, "Finding points"))
    if sum(map(len, samples)) < config.feature_size:
        return None
    codebook = fit_codebook(np.concatenate(samples), config, rng)
    textured = [image for image, sample in zip(images, samples, strict=True) if len(sample)]
    energy = calibrate_energy(textured[: config.calibration_image_count], codebook, config, rng)
    return (codebook, energy) if energy else None


def build_estimator(
    training_set: TrainingSet, codebook: Codebook, energy: EnergyParameters, config: GraphConfig
) -> GraphEstimator:
    """Build the estimator on the interest points of all images of `training_set`."""

    def build_image_points(image: LazyImage) -> InterestPoints:
        keypoints = extract_keypoints(image, training_set.cache, config.keypoint_density)
        return build_points(keypoints, codebook, config.neighbor_count)

    points = concatenate_points(
        list(map_threaded(build_image_points, training_set.images, "Describing points"))
    )
    return GraphEstimator(points, codebook, energy, config)


def match_positives(
    training_set: TrainingSet, estimator: GraphEstimator, target_index: int
) -> NeighborhoodMatches:
    """Match the neighborhoods of the target's reviewed and positive images, and a few negatives."""
    max_count, order = estimator.config.max_matched_images, shuffle_images(training_set)
    sample = sample_class(training_set, target_index, order, len(order))
    positives = sample.positive[training_set.image_labels[sample.positive, target_index] == 1]
    image_indices = list(dict.fromkeys([*sample.reviewed[: max_count // 2], *positives]))
    negatives = sample.negative[: estimator.config.matched_negative_count]
    selected = np.unique(np.array([*image_indices[:max_count], *negatives], np.int64))
    return match_neighborhoods(estimator, selected)


def build_optimizer(
    training_set: TrainingSet, estimator: GraphEstimator, target_index: int, excluded_fold: int
) -> GraphOptimizer:
    """Build an optimizer that sees neither the labels nor the boxes of `excluded_fold`."""
    is_excluded = training_set.fold_indices == excluded_fold
    labels = np.where(is_excluded, np.nan, training_set.image_labels[:, target_index])
    boxes = [
        box
        for box in training_set.reviewed_boxes
        if box.target_index == target_index and not is_excluded[box.image_index]
    ]
    bags = PointBags.from_labels(estimator.points, labels, training_set.record_indices, boxes)
    rng = np.random.default_rng([training_set.config.seed, target_index, excluded_fold + 1])
    return GraphOptimizer(estimator, bags, rng)
