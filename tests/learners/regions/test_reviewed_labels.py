"""Reviewed boxes in the training sample and among the pseudo-labels."""

from types import SimpleNamespace

import numpy as np

from dipinto.learners.protocol import BoxAnnotation, Target, TrainingSet
from dipinto.learners.regions.config import DEFAULT_CONFIG
from dipinto.learners.regions.feature_dataset import sample_images
from dipinto.learners.regions.instance_labels import InstanceLabels
from dipinto.learners.regions.reviewed_labels import merge_reviewed_labels
from dipinto.learners.regions.training import ALL_REJECTED_REASON, train_detector

LEFT_BOX, RIGHT_BOX = np.array([[0, 0, 0.4, 1]]), np.array([[0.6, 0, 1, 1]])


def make_label_only_set(image_count, positive_count, reviewed_boxes=()):
    indices = np.arange(image_count)
    labels = 1.0 * (indices < positive_count)[:, None]
    images, targets = [None] * image_count, [Target("dog")]
    return TrainingSet(images, targets, labels, indices, indices % 4, reviewed_boxes=reviewed_boxes)


def make_rejection(xyxy):
    labels = InstanceLabels(np.zeros((0, 4)), np.zeros((0, 2)), np.array([0.0, 1.0]), 4.0, xyxy)
    return {(0, 0): labels}


def test_sample_keeps_negatives_however_many_images_were_reviewed():
    reviewed_boxes = [BoxAnnotation(index, 0, (0, 0, 9, 9)) for index in range(1700)]
    training_set = make_label_only_set(4000, 2000, reviewed_boxes)
    indices = sample_images(training_set, [0], 1850, DEFAULT_CONFIG)
    assert len(indices) == 1621
    assert (indices >= 2000).sum() > 300 and (indices < 1700).sum() >= 810


def test_rejection_removes_only_the_pseudo_label_that_it_overlaps():
    pseudo_labels = {(0, 0): InstanceLabels(LEFT_BOX, np.array([[1.0, 0.0]]), np.zeros(2))}
    disjoint, overlapping = (
        merge_reviewed_labels(pseudo_labels, make_rejection(xyxy), DEFAULT_CONFIG)[0, 0]
        for xyxy in (RIGHT_BOX, LEFT_BOX)
    )
    assert disjoint.xyxy.tolist() == LEFT_BOX.tolist()
    assert disjoint.negative_weights.tolist() == [0, 1]
    assert not len(overlapping.xyxy)


def test_class_whose_every_pseudo_label_was_rejected_fails_with_a_reason():
    localization = SimpleNamespace(
        dataset=SimpleNamespace(target_indices=[0]), config=DEFAULT_CONFIG
    )
    result = train_detector(make_label_only_set(40, 20), localization, make_rejection(LEFT_BOX))
    assert result.detector is None and result.failures == {0: ALL_REJECTED_REASON}
