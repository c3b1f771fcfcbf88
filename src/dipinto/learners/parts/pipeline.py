"""The paper's stages in order, for each target.

A cluster's splits are the whole cluster, first, and then the cluster without each fold.
"""

from collections.abc import Sequence

import numpy as np

from dipinto.core.arrays import Floats, Ints
from dipinto.learners.parts import dpm
from dipinto.learners.parts.bags import Cluster, sample_cluster
from dipinto.learners.parts.config import DEFAULT_CONFIG, PartsConfig
from dipinto.learners.parts.consensus import compute_consensus
from dipinto.learners.parts.detector import PEAK_COUNT, PartsDetector
from dipinto.learners.parts.dpm_training import train_model
from dipinto.learners.parts.examples import Examples
from dipinto.learners.parts.extent import fit_extent
from dipinto.learners.parts.figures import build_figures
from dipinto.learners.parts.further_positives import add_further_positives, estimate_flips
from dipinto.learners.parts.pyramid_cache import PyramidCache
from dipinto.learners.parts.search import SearchResult, search_regions
from dipinto.learners.protocol import TrainingResult, TrainingSet
from dipinto.utils.parallel import map_threaded


def learn(training_set: TrainingSet, config: PartsConfig = DEFAULT_CONFIG) -> TrainingResult:
    """Train a deformable part model for each target. The result is deterministic."""
    out_of_fold_scores = np.full(training_set.image_labels.shape, np.nan, np.float32)
    models, choices, failures, figures, pyramids = {}, {}, {}, [], None
    for target_index, target in enumerate(training_set.targets):
        cluster = sample_cluster(training_set, target_index, config)
        if reason := _check_cluster_size(cluster, config):
            failures[target_index] = reason
            continue
        pyramids = pyramids or PyramidCache(training_set.images, config, training_set.config.seed)
        by_fold = split_cluster(cluster, training_set.fold_indices) if config.cross_validate else {}
        splits = [cluster, *by_fold.values()]
        label = " ".join(filter(None, (target.name, target.pose, target.style)))
        results = search_splits(pyramids, splits, config, label)
        examples = collect_positives(pyramids, splits, results, config, label)
        model, *split_models = train_models(pyramids, splits, examples, config, label)
        if not model:
            failures[target_index] = "its pictures are too small or too blank to search"
            continue
        fold_models = {fold: m for fold, m in zip(by_fold, split_models, strict=True) if m}
        bags = cluster.bags[np.isin(cluster.bags.fold_indices, list(fold_models))]
        out_of_fold_scores[bags.image_indices, target_index] = score_images(
            pyramids, [fold_models[fold] for fold in bags.fold_indices], bags.image_indices, label
        )
        models[target_index] = model
        choices[target_index] = _describe_model(model, examples[0], results[0])
        figures += build_figures(target_index, pyramids, model, results[0], examples[0], config)
    detector = PartsDetector(models, config.image_area, config.levels_per_octave)
    return TrainingResult(
        detector if models else None, out_of_fold_scores, choices, failures, figures
    )


def split_cluster(cluster: Cluster, fold_indices: Ints) -> dict[int, Cluster]:
    """Return, by fold index, the cluster without that fold, if it has both kinds of bag."""
    splits = {
        fold_index: cluster.exclude_fold(fold_index, fold_indices)
        for fold_index in np.unique(cluster.bags.fold_indices).tolist()
    }
    return {
        fold_index: split
        for fold_index, split in splits.items()
        if split.bags.count_bags(True) and split.bags.count_bags(False)
    }


def search_splits(
    pyramids: PyramidCache, splits: Sequence[Cluster], config: PartsConfig, label: str
) -> list[SearchResult | None]:
    """Run section 4. The result is None for a split that is supervised or has no candidate."""
    unsupervised = [split for split in splits if not split.is_supervised(config)]
    results = iter(search_regions(pyramids, unsupervised, config, label) if unsupervised else [])
    return [None if split.is_supervised(config) else next(results) for split in splits]


def collect_positives(
    pyramids: PyramidCache,
    splits: Sequence[Cluster],
    results: Sequence[SearchResult | None],
    config: PartsConfig,
    label: str,
) -> list[Examples]:
    """Return each split's training examples (section 5).

    Only the whole cluster takes the consensus of the splits. For any other split, the consensus
    would leak the labels of the fold on which it is validated.
    """
    jobs = list(zip(splits, results, strict=True))
    examples = list(
        map_threaded(
            lambda job: _grow_examples(pyramids, *job, config), jobs, f"{label}: finding more"
        )
    )
    consensus = compute_consensus(examples, config.consensus_iou)
    if results[0] and len(consensus) >= config.voted_window_count:
        examples[0] = estimate_flips(pyramids, consensus, config)
        if config.use_further_positives:
            examples[0] = add_further_positives(pyramids, splits[0], examples[0], config)
    return examples


def train_models(
    pyramids: PyramidCache,
    splits: Sequence[Cluster],
    examples: Sequence[Examples],
    config: PartsConfig,
    label: str,
) -> list[dpm.Model | None]:
    """Return each split's strong detector (section 5), or None if it has no examples."""

    def train_split(job: tuple[Cluster, Examples]) -> dpm.Model | None:
        return train_model(pyramids, *job, config) if len(job[1]) else None

    jobs = list(zip(splits, examples, strict=True))
    return list(map_threaded(train_split, jobs, f"{label}: training"))


def score_images(
    pyramids: PyramidCache, models: Sequence[dpm.Model], image_indices: Ints, label: str
) -> Floats:
    """Return the top score of `models[i]` in image `image_indices[i]`, as (images,)."""

    def score_image(row: int) -> float:
        pyramid = pyramids.get_pyramid(int(image_indices[row]))
        placements = dpm.detect_placements(models[row], pyramid, PEAK_COUNT)
        return float(placements.scores.max(initial=-np.inf))

    return np.array(list(map_threaded(score_image, range(len(models)), f"{label}: checking")))


def _grow_examples(
    pyramids: PyramidCache, split: Cluster, result: SearchResult | None, config: PartsConfig
) -> Examples:
    """Alternate between adding further positives and, for searched boxes, fitting the extent."""
    if result:
        examples = result.voted if config.use_voting else result.candidates
    elif split.is_supervised(config):
        examples = estimate_flips(pyramids, split.accepted, config)
    else:
        return split.accepted[:0]
    seed_count = len(examples)
    negative_indices = split.bags.select_negative_images(config.min_search_negatives)
    for _ in range(config.further_positive_rounds):
        if config.use_further_positives:
            seeds = examples[:seed_count]
            examples = add_further_positives(pyramids, split, seeds, config, examples)
        if result:
            examples = fit_extent(pyramids, examples, negative_indices, config)
    return examples


def _check_cluster_size(cluster: Cluster, config: PartsConfig) -> str:
    """Return the report's reason why the cluster is too small, or an empty string."""
    bag_count = cluster.bags.count_bags(True)
    if bag_count < config.min_positive_bags and not cluster.is_supervised(config):
        return f"too few records to learn from: {bag_count}, of {config.min_positive_bags} needed"
    if not cluster.bags.count_bags(False):
        return "no captioned picture lacks it, to compare with"
    return ""


def _describe_model(model: dpm.Model, examples: Examples, result: SearchResult | None) -> str:
    rows, columns = model.shape
    return (
        f"a root of {columns}x{rows} cells and {len(model.parts)} parts, from {len(examples)} "
        f"examples, starting with {'voted windows' if result else 'given boxes'}"
    )
