"""Selection of each class's learners by cheap tests, and the pseudo-labels that they exchange."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from dipinto.core.arrays import Floats, Mask
from dipinto.evaluation.calibration import fit_calibration
from dipinto.evaluation.significance import compute_p_value
from dipinto.learners.bags import pool_bag_scores
from dipinto.learners.ensemble.config import EnsembleConfig
from dipinto.learners.ensemble.detector import (
    PRIMARY_METHOD,
    EnsembleDetector,
    EnsembleMember,
    average_probabilities,
)
from dipinto.learners.ensemble.graph_selection import (
    select_graph_targets,
    select_matched_targets,
    select_overriding_boxes,
    train_graph,
)
from dipinto.learners.protocol import BoxAnnotation, TrainingResult, TrainingSet
from dipinto.learners.regions.instance_labels import decode_annotations
from dipinto.learners.regions.localization import LocalizationResult, localize_classes
from dipinto.learners.regions.training import (
    collect_labels,
    train_detector,
    train_from_localization,
)


def train_ensemble(training_set: TrainingSet, config: EnsembleConfig) -> TrainingResult:
    """Localize with `regions`, train the secondary learners, then train the `regions` detector.

    `regions` supplies pseudo-labels to `graph`. `parts` supplies them to `regions`, and so does
    `graph` for a class whose boxes in `regions` cover the object's context.
    """
    localization = localize_classes(training_set, config.regions)
    if not localization:
        return train_from_localization(training_set, None, config.regions)
    results: dict[str, TrainingResult] = {}
    fused_targets: dict[str, list[int]] = {"graph": []}
    regions_set, label_set = replace(training_set, pseudo_labels=()), None
    supplied_boxes: list[BoxAnnotation] = []
    matched_targets = select_matched_targets(training_set, localization, config)
    if graph_targets := select_graph_targets(training_set, localization, matched_targets):
        label_set = collect_labels(regions_set, localization)
        boxes = decode_annotations(localization.dataset, label_set)
        results["graph"] = train_graph(replace(training_set, pseudo_labels=boxes), graph_targets)
        fused_targets["graph"] = _select_significant_targets(training_set, results["graph"], config)
        supplied_boxes += select_overriding_boxes(
            results["graph"].training_boxes, boxes, fused_targets["graph"], config
        )
    excluded_targets = matched_targets + fused_targets["graph"]
    if parts_classes := select_parts_classes(localization, excluded_targets, config):
        results["parts"] = _train_parts(training_set, localization, parts_classes, config)
        fused_targets["parts"] = _select_significant_targets(training_set, results["parts"], config)
        supplied_boxes += results["parts"].training_boxes
    if supplied_boxes or label_set is None:
        regions_set = replace(training_set, pseudo_labels=supplied_boxes)
        label_set = collect_labels(regions_set, localization)
    # Where a secondary detector is significant, the segmenter would add only time.
    unsegmented_targets = {index for indices in fused_targets.values() for index in indices}
    primary = train_detector(regions_set, localization, label_set, unsegmented_targets)
    if not primary.detector:
        return primary
    return _combine_results(
        training_set, results | {PRIMARY_METHOD: primary}, fused_targets, config
    )


def select_parts_classes(
    localization: LocalizationResult, excluded_targets: Sequence[int], config: EnsembleConfig
) -> list[int]:
    """Return the class indices to try `parts` for, highest normalized AP first.

    `excluded_targets` are those that suit `graph`: their normalized AP is low only where the
    labels are wrong.
    """
    candidates = [
        class_index
        for class_index, normalized_ap in localization.normalized_aps.items()
        if normalized_ap < config.parts_max_normalized_ap
        and localization.target_indices[class_index] not in excluded_targets
        and len(localization.select_top_positives(class_index)) >= config.parts_min_positives
    ]
    candidates.sort(key=lambda class_index: -localization.normalized_aps[class_index])
    return candidates[: config.parts_max_classes]


def _train_parts(
    training_set: TrainingSet,
    localization: LocalizationResult,
    class_indices: Sequence[int],
    config: EnsembleConfig,
) -> TrainingResult:
    # Imported here, because most collections never need its compiled kernels.
    from dipinto.learners.parts import pseudo_label_training

    boxes, min_normalized_aps = [], {}
    for class_index in class_indices:
        boxes += localization.compute_peak_boxes(class_index, config.parts_max_positives)
        min_ap = config.parts_min_ap_ratio * localization.normalized_aps[class_index]
        min_normalized_aps[localization.target_indices[class_index]] = min_ap
    return pseudo_label_training.learn(
        replace(training_set, pseudo_labels=boxes), min_normalized_aps
    )


def _pool_out_of_fold_scores(
    training_set: TrainingSet, result: TrainingResult, target_index: int
) -> tuple[Floats, Mask]:
    """Return one target's bag scores and bag labels."""
    scores = result.out_of_fold_scores[:, target_index]
    labels = training_set.image_labels[:, target_index]
    return pool_bag_scores(scores, labels, training_set.record_indices)[1:]


