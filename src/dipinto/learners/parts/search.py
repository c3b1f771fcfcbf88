"""Searching for candidate regions (section 4): runs its three stages in order.

A cluster's splits go through the stages together. Each candidate is run once on every image, and
each split then ranks the candidates by its own images and labels alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from dipinto.learners.parts.bags import Bags, Cluster
from dipinto.learners.parts.candidate_windows import (
    expand_candidates,
    propose_box_windows,
    propose_central_windows,
    sample_windows,
    select_top_candidates,
)
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.examples import Examples
from dipinto.learners.parts.exemplar_lda import ExemplarDetections, Window
from dipinto.learners.parts.pyramid_cache import PyramidCache
from dipinto.learners.parts.search_space import compute_repetition_scores
from dipinto.learners.parts.visual_consistency import convert_to_examples, select_voted_windows
from dipinto.utils.parallel import map_threaded


@dataclass(frozen=True)
class SearchResult:
    """The windows that the search found for one split."""

    candidates: Examples  # before voting
    voted: Examples
    repeated: list[Window]  # the sampled windows that recur most in negative images


def search_regions(
    pyramids: PyramidCache, splits: Sequence[Cluster], config: PartsConfig, label: str
) -> list[SearchResult | None]:
    """Return each split's result, or None if it has no candidate. `label` is for progress."""
    split_bags = [
        split.bags.select_balanced_subset(config.min_search_negatives) for split in splits
    ]
    pools = _sample_pools(pyramids, split_bags, config, label)
    pools, repeated_pools = _partition_by_repetition(pyramids, split_bags, pools, config, label)
    for pool, bags, split in zip(pools, split_bags, splits, strict=True):
        is_zoomed = bags.is_positive & (bags.zoom >= config.min_zoom)
        for image_index in bags.image_indices[is_zoomed].tolist():
            pool += propose_central_windows(pyramids, image_index, config)
        for image_index, box, _ in split.accepted.iter_rows():
            if image_index in bags.image_indices:
                pool += propose_box_windows(pyramids, image_index, box, config)
    image_indices = np.unique(np.concatenate([bags.image_indices for bags in split_bags]))
    detections = ExemplarDetections(pyramids, image_indices, f"{label}: ranking windows")
    for round_index in range(config.expansion_rounds + 1):
        detections.add_windows(chain(*pools))
        for pool, bags, split in zip(pools, split_bags, splits, strict=True):
            windows = [w for w in dict.fromkeys(pool) if not _is_rejected(pyramids, split, w)]
            pool[:] = select_top_candidates(windows, bags, detections, config)
            if round_index < config.expansion_rounds:
                pool += expand_candidates(pool, bags, detections, config.expansions_per_candidate)
    return [
        SearchResult(
            convert_to_examples(pyramids, pool, detections),
            select_voted_windows(pyramids, pool, detections, config),
            repeated,
        )
        if pool
        else None
        for pool, repeated in zip(pools, repeated_pools, strict=True)
    ]


def _sample_pools(
    pyramids: PyramidCache, split_bags: Sequence[Bags], config: PartsConfig, label: str
) -> list[list[Window]]:
    """Return, for each split, the windows sampled from its positive images."""
    positives = [bags[bags.is_positive] for bags in split_bags]
    window_counts = {
        image_index: min(config.max_windows // positive_count, config.max_windows_per_image)
        for bags in positives
        for image_index, positive_count in np.c_[bags.image_indices, bags.positive_counts].tolist()
    }
    samples = map_threaded(
        lambda index: sample_windows(pyramids, index, window_counts[index], config),
        list(window_counts),
        f"{label}: sampling windows",
    )
    by_image = dict(zip(window_counts, samples, strict=True))
    return [[w for i in bags.image_indices.tolist() for w in by_image[i]] for bags in positives]


def _partition_by_repetition(
    pyramids: PyramidCache,
    split_bags: Sequence[Bags],
    pools: list[list[Window]],
    config: PartsConfig,
    label: str,
) -> tuple[list[list[Window]], list[list[Window]]]:
    """Return each pool's windows that recur least in negative images, and those that recur most."""
    if not config.reduce_search_space:
        stride = round(1 / config.unrepeated_fraction)
        return [pool[::stride] for pool in pools], [[] for _ in pools]
    references = [bags.select_negative_images(config.reference_image_count) for bags in split_bags]
    detections = ExemplarDetections(
        pyramids, np.unique(np.concatenate(references)), f"{label}: finding common patterns"
    )
    detections.add_windows(chain(*pools))
    unrepeated, repeated = [], []
    for pool, image_indices in zip(pools, references, strict=True):
        self_scores = np.array([detections.self_scores[window] for window in pool])
        negative_scores = detections.get_detections(pool, image_indices)["score"]
        order = np.argsort(compute_repetition_scores(negative_scores, self_scores))
        count = max(round(config.unrepeated_fraction * len(pool)), config.candidate_count)
        unrepeated.append([pool[index] for index in order[:count]])
        repeated.append([pool[index] for index in order[count:][::-1][:count]])
    return unrepeated, repeated


def _is_rejected(pyramids: PyramidCache, cluster: Cluster, window: Window) -> bool:
    return window.image_index in cluster.rejected.image_indices and cluster.rejected.contains_box(
        window.image_index, window.compute_box(pyramids)
    )
