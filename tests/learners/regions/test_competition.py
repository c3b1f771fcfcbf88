"""Two co-occurring classes that took one region, on synthetic feature maps."""

from dataclasses import replace

import numpy as np
import pytest

from dipinto.core.boxes import compute_iou
from dipinto.core.config import NO_TEXT_MODEL, ProjectConfig
from dipinto.learners.protocol import BoxAnnotation, Target, TrainingSet
from dipinto.learners.regions import competition
from dipinto.learners.regions.instance_labels import encode_annotations
from dipinto.learners.regions.localization import localize_classes

TRUE_BOXES = np.array([[1, 2, 5, 8], [7, 4, 11, 10]]) / 12
WINNER, LOSER, PAIR_COUNT = 0, 1, 16


@pytest.fixture(scope="module")
def contest(scenes):
    """16 images show both classes, 6 each show one, and 20 neither. Both took class 0's box."""
    labels = np.repeat([[1.0, 1], [1, 0], [0, 1], [0, 0]], [PAIR_COUNT, 6, 6, 20], axis=0)
    images = [
        scenes.add_image(*[(index, TRUE_BOXES[index], False) for index in np.flatnonzero(row)])
        for row in labels
    ]
    indices = np.arange(len(images))
    training_set = TrainingSet(images, [Target("cat"), Target("dog")], labels, indices, indices % 4)
    localization = localize_classes(training_set, replace(scenes.config, region_count=12))
    box = tuple(TRUE_BOXES[WINNER] * images[0].box_scale)
    annotations = [BoxAnnotation(i, target, box) for i in range(PAIR_COUNT) for target in (0, 1)]
    label_set = encode_annotations(localization.dataset, annotations, 1.0, localization.config)
    return training_set, localization, label_set


def reassign_with_meaning(contest, monkeypatch, meant_xyxy):
    """Replace the text model with one whose logit is proportional to the IoU with `meant_xyxy`."""

    def score_box_sets(training_set, target, images, box_sets, config):
        arrays = [np.array(list(box_set.values())) for box_set in box_sets]
        return np.array([10 * compute_iou(xyxy, meant_xyxy[None]).mean() for xyxy in arrays])

    monkeypatch.setattr(competition, "score_box_sets", score_box_sets)
    return competition.reassign_contested_labels(*contest)


def test_class_that_the_shared_region_predicts_better_wins(contest):
    assert competition.find_contests(*contest[1:]) == {LOSER: WINNER}


def test_loser_moves_to_the_region_that_its_label_means(contest, monkeypatch):
    result = reassign_with_meaning(contest, monkeypatch, TRUE_BOXES[LOSER])
    for class_index in (WINNER, LOSER):
        xyxy = np.vstack([labels.xyxy for key, labels in result.items() if key[1] == class_index])
        assert len(xyxy) >= 10 and compute_iou(xyxy, TRUE_BOXES[[class_index]]).min() > 0.7


def test_two_labels_that_mean_one_region_both_keep_it(contest, monkeypatch):
    assert reassign_with_meaning(contest, monkeypatch, TRUE_BOXES[WINNER]) is contest[2]


def test_no_class_moves_without_a_text_model(contest):
    training_set = replace(contest[0], config=ProjectConfig(text_model=NO_TEXT_MODEL))
    assert competition.reassign_contested_labels(training_set, *contest[1:]) is contest[2]
