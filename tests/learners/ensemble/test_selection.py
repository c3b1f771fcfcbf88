"""Selection of learners, with `regions` on synthetic feature maps and mock secondary learners."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from dipinto.learners import ensemble, graph
from dipinto.learners.ensemble.config import EnsembleConfig
from dipinto.learners.ensemble.graph_selection import (
    select_graph_targets,
    select_matched_targets,
    select_overriding_boxes,
)
from dipinto.learners.ensemble.selection import select_parts_classes
from dipinto.learners.graph import match_rate, screening
from dipinto.learners.parts import pseudo_label_training
from dipinto.learners.protocol import BoxAnnotation, TrainingResult


def set_match_rates(monkeypatch, match_rates, screened_targets=()):
    monkeypatch.setattr(screening, "screen_targets", lambda *_: screened_targets)
    monkeypatch.setattr(match_rate, "compute_match_rate", lambda *_: match_rates)


def make_localization(normalized_aps, positive_counts=()):
    """Class k is target 10 + k."""
    return SimpleNamespace(
        normalized_aps=dict(enumerate(normalized_aps)),
        target_indices=[10 + index for index in range(len(normalized_aps))],
        compute_peak_boxes=lambda *_: [],
        select_top_positives=lambda class_index: range(positive_counts[class_index]),
    )


def make_result(training_set, scores, training_boxes=()):
    """Return a secondary learner's result for target 0."""
    all_scores = np.full(training_set.image_labels.shape, np.nan)
    all_scores[:, 0] = scores
    return TrainingResult(object(), all_scores, {0: "mock"}, training_boxes=training_boxes)


def get_segmented_classes(result):
    return result.detector.members["regions"].detector.segmented_classes.tolist()


@pytest.mark.parametrize(
    ("match_rates", "expected"),
    [([0.5, 0.4, 0], [10]), ([1, 1, 0, 0], [10, 11]), ([1, 0, 0.5], [10, 11, 12]), ([], [])],
)
def test_graph_runs_for_matched_classes_or_for_all_if_a_majority(
    monkeypatch, match_rates, expected
):
    set_match_rates(monkeypatch, match_rates)
    localization = make_localization([0.9] * len(match_rates))
    assert select_matched_targets(None, localization, EnsembleConfig()) == expected
    assert select_graph_targets(None, localization, expected) == expected


def test_graph_runs_for_all_classes_if_one_passes_the_screening(monkeypatch):
    set_match_rates(monkeypatch, [], screened_targets=[11])
    assert select_graph_targets(None, make_localization([0.9] * 3), []) == [10, 11, 12]


@pytest.mark.parametrize(
    ("regions_xyxy", "first_image", "is_overriding"),
    [
        ((0, 0, 90, 90), 0, True),
        ((40, 40, 90, 90), 0, True),
        ((9, 9, 32, 32), 3, True),
        ((9, 9, 32, 32), 0, False),
        ((12, 12, 18, 18), 0, False),
    ],
    ids=["context", "apart", "other images", "same object", "detail"],
)
def test_graph_boxes_override_only_larger_boxes_that_they_do_not_match(
    regions_xyxy, first_image, is_overriding
):
    graph_boxes = [
        BoxAnnotation(k, target, (10, 10, 30, 30)) for target in (0, 1) for k in range(3)
    ]
    regions_boxes = [BoxAnnotation(first_image + k, 0, regions_xyxy) for k in range(3)]
    overriding = select_overriding_boxes(graph_boxes, regions_boxes, [0], EnsembleConfig())
    assert overriding == graph_boxes[: 3 * is_overriding]


def test_parts_runs_for_weak_unmatched_classes_with_enough_positives():
    localization = make_localization([0.2, 0.5, 0.4, 0.45, 0.3, 0.1], [40, 99, 99, 39, 99, 99])
    assert select_parts_classes(localization, [14], EnsembleConfig()) == [2, 0, 5]
    assert select_parts_classes(localization, [14], EnsembleConfig(parts_max_classes=2)) == [2, 0]


def test_significant_graph_is_fused_and_replaces_the_segmenter(scenes, monkeypatch):
    training_set, graph_inputs = scenes.make_training_set(), []

    def train_mock_graph(subset):
        graph_inputs.append(subset)
        return make_result(subset, subset.image_labels[:, 0])

    set_match_rates(monkeypatch, [1, 0])
    monkeypatch.setattr(graph, "learn", train_mock_graph)
    result = ensemble.learn(training_set, EnsembleConfig(regions=scenes.config))
    assert np.isnan(graph_inputs[0].image_labels[:, 1]).all() and graph_inputs[0].pseudo_labels
    assert result.detector.members["graph"].calibration.any(1).tolist() == [True, False]
    assert get_segmented_classes(result) == [1]
    assert result.choices[0].endswith("; graph: mock") and "graph" not in result.choices[1]


@pytest.mark.parametrize("has_detector", [True, False])
def test_segmenter_stays_enabled_for_a_class_whose_graph_fails(scenes, monkeypatch, has_detector):
    training_set = scenes.make_training_set()
    graph_result = make_result(training_set, np.random.default_rng(0).random(48))
    if not has_detector:
        graph_result = replace(graph_result, detector=None, choices={}, failures={0: "no graph"})
    set_match_rates(monkeypatch, [1, 0])
    monkeypatch.setattr(graph, "learn", lambda _: graph_result)
    result = ensemble.learn(training_set, EnsembleConfig(regions=scenes.config))
    assert list(result.detector.members) == ["regions"] and not result.failures
    assert get_segmented_classes(result) == [0, 1]


def test_parts_boxes_replace_the_pseudo_labels_of_regions(scenes, monkeypatch):
    training_set, thresholds = scenes.make_training_set(), {}

    def train_mock_parts(subset, min_normalized_aps):
        thresholds.update(min_normalized_aps)
        training_boxes = scenes.annotate_top_halves(subset, 0, 15)
        return make_result(subset, subset.image_labels[:, 0], training_boxes)

    set_match_rates(monkeypatch, [0, 0])
    monkeypatch.setattr(pseudo_label_training, "learn", train_mock_parts)
    config = EnsembleConfig(scenes.config, parts_max_normalized_ap=2, parts_min_positives=8)
    result = ensemble.learn(training_set, config)
    assert thresholds == pytest.approx({0: 0.6, 1: 0.6})
    assert result.choices[0].endswith("boxes from 15 pictures; parts: mock")
    assert "boxes from 12 pictures" in result.choices[1] and get_segmented_classes(result) == [1]


def test_small_graph_boxes_replace_the_pseudo_labels_of_regions(scenes, monkeypatch):
    training_set = scenes.make_training_set()

    def shrink_box(box):
        x0, y0, x1, y1 = box.xyxy
        return replace(box, xyxy=(x0, y0, (x0 + x1) / 2, y1))

    boxes = [shrink_box(box) for box in scenes.annotate_top_halves(training_set, 0, 15)]
    set_match_rates(monkeypatch, [0, 0], screened_targets=[0])
    monkeypatch.setattr(graph, "learn", lambda s: make_result(s, s.image_labels[:, 0], boxes))
    result = ensemble.learn(training_set, EnsembleConfig(regions=scenes.config))
    assert result.choices[0].endswith("boxes from 15 pictures; graph: mock")
    assert "boxes from 12 pictures" in result.choices[1]
