"""Section 5 alone, initialized from another learner's pseudo-labels instead of the search."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.evaluation.metrics import compute_normalized_ap
from dipinto.learners.bags import pool_bag_scores
from dipinto.learners.parts.alignment import align_boxes
from dipinto.learners.parts.bags import Cluster, sample_cluster
from dipinto.learners.parts.config import DEFAULT_CONFIG, PartsConfig
from dipinto.learners.parts.detector import PartsDetector
from dipinto.learners.parts.dpm_training import train_model
from dipinto.learners.parts.examples import Examples
from dipinto.learners.parts.figures import build_figures
from dipinto.learners.parts.further_positives import (
    add_further_positives,
    estimate_flips,
    train_lda_model,
)
from dipinto.learners.parts.pipeline import score_images
from dipinto.learners.parts.pyramid_cache import PyramidCache
from dipinto.learners.protocol import BoxAnnotation, Figure, TrainingResult, TrainingSet
from dipinto.store.cache import compute_cache_key
from dipinto.utils.parallel import map_threaded

ALIGNMENT_CACHE_KIND = "aligned-2"  # increment it when the alignment changes
FOLD_COUNT = 2  # excluding each of the training set's folds would take twice as long


def learn(
    training_set: TrainingSet,
    min_normalized_aps: Mapping[int, float],
    config: PartsConfig = DEFAULT_CONFIG,
) -> TrainingResult:
    """Train models for the targets whose objects have one shape.

    Args:
        training_set: Has `pseudo_labels` for each target to try, ranked best first.
        min_normalized_aps: By the index of each target to try, the normalized AP that its LDA
            template must reach on out-of-fold bags.
        config: The hyperparameters.
    """
    folds = training_set.fold_indices % FOLD_COUNT
    training_set = replace(training_set, fold_indices=folds)
    pyramids = PyramidCache(training_set.images, config, training_set.config.seed)
    out_of_fold_scores = np.full(training_set.image_labels.shape, np.nan, np.float32)
    models, choices, training_boxes = {}, {}, []
    figures: list[Figure] = []
    for target_index, min_normalized_ap in min_normalized_aps.items():
        cluster = sample_cluster(training_set, target_index, config)
        bags, label = cluster.bags, training_set.targets[target_index].name
        aligned = _load_aligned_boxes(pyramids, training_set, target_index, config)
        examples = _collect_positives(pyramids, cluster, aligned, config)
        splits = [examples[folds[examples.image_indices] != fold] for fold in range(FOLD_COUNT)]
        if min(map(len, splits)) < config.min_examples_per_split:
            continue
        templates = [train_lda_model(pyramids, split, config) for split in splits]
        scores = score_images(
            pyramids, [templates[fold] for fold in bags.fold_indices], bags.image_indices, label
        )
        _, bag_scores, is_positive = pool_bag_scores(
            scores, bags.is_positive * 1.0, bags.bag_indices
        )
        if compute_normalized_ap(bag_scores, is_positive) < min_normalized_ap:
            continue
        jobs = [(cluster, examples)]
        jobs += [(cluster.exclude_fold(fold, folds), split) for fold, split in enumerate(splits)]
        model, *fold_models = map_threaded(
            lambda job: train_model(pyramids, *job, config), jobs, f"{label}: training"
        )
        out_of_fold_scores[bags.image_indices, target_index] = score_images(
            pyramids, [fold_models[fold] for fold in bags.fold_indices], bags.image_indices, label
        )
        models[target_index] = model
        choices[target_index] = f"one shape in {len(examples)} pictures"
        figures += build_figures(target_index, pyramids, model, None, examples, config)
        training_boxes += [
            BoxAnnotation(image_index, target_index, tuple(box))
            for image_index, box, _ in examples.iter_rows()
        ]
    detector = PartsDetector(models, config.image_area, config.levels_per_octave)
    return TrainingResult(
        detector if models else None,
        out_of_fold_scores,
        choices,
        figures=figures,
        training_boxes=training_boxes,
    )


def _load_aligned_boxes(
    pyramids: PyramidCache, training_set: TrainingSet, target_index: int, config: PartsConfig
) -> Examples:
    """Align a target's pseudo-labels. Review labels are no input, so retraining hits the cache."""
    pseudo_labels = [box for box in training_set.pseudo_labels if box.target_index == target_index]

    def compute_table() -> Floats:
        aligned = align_boxes(pyramids, Examples.from_annotations(pseudo_labels), config)
        return np.column_stack([aligned.image_indices, aligned.xyxy, aligned.flipped])

    content_keys = [image.content_key for image in training_set.images]
    key = compute_cache_key(training_set.config.seed, config, pseudo_labels, content_keys)
    table = np.array(training_set.cache.get_array(ALIGNMENT_CACHE_KIND, key, compute_table))
    return Examples(table[:, 0].astype(np.int64), table[:, 1:5], table[:, 5] > 0)


def _collect_positives(
    pyramids: PyramidCache, cluster: Cluster, aligned: Examples, config: PartsConfig
) -> Examples:
    """Grow the aligned and the accepted boxes, or only the accepted if their extent differs."""
    is_reviewed = np.isin(aligned.image_indices, cluster.accepted.image_indices)
    matches = cluster.accepted.contains_boxes(aligned[is_reviewed])
    # With no image in common, there is no evidence that the pseudo-labels have the same extent.
    if cluster.is_supervised(config) and 2 * matches.sum() <= len(matches):
        seeds = estimate_flips(pyramids, cluster.accepted, config)
        examples = add_further_positives(pyramids, cluster, seeds, config)
        return add_further_positives(pyramids, cluster, seeds, config, examples)
    seeds = aligned[~is_reviewed & ~cluster.rejected.contains_boxes(aligned)]
    if len(cluster.accepted):
        seeds = Examples.concatenate_rows([cluster.accepted, seeds])
        seeds = estimate_flips(pyramids, seeds, config)
    return add_further_positives(pyramids, cluster, seeds, config) if len(seeds) else seeds
