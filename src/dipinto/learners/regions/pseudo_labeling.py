"""Stage 3 in order: one pseudo-label per class in each of its top positive images."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from scipy.special import expit

from dipinto.core.arrays import Floats
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.cosaliency import LocalizationMaps, compute_localization_maps
from dipinto.learners.regions.extent import select_extent
from dipinto.learners.regions.feature_dataset import FeatureDataset
from dipinto.learners.regions.instance_labels import InstanceLabels, LabelKey, LabelSet
from dipinto.learners.regions.localization import LocalizationResult
from dipinto.learners.regions.patch_classifier import train_patch_classifier
from dipinto.learners.regions.proposal_generation import generate_proposals
from dipinto.learners.regions.proposals import Proposals, Segmenter
from dipinto.utils.parallel import map_threaded

ProposalSet: TypeAlias = dict[LabelKey, tuple[LocalizationMaps, Proposals]]


def collect_proposals(
    localization: LocalizationResult, class_indices: Iterable[int], segmenter: Segmenter, seed: int
) -> ProposalSet:
    """Generate proposals in each class's top positives. Only significant classes are segmented."""
    config, significant_classes = localization.config, localization.normalized_aps.keys()
    class_budget = config.pseudo_label_budget // max(len(significant_classes), 1)
    max_count = int(np.clip(class_budget, config.min_pseudo_labels, config.max_pseudo_labels))
    positives = {
        class_index: localization.select_top_positives(class_index)[:max_count]
        for class_index in class_indices
    }

    def compute_class_maps(class_index: int) -> list[LocalizationMaps]:
        return compute_localization_maps(localization, class_index, positives[class_index], seed)

    maps_by_key: dict[LabelKey, LocalizationMaps] = {}
    jobs: dict[tuple[int, bool], list[LabelKey]] = defaultdict(list)
    results = map_threaded(compute_class_maps, list(positives), "Comparing")
    for class_index, class_maps in zip(positives, results, strict=True):
        for image_index, maps in zip(positives[class_index], class_maps, strict=True):
            maps_by_key[image_index, class_index] = maps
            jobs[image_index, class_index in significant_classes].append((image_index, class_index))

    def run_job(job: tuple[int, bool]) -> list[Proposals]:
        image, is_segmented = localization.dataset.images[job[0]], job[1]
        class_maps = [maps_by_key[key] for key in jobs[job]]
        return generate_proposals(image, class_maps, segmenter if is_segmented else None, config)

    job_results = map_threaded(run_job, list(jobs), "Outlining")
    return {
        key: (maps_by_key[key], proposals)
        for keys, job_proposals in zip(jobs.values(), job_results, strict=True)
        for key, proposals in zip(keys, job_proposals, strict=True)
    }


def select_pseudo_labels(
    dataset: FeatureDataset, proposal_set: ProposalSet, seed: int, config: RegionsConfig
) -> LabelSet:
    """Select one extent per image and class, using the maps of `estimate_foreground`."""
    foregrounds, pseudo_labels = estimate_foreground(dataset, proposal_set, seed, config), {}
    for key, (maps, proposals) in proposal_set.items():
        cosalient = config.foreground_threshold * foregrounds[key] * (maps.cosaliency > 0.5)
        extent = select_extent(proposals, maps, foregrounds[key], config)
        pseudo_labels[key] = _build_labels(*extent, np.maximum(maps.heatmap, cosalient), config)
    return pseudo_labels


def estimate_foreground(
    dataset: FeatureDataset, proposal_set: ProposalSet, seed: int, config: RegionsConfig
) -> dict[LabelKey, Floats]:
    """Return out-of-fold probabilities (patches,), trained on extents selected by co-saliency."""
    if not proposal_set:
        return {}
    initial_labels, foregrounds = {}, {}
    for key, (maps, proposals) in proposal_set.items():
        extent = select_extent(proposals, maps, maps.cosaliency.clip(0, 1) ** 2, config)
        initial_labels[key] = _build_labels(*extent, maps.heatmap, config)
    classifier = train_patch_classifier(dataset, initial_labels, seed, config)
    for image_index, class_index in proposal_set:
        feature_map, fold = dataset.get_feature_map(image_index), dataset.fold_indices[image_index]
        logits = classifier.compute_logits(feature_map, fold)[class_index]
        foregrounds[image_index, class_index] = expit(logits - min(1, logits.max() - 2))
    return foregrounds


def _build_labels(
    box: Floats, mask: Floats, heatmap: Floats, config: RegionsConfig
) -> InstanceLabels:
    # High-scoring patches outside the mask may be other instances, so they are not negatives.
    ramp_width = config.foreground_threshold - config.background_threshold
    negative_weights = np.clip((config.foreground_threshold - heatmap) / ramp_width, 0, 1)
    return InstanceLabels(box[None], mask[None], negative_weights)
