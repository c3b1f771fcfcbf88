"""Fit the proposal weights of `regions`, and test them on each set when it is left out of the fit.

usage: python benchmarks/proposal_weights.py WORK [SET...]

Run accuracy.py first: the projects in WORK hold the cached features and masks. Both fits use the
learn split's true boxes, and give every set the same total weight:

- `extent_weights` (stage 3): a softmax regression over each image's proposals. The metric is how
  often the selected pseudo-label has an IoU of at least 0.5 with a true box.
- `instance_weights` (stage 5): a logistic regression. The metric is AP50 on the unseen images.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from stages import compute_unseen_ap50, load_training_set, load_true_boxes

from dipinto.core import boxes
from dipinto.learners.regions.config import DEFAULT_CONFIG
from dipinto.learners.regions.extent import compute_extent_features, select_extent
from dipinto.learners.regions.instances import compute_instance_features
from dipinto.learners.regions.localization import localize_classes
from dipinto.learners.regions.proposals import make_segmenter
from dipinto.learners.regions.pseudo_labeling import (
    collect_proposals,
    estimate_foreground,
    select_pseudo_labels,
)
from dipinto.learners.regions.training import train_detector
from dipinto.utils.parallel import map_threaded

DEFAULT_SETS = ("voc", "coco", "logos", "icons")
IOU_RAMP = (0.35, 0.7)  # between these, a proposal's soft label rises from 0 to 1
EXTENT_L2_PENALTY, INSTANCE_L2_PENALTY = 1e-3, 1e-4


class ProposalGroup(NamedTuple):
    """The proposals for one class in one image."""

    features: np.ndarray  # (n, weights), in the order of the config's keys
    soft_labels: np.ndarray  # (n,)


def compute_best_iou(xyxy, true_xyxy):
    return boxes.compute_iou(xyxy, np.reshape(true_xyxy, (-1, 4))).max(1, initial=0)


def build_group(features, keys, xyxy, true_xyxy):
    soft_labels = np.interp(compute_best_iou(xyxy, true_xyxy), IOU_RAMP, (0, 1))
    return ProposalGroup(np.column_stack([features[key] for key in keys]), soft_labels)


class BenchmarkSet:
    """One set's proposals and detector under the default config."""

    def __init__(self, set_name, work_directory):
        self.set_name, self.work_directory = set_name, work_directory
        self.training_set = training_set = load_training_set(set_name, work_directory)
        self.true_boxes = defaultdict(list)  # normalized, by image index and target index
        for box in load_true_boxes(set_name, training_set):
            xyxy = box.xyxy / training_set.images[box.image_index].box_scale
            self.true_boxes[box.image_index, box.target_index].append(xyxy)
        localization = localize_classes(training_set, DEFAULT_CONFIG)
        dataset, seed = localization.dataset, training_set.config.seed
        segmenter = make_segmenter(training_set.cache, training_set.config)
        class_indices = range(len(dataset.target_indices))
        proposal_set = collect_proposals(localization, class_indices, segmenter, seed)
        foregrounds = estimate_foreground(dataset, proposal_set, seed, DEFAULT_CONFIG)
        self.extent_cases = []  # the arguments of `select_extent`, and the true boxes
        for (image_index, class_index), (maps, proposals) in proposal_set.items():
            key = dataset.source_indices[image_index], dataset.target_indices[class_index]
            if self.true_boxes[key]:
                arguments = proposals, maps, foregrounds[image_index, class_index]
                self.extent_cases.append((arguments, self.true_boxes[key]))
        label_set = select_pseudo_labels(dataset, proposal_set, seed, DEFAULT_CONFIG)
        self.detector = train_detector(training_set, localization, label_set).detector

    def collect_extent_groups(self):
        return [
            build_group(
                compute_extent_features(*arguments, DEFAULT_CONFIG),
                DEFAULT_CONFIG.extent_weights,
                arguments[0].xyxy,
                true_xyxy,
            )
            for arguments, true_xyxy in self.extent_cases
        ]

    def collect_instance_groups(self):
        training_set, detector = self.training_set, self.detector

        def build_image_groups(image_index):
            image, fold = training_set.images[image_index], training_set.fold_indices[image_index]
            maps, detections, output = detector.compute_instance_inputs(
                image, training_set.cache, fold
            )
            groups = []
            for class_index in output.class_indices if output else ():
                class_detections = detections[detections.class_indices == class_index]
                xyxy, _, features = compute_instance_features(
                    maps, class_detections, output.proposals, detector.box_head, DEFAULT_CONFIG
                )
                true_xyxy = self.true_boxes[image_index, detector.target_indices[class_index]]
                groups.append(
                    build_group(features, DEFAULT_CONFIG.instance_weights, xyxy, true_xyxy)
                )
            return groups

        results = map_threaded(build_image_groups, range(len(training_set.images)), self.set_name)
        return [group for groups in results for group in groups]

    def evaluate_config(self, config):
        selected_ious = [
            compute_best_iou(select_extent(*arguments, config)[0][None], true_xyxy)
            for arguments, true_xyxy in self.extent_cases
        ]
        detector = replace(self.detector, config=config)
        ap50 = compute_unseen_ap50(self.set_name, self.work_directory, self.training_set, detector)
        return f"correct pseudo-labels {np.mean(np.array(selected_ious) >= 0.5):.1%}, AP50 {ap50}"


