"""Stages 4 and 5, poses and reviewed boxes, on synthetic feature maps."""

from dataclasses import replace

import numpy as np
import pytest

from dipinto.core import boxes
from dipinto.learners import regions
from dipinto.learners.regions import grid, proposals
from dipinto.learners.regions.box_detection import apply_box_voting
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.training import INDISTINCT_POSE_REASON

BOX = [0.2, 0.3, 0.5, 0.8]
VISIBLE_POSE, RANDOM_POSE = 2, 3  # target indices


@pytest.fixture(scope="module")
def training_set(scenes):
    training_set, is_even = scenes.make_training_set(), np.arange(48) % 2 == 0
    training_set = scenes.add_pose_target(training_set, "seated", 0, is_even)
    return scenes.add_pose_target(training_set, "running", 1, is_even)


@pytest.fixture(scope="module")
def result(scenes, training_set):
    return regions.learn(
        training_set, replace(scenes.config, classifier_steps=100, classifier_learning_rate=0.6)
    )


def detect_top_boxes(detector, image, target_index, count=1):
    detections = detector.detect(image, None)
    rows = np.flatnonzero(detections.target_index == target_index)
    return detections.xyxy[rows[np.argsort(-detections.score[rows])[:count]]] / image.box_scale


def test_out_of_fold_scores_separate_the_labels(training_set, result):
    for scores in (result.out_of_fold_scores, result.first_stage_scores):
        for class_index in (0, 1):
            is_positive = training_set.image_labels[:, class_index] == 1
            assert scores[is_positive, class_index].min() > scores[~is_positive, class_index].max()


def test_stage_4_detects_each_class_in_a_new_image(scenes, result):
    true_xyxy = np.array([[0.05, 0.1, 0.35, 0.6], [0.6, 0.4, 0.9, 0.9]])
    image = scenes.add_image((0, true_xyxy[0], False), (1, true_xyxy[1], False))
    detector = replace(result.detector, segmented_classes=np.zeros(0, int))
    xyxy = np.vstack([detect_top_boxes(detector, image, index) for index in (0, 1)])
    assert boxes.compute_iou(xyxy, true_xyxy).diagonal().min() > 0.5


def test_box_head_moves_jittered_boxes_towards_the_object(scenes, result):
    true_xyxy, class_indices = np.array([BOX]), np.ones(40, int)
    maps = result.detector.compute_instance_inputs(scenes.add_image((1, BOX, False)), None, -1)[0]
    xyxy = true_xyxy + np.random.default_rng(0).uniform(-0.12, 0.12, (40, 4))
    roi_features = maps.pool_rois(xyxy, class_indices)[0]
    box_deltas, fit_logits = result.detector.box_head.predict_deltas(roi_features, class_indices)
    moved = xyxy + box_deltas * grid.compute_box_sizes(xyxy)
    before, after = (boxes.compute_iou(batch, true_xyxy)[:, 0] for batch in (xyxy, moved))
    assert after.mean() > before.mean() + 0.05
    assert np.corrcoef(fit_logits, before)[0, 1] > 0.3


def test_stage_5_separates_touching_instances(scenes, result):
    true_xyxy = np.array([[0.1, 0.1, 0.4, 0.6], [0.4, 0.35, 0.7, 0.85]])
    image = scenes.add_image(*[(1, box, False) for box in true_xyxy])
    xyxy = detect_top_boxes(result.detector, image, 1, count=2)
    assert boxes.compute_iou(xyxy, true_xyxy).max(0).min() > 0.8
    unsegmented = replace(result.detector, segmented_classes=np.zeros(0, int))
    xyxy = detect_top_boxes(unsegmented, image, 1, count=2)
    assert boxes.compute_iou(xyxy, true_xyxy).max(0).min() < 0.8


def test_image_with_no_likely_class_is_not_segmented(scenes, result, monkeypatch):
    monkeypatch.setattr(proposals, "predict_masks", lambda *_: pytest.fail("segmenter was called"))
    assert result.detector.detect(scenes.add_image(), None).score.max() < 0


def test_only_a_visible_pose_is_trained_and_predicted(scenes, result):
    assert result.failures == {RANDOM_POSE: INDISTINCT_POSE_REASON}
    posed, unposed = (scenes.add_image((0, BOX, has_pose)) for has_pose in (True, False))
    assert (
        scenes.compute_true_iou(posed, detect_top_boxes(result.detector, posed, VISIBLE_POSE)) > 0.8
    )
    assert VISIBLE_POSE not in result.detector.detect(unposed, None).target_index


def test_loaded_detector_gives_the_same_detections(scenes, training_set, result):
    loaded = regions.load(result.detector.to_tensors(), training_set.config, scenes.config)
    image = scenes.add_image((0, BOX, True))
    expected, actual = result.detector.detect(image, None), loaded.detect(image, None)
    np.testing.assert_equal(vars(actual), vars(expected))


def test_reviewed_boxes_redefine_one_class_and_disable_its_stage_5(scenes, monkeypatch):
    def predict_whole_objects(*arguments):
        return scenes.predict_masks(*arguments)[:, [0, 0, 0]]

    monkeypatch.setattr(proposals, "predict_masks", predict_whole_objects)
    training_set = scenes.make_training_set()
    reviewed_boxes = scenes.annotate_top_halves(training_set, 1, 14)[::3]
    result = regions.learn(replace(training_set, reviewed_boxes=reviewed_boxes), scenes.config)
    assert "boxes from 5 pictures" in result.choices[1]
    heights = [
        np.ptp(
            detect_top_boxes(result.detector, scenes.add_image((index, BOX, False)), index)[0, 1::2]
        )
        for index in (0, 1)
    ]
    assert heights == pytest.approx([0.5, 0.25], abs=0.07)
    assert result.detector.segmented_classes.tolist() == [0]


def test_box_voting_averages_neighbors_and_flags_nested_boxes():
    xyxy = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [2, 2, 5, 5], [20, 0, 30, 10]], float)
    scores = np.log([0.6, 0.2, 0.1, 0.3])
    kept, voted_xyxy, is_nested = apply_box_voting(xyxy, scores, 0.35, RegionsConfig())
    assert kept.tolist() == [0, 3, 2] and is_nested.tolist() == [False, False, True]
    assert voted_xyxy[0] == pytest.approx([0.25, 0, 10.25, 10])
