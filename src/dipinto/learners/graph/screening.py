"""Not in the paper: a whole-image test, of bounded cost, of whether training would find a model.

It runs the learner's own search on a sample, with sparse keypoints and no folds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dipinto.core.arrays import Ints
from dipinto.features.keypoints import SPARSE_KEYPOINTS
from dipinto.learners.graph.batching import select_images
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.model_selection import learn_graphs
from dipinto.learners.graph.preparation import (
    NO_FOLD,
    build_estimator,
    build_optimizer,
    fit_representation,
    match_positives,
)
from dipinto.learners.protocol import TrainingSet
from dipinto.learners.sampling import shuffle_images
from dipinto.utils.parallel import map_threaded

SCREENING_GRAPH_CONFIG = GraphConfig(
    keypoint_density=SPARSE_KEYPOINTS,
    cluster_count=1000,
    max_codebook_descriptors=20_000,
    clusters_per_vertex=5,
    nearby_word_count=8,
    calibration_image_count=3,
    min_model_corr=6.0,
    max_seeds=8,
    max_improved_seeds=2,
    max_vertices=60,
)


@dataclass(frozen=True)
class ScreeningConfig:
    """The size of the sample, and what a graph must achieve on it."""

    graph: GraphConfig = SCREENING_GRAPH_CONFIG
    max_targets: int = 6
    positive_count: int = 20  # per target
    negative_count: int = 40  # per target; the positives of the other targets count
    # A graph overfits its few examples, so it must be far stronger in them than in the negatives.
    min_margin: float = 6.0
    min_positive_count: int = 4  # bags with that margin


def screen_targets(
    training_set: TrainingSet,
    target_indices: Sequence[int],
    config: ScreeningConfig = ScreeningConfig(),
) -> list[int]:
    """Return those of the most mentioned `target_indices` whose positives share a rigid pattern."""
    positive_counts = (training_set.image_labels == 1).sum(0)
    candidates = [i for i in target_indices if positive_counts[i] >= config.min_positive_count]
    candidates = sorted(candidates, key=lambda i: -positive_counts[i])[: config.max_targets]
    subset = select_images(training_set, _sample_images(training_set, candidates, config))
    rng = np.random.default_rng(training_set.config.seed)
    representation = fit_representation(subset.images, subset.cache, config.graph, rng)
    if representation is None:
        return []
    estimator = build_estimator(subset, *representation, config.graph)

    def has_pattern(target_index: int) -> bool:
        matches = match_positives(subset, estimator, target_index)
        optimizer = build_optimizer(subset, estimator, target_index, NO_FOLD)
        for scored in learn_graphs(matches, optimizer, config.graph.min_model_corr):
            min_strength = config.min_margin * scored.background_strength
            anchors = scored.instances.anchor_indices[scored.instances.strengths > min_strength]
            anchors = anchors[optimizer.bags.is_positive(anchors)]
            bag_count = len(set(optimizer.bags.bag_indices[anchors]))
            # Near-duplicates match whatever they show, and they always share a fold.
            fold_count = len(set(subset.fold_indices[estimator.points.image_indices[anchors]]))
            if bag_count >= config.min_positive_count and fold_count > 1:
                return True
        return False

    is_passed = map_threaded(has_pattern, candidates, "Looking for patterns")
    return [index for index, passed in zip(candidates, is_passed, strict=True) if passed]


def _sample_images(
    training_set: TrainingSet, target_indices: Sequence[int], config: ScreeningConfig
) -> Ints:
    """Return sorted image indices, one per record, with positives and negatives of each target."""
    order = shuffle_images(training_set)
    order = order[np.sort(np.unique(training_set.record_indices[order], return_index=True)[1])]
    is_sampled = np.zeros(len(order), np.bool_)
    for label, count in ((1, config.positive_count), (0, config.negative_count)):
        for target_index in target_indices:
            has_label = training_set.image_labels[order, target_index] == label
            missing_count = max(count - (has_label & is_sampled).sum(), 0)
            is_sampled[np.flatnonzero(has_label & ~is_sampled)[:missing_count]] = True
    return np.sort(order[is_sampled])