def fit_extent_weights(groups_by_set):
    """Maximize each group's expected soft label, in log space.

    scikit-learn has no softmax regression over groups of varying size.
    """
    usable_sets = [[g for g in groups if g.soft_labels.any()] for groups in groups_by_set]

    def compute_loss(weights):
        loss, gradient = EXTENT_L2_PENALTY * weights @ weights, 2 * EXTENT_L2_PENALTY * weights
        for groups in usable_sets:
            for features, soft_labels in groups:
                probabilities = np.exp(log_softmax(features @ weights))
                expected_label = probabilities @ soft_labels
                posterior = probabilities * soft_labels / expected_label
                group_weight = 1 / (len(groups) * len(usable_sets))
                loss -= group_weight * np.log(expected_label)
                gradient += group_weight * (probabilities - posterior) @ features
        return loss, gradient

    keys = DEFAULT_CONFIG.extent_weights
    weights = minimize(compute_loss, np.zeros(len(keys)), jac=True).x
    return dict(zip(keys, weights.round(1).tolist(), strict=True))


def fit_instance_weights(groups_by_set):
    """Fit soft labels by entering each proposal as both a weighted positive and negative."""
    features, soft_labels = (
        np.concatenate(column)
        for column in zip(*(group for groups in groups_by_set for group in groups), strict=True)
    )
    set_weights = [
        np.concatenate([np.full(len(g.features), len(g.features) ** -0.5) for g in groups])
        for groups in groups_by_set
    ]
    weights = np.concatenate([w / w.sum() for w in set_weights]) / len(set_weights)
    model = LogisticRegression(C=0.5 / INSTANCE_L2_PENALTY, fit_intercept=False, tol=1e-6).fit(
        np.vstack([features, features]),
        np.repeat([1, 0], len(features)),
        np.concatenate([weights * soft_labels, weights * (1 - soft_labels)]),
    )
    return dict(zip(DEFAULT_CONFIG.instance_weights, model.coef_[0].round(1).tolist(), strict=True))


def main():
    benchmarks = {
        name: BenchmarkSet(name, Path(sys.argv[1])) for name in sys.argv[2:] or DEFAULT_SETS
    }
    extent_groups = {name: data.collect_extent_groups() for name, data in benchmarks.items()}
    instance_groups = {name: data.collect_instance_groups() for name, data in benchmarks.items()}

    def fit_config(set_names):
        return replace(
            DEFAULT_CONFIG,
            extent_weights=fit_extent_weights([extent_groups[name] for name in set_names]),
            instance_weights=fit_instance_weights([instance_groups[name] for name in set_names]),
        )

    fitted = fit_config(benchmarks)
    print(f"extent_weights: {fitted.extent_weights}\ninstance_weights: {fitted.instance_weights}")
    for set_name, benchmark in benchmarks.items():
        print(f"{set_name}, default weights: {benchmark.evaluate_config(DEFAULT_CONFIG)}")
        print(f"{set_name}, fitted to all sets: {benchmark.evaluate_config(fitted)}")
        if other_sets := [name for name in benchmarks if name != set_name]:
            print(f"{set_name}, left out: {benchmark.evaluate_config(fit_config(other_sets))}")


if __name__ == "__main__":
    main()
