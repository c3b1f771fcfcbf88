from dataclasses import replace

import numpy as np
import pytest

from dipinto.core.images import open_image
from dipinto.learners.parts.bags import sample_cluster
from dipinto.learners.parts.config import DEFAULT_CONFIG, PartsConfig
from dipinto.learners.protocol import BoxAnnotation, Target, TrainingSet


@pytest.fixture
def blank_training_set():
    labels = np.array([1, 1, 1, 1, 0.5, 0.5, np.nan, 0, 0, 0])[:, None]
    images, indices = [open_image(np.zeros((8, 8), np.uint8), "a")] * 10, np.arange(10)
    return TrainingSet(images, [Target("a")], labels, indices, indices % 2)


def test_doubtful_labels_are_excluded_unless_a_box_is_accepted(blank_training_set):
    reviewed = replace(blank_training_set, reviewed_boxes=[BoxAnnotation(5, 0, (0, 0, 4, 4))])
    bags = sample_cluster(reviewed, 0, DEFAULT_CONFIG).bags
    assert sorted(bags.image_indices[bags.is_positive]) == [0, 1, 2, 3, 5]
    assert sorted(bags.image_indices[~bags.is_positive]) == [7, 8, 9]


@pytest.mark.parametrize("image_index", [1, 3, 9])
def test_an_accepted_box_is_sampled_first_within_its_folds_limit(blank_training_set, image_index):
    box = BoxAnnotation(image_index, 0, (0, 0, 4, 4))
    reviewed = replace(blank_training_set, reviewed_boxes=[box])
    bags = sample_cluster(reviewed, 0, PartsConfig(max_positive_images=2)).bags
    positives = bags[bags.is_positive]
    assert positives.fold_indices.tolist() == [0, 1]
    assert positives.image_indices[1] == image_index
