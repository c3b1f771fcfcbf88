"""Stages 3 to 5 in order, and the detector's out-of-fold evaluation."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.images import LazyImage
from dipinto.learners.protocol import TrainingResult, TrainingSet
from dipinto.learners.regions.box_detection import RoiDetections
from dipinto.learners.regions.competition import reassign_contested_labels
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.detector import RegionsDetector
from dipinto.learners.regions.detector_training import train_box_detector
from dipinto.learners.regions.instance_labels import LabelSet, encode_annotations
from dipinto.learners.regions.localization import LocalizationResult, find_untrainable_targets
from dipinto.learners.regions.poses import PoseClassifier, train_pose_classifier
from dipinto.learners.regions.proposals import make_segmenter
from dipinto.learners.regions.pseudo_labeling import collect_proposals, select_pseudo_labels
from dipinto.learners.regions.reviewed_labels import (
    drop_conflicting_classes,
    find_degraded_classes,
    merge_reviewed_labels,
)
from dipinto.utils.parallel import map_distributed

# Failure reasons, as the report shows them.
ALL_REJECTED_REASON = "every box that the captions suggested was rejected: draw a few right ones"
INDISTINCT_POSE_REASON = "its boxes can't be told from the name's others"


def train_from_localization(
    training_set: TrainingSet, localization: LocalizationResult | None, config: RegionsConfig
) -> TrainingResult:
    """Run stages 3 to 5 on the result of `localize_classes`."""
    if not localization:
        failures = find_untrainable_targets(training_set, config)
        return TrainingResult(None, _create_nan_scores(training_set), failures=failures)
    return train_detector(training_set, localization, collect_labels(training_set, localization))


def collect_labels(training_set: TrainingSet, localization: LocalizationResult) -> LabelSet:
    """Run stage 3 for the classes without supplied pseudo-labels, and merge the reviewed boxes."""
    dataset, config, seed = localization.dataset, localization.config, training_set.config.seed
    supplied, reviewed = _encode_given_boxes(training_set, localization)
    class_indices = set(range(len(dataset.target_indices))) - {index for _, index in supplied}
    segmenter = make_segmenter(training_set.cache, training_set.config)
    proposal_set = collect_proposals(localization, sorted(class_indices), segmenter, seed)
    pseudo_labels = select_pseudo_labels(dataset, proposal_set, seed, config)
    pseudo_labels = reassign_contested_labels(training_set, localization, pseudo_labels) | supplied
    pseudo_labels = drop_conflicting_classes(dataset, pseudo_labels, reviewed, seed, config)
    return merge_reviewed_labels(pseudo_labels, reviewed, config)


def train_detector(
    training_set: TrainingSet,
    localization: LocalizationResult,
    label_set: LabelSet,
    unsegmented_targets: Collection[int] = (),
) -> TrainingResult:
    """Train stage 4, and enable stage 5 for significant classes not in `unsegmented_targets`."""
    dataset, config, targets = localization.dataset, localization.config, training_set.targets
    target_indices = dataset.target_indices
    labeled_classes = [index for (_, index), labels in label_set.items() if len(labels.xyxy)]
    image_counts = np.bincount(np.array(labeled_classes, int), minlength=len(target_indices))
    rejected = {targets[target_indices[index]].name for index in np.flatnonzero(image_counts == 0)}
    failures = {
        i: ALL_REJECTED_REASON for i, target in enumerate(targets) if target.name in rejected
    }
    if not labeled_classes:
        failures |= find_untrainable_targets(training_set, config)
        return TrainingResult(None, _create_nan_scores(training_set), failures=failures)
    segmented_classes = [
        class_index
        for class_index in localization.normalized_aps
        if target_indices[class_index] not in unsegmented_targets
    ]
    detector = RegionsDetector(
        np.array(target_indices),
        dataset.patch_count,
        np.array(segmented_classes, int),
        dataset.whitening,
        *train_box_detector(dataset, label_set, training_set.config.seed, config),
        PoseClassifier.create_empty(len(dataset.whitening.mean)),
        training_set.config,
        config,
    )
    supplied, reviewed = _encode_given_boxes(training_set, localization)
    degraded = find_degraded_classes(dataset, detector, supplied | reviewed, training_set.cache)
    detector = replace(
        detector, segmented_classes=np.setdiff1d(detector.segmented_classes, degraded)
    )
    choices = {
        target_index: f"{dataset.patch_count} patches a picture, "
        + f"boxes from {image_counts[class_index]} pictures"
        + ", each find segmented" * (class_index in detector.segmented_classes)
        for class_index, target_index in enumerate(target_indices)
    }
    result = _evaluate_and_train_poses(training_set, localization, detector)
    return replace(result, choices=choices, failures={**result.failures, **failures})


def _encode_given_boxes(
    training_set: TrainingSet, localization: LocalizationResult
) -> tuple[LabelSet, LabelSet]:
    """Return the pseudo-labels that another learner supplied, and the reviewed boxes."""
    dataset, config = localization.dataset, localization.config
    return (
        encode_annotations(dataset, training_set.pseudo_labels, 1.0, config),
        encode_annotations(
            dataset, training_set.reviewed_boxes, config.reviewed_box_weight, config
        ),
    )


def _evaluate_and_train_poses(
    training_set: TrainingSet, localization: LocalizationResult, detector: RegionsDetector
) -> TrainingResult:
    """Score every sampled image out of fold, and train the poses on those detections."""
    dataset, config, cache = localization.dataset, localization.config, training_set.cache
    rows, target_indices = dataset.source_indices, dataset.target_indices

    def detect_out_of_fold(job: tuple[LazyImage, int]) -> RoiDetections:
        # May be sent to a cluster, so it must not close over `dataset`.
        return detector.detect_classes(job[0], cache, job[1]).select_top_per_class()

    jobs = list(zip(dataset.images, dataset.fold_indices.tolist(), strict=True))
    top_detections = list(map_distributed(detect_out_of_fold, jobs, "Testing"))
    scores, mil_scores = _create_nan_scores(training_set), _create_nan_scores(training_set)
    scores[rows[:, None], target_indices] = [table.scores for table in top_detections]
    mil_scores[rows[:, None], target_indices] = localization.classifier.out_of_fold_scores
    failures = find_untrainable_targets(training_set, config)
    pose_targets = [
        index
        for index, target in enumerate(training_set.targets)
        if not target.is_base_class and index not in failures
    ]
    poses, predictions = train_pose_classifier(
        training_set, dataset, pose_targets, top_detections, config
    )
    for pose_target, class_index, has_pose in zip(
        poses.target_indices, poses.class_indices, predictions, strict=True
    ):
        base_target = target_indices[class_index]
        scores[rows, pose_target] = np.where(has_pose, scores[rows, base_target], -np.inf)
        mil_scores[:, pose_target] = mil_scores[:, base_target]
    failures |= {i: INDISTINCT_POSE_REASON for i in pose_targets if i not in poses.target_indices}
    detector = replace(detector, pose_classifier=poses)
    return TrainingResult(detector, scores, failures=failures, first_stage_scores=mil_scores)


def _create_nan_scores(training_set: TrainingSet) -> Floats:
    return np.full(training_set.image_labels.shape, np.nan, np.float32)