def _select_significant_targets(
    training_set: TrainingSet, result: TrainingResult, config: EnsembleConfig
) -> list[int]:
    """Return the trained targets whose out-of-fold scores predict the image labels."""
    return [
        target_index
        for target_index in result.choices
        if compute_p_value(*_pool_out_of_fold_scores(training_set, result, target_index))
        < config.max_member_p_value
    ]


def _combine_results(
    training_set: TrainingSet,
    results: Mapping[str, TrainingResult],
    fused_targets: Mapping[str, Sequence[int]],
    config: EnsembleConfig,
) -> TrainingResult:
    """Calibrate and fuse the primary result with each method's result for its `fused_targets`."""
    primary, targets = results[PRIMARY_METHOD], training_set.targets
    scores = primary.out_of_fold_scores.copy()
    choices = {index: f"{PRIMARY_METHOD}: {choice}" for index, choice in primary.choices.items()}
    box_probabilities = dict(primary.box_probabilities)
    calibrations = {method: np.zeros((len(targets), 2)) for method in results}

    def calibrate_scores(method: str, target_index: int) -> Floats:
        bags = _pool_out_of_fold_scores(training_set, results[method], target_index)
        calibrations[method][target_index] = slope, offset = fit_calibration(*bags)
        return np.asarray(
            expit(slope * results[method].out_of_fold_scores[:, target_index] + offset)
        )

    for method, target_indices in sorted(fused_targets.items()):
        for index in target_indices:
            probabilities = calibrate_scores(PRIMARY_METHOD, index), calibrate_scores(method, index)
            scores[:, index] = logit(average_probabilities(*probabilities))
            choices[index] += f"; {method}: {results[method].choices[index]}"
            # The primary detector was trained on, or checked against, the secondary's boxes.
            if index in box_probabilities:
                box_probabilities[index] = max(
                    box_probabilities[index], config.agreed_box_probability
                )
    base_by_label = {target.name: i for i, target in enumerate(targets) if target.is_base_class}
    base_targets = np.array([base_by_label[target.name] for target in targets])
    # A pose takes its class's fused score wherever the primary detector predicted the pose.
    is_detected = np.isfinite(primary.out_of_fold_scores)
    scores = np.where(is_detected, scores[:, base_targets], primary.out_of_fold_scores)
    members = {
        method: EnsembleMember(result.detector, calibrations[method])
        for method, result in results.items()
        if result.detector and (method == PRIMARY_METHOD or calibrations[method].any())
    }
    figures = [
        figure
        for method in members
        for figure in results[method].figures
        if calibrations[method][figure.target_index].any()
    ]
    detector = EnsembleDetector(members, base_targets, config)
    return replace(
        primary,
        detector=detector,
        out_of_fold_scores=scores,
        choices=choices,
        figures=figures,
        box_probabilities=box_probabilities,
    )
