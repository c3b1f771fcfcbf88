"""Stages 1 and 2 in order: which classes the image labels predict, and their coarse locations."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import expit

from dipinto.evaluation.calibration import fit_calibration
from dipinto.evaluation.metrics import compute_normalized_ap
from dipinto.evaluation.significance import compute_p_value
from dipinto.learners.bags import describe_mention_count, pool_bag_scores
from dipinto.learners.protocol import BoxAnnotation, TrainingSet
from dipinto.learners.regions import grid, mil
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.feature_dataset import FeatureDataset
from dipinto.store.cache import compute_cache_key

NORMALIZED_AP_CACHE_KIND = f"skills-{mil.CACHE_KIND}"


@dataclass(frozen=True)
class LocalizationResult:
    """The output of stages 1 and 2."""

    dataset: FeatureDataset
    classifier: mil.MilClassifier
    normalized_aps: dict[int, float]  # out of fold, by class index, for the significant classes
    classes_with_poses: set[int]  # or with styles
    config: RegionsConfig

    @property
    def target_indices(self) -> list[int]:
        """Each class's index in `TrainingSet.targets`."""
        return self.dataset.target_indices

    def select_top_positives(self, class_index: int) -> list[int]:
        """Return the best view of each positive record that likely shows the class, best first."""
        labels, records = self.dataset.image_labels[:, class_index], self.dataset.record_indices
        scores = self.classifier.out_of_fold_scores[:, class_index]
        in_sample_scores = self.classifier.in_sample_scores[:, class_index]
        order = np.argsort(-in_sample_scores - scores, kind="stable")
        order = order[labels[order] > 0]
        order = order[np.sort(np.unique(records[order], return_index=True)[1])]
        _, bag_scores, is_positive = pool_bag_scores(scores, labels, records)
        slope, offset = fit_calibration(bag_scores, is_positive)
        is_selected = expit(slope * scores[order] + offset) > self.config.min_positive_probability
        is_selected[: self.config.min_top_positives] = True
        return list(order[is_selected].tolist())

    def compute_peak_boxes(self, class_index: int, max_count: int) -> list[BoxAnnotation]:
        """Return the box of the heatmap's peak region in up to `max_count` top positives."""
        annotations, weights = [], self.classifier.weights[class_index]
        for image_index in self.select_top_positives(class_index)[:max_count]:
            feature_map = self.dataset.get_feature_map(image_index)
            heatmap = mil.compute_heatmap(feature_map, weights, self.config)
            is_peak = heatmap > self.config.peak_threshold
            box = grid.find_component(is_peak, int(heatmap.argmax()), feature_map.shape)[0]
            xyxy = tuple((box * self.dataset.images[image_index].box_scale).tolist())
            source_index = int(self.dataset.source_indices[image_index])
            annotations.append(BoxAnnotation(source_index, self.target_indices[class_index], xyxy))
        return annotations


def find_untrainable_targets(training_set: TrainingSet, config: RegionsConfig) -> dict[int, str]:
    """Return the report's reason for each target with too few positive or negative records."""
    failures = {}
    for target_index, labels in enumerate(training_set.image_labels.T):
        positive_count, negative_count = (
            len(set(training_set.record_indices[mask])) for mask in (labels > 0, labels == 0)
        )
        if positive_count < config.min_record_count:
            failures[target_index] = f"{describe_mention_count(positive_count)}; draw a few boxes"
        elif negative_count < config.min_record_count:
            failures[target_index] = "too few captions lack it, so there is nothing to tell it from"
    return failures


def localize_classes(training_set: TrainingSet, config: RegionsConfig) -> LocalizationResult | None:
    """Run stages 1 and 2, at the fine resolution if the coarse one predicts the labels poorly.

    Returns None if no base target has enough records.
    """
    untrainable = find_untrainable_targets(training_set, config)
    target_indices = [
        index
        for index, target in enumerate(training_set.targets)
        if target.is_base_class and index not in untrainable
    ]
    if not target_indices:
        return None

    @cache
    def localize_coarsely() -> LocalizationResult:
        return _localize_at_resolution(training_set, target_indices, config.patch_count, config)

    # Cached, so that retraining can go straight to the fine resolution.
    key = compute_cache_key(
        (training_set.config.seed, training_set.config.backbone_digest, config, target_indices),
        [image.content_key for image in training_set.images],
        training_set.image_labels,
        training_set.record_indices,
        training_set.fold_indices,
    )
    coarse_aps = training_set.cache.get_array(
        NORMALIZED_AP_CACHE_KIND,
        key,
        lambda: np.array([*localize_coarsely().normalized_aps.values()]),
    )
    if len(coarse_aps) and np.median(coarse_aps) >= config.min_coarse_normalized_ap:
        return localize_coarsely()
    localize_coarsely.cache_clear()  # so that only one dataset is in memory at a time
    return _localize_at_resolution(training_set, target_indices, config.fine_patch_count, config)


def _localize_at_resolution(
    training_set: TrainingSet, target_indices: list[int], patch_count: int, config: RegionsConfig
) -> LocalizationResult:
    dataset = FeatureDataset(training_set, target_indices, patch_count, config)
    seed, targets = training_set.config.seed, training_set.targets
    classifier = mil.train_mil_classifier(dataset, seed, training_set.cache, config)
    normalized_aps = {}
    for class_index, labels in enumerate(dataset.image_labels.T):
        scores = classifier.out_of_fold_scores[:, class_index]
        _, bag_scores, is_positive = pool_bag_scores(scores, labels, dataset.record_indices)
        if compute_p_value(bag_scores, is_positive) < config.max_class_p_value:
            normalized_aps[class_index] = compute_normalized_ap(bag_scores, is_positive)
    labels_with_poses = {target.name for target in targets if not target.is_base_class}
    classes_with_poses = {
        class_index
        for class_index, target_index in enumerate(target_indices)
        if targets[target_index].name in labels_with_poses
    }
    return LocalizationResult(dataset, classifier, normalized_aps, classes_with_poses, config)
