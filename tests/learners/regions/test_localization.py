"""Stages 1 and 2 on synthetic feature maps."""

import os
from dataclasses import replace

import numpy as np
import pytest

from dipinto.learners.regions import feature_dataset
from dipinto.learners.regions.localization import localize_classes
from dipinto.store.cache import Cache


@pytest.fixture(scope="module")
def training_set(scenes):
    return scenes.make_training_set()


@pytest.fixture(scope="module")
def localization(scenes, training_set):
    return localize_classes(training_set, scenes.config)


def test_stored_features_are_whitened_and_normalized(localization):
    dataset = localization.dataset
    features = np.vstack([dataset.get_feature_map(i).features for i in range(len(dataset))])
    assert np.linalg.norm(features, axis=1).mean() == pytest.approx(1, abs=0.1)
    # Before whitening, the background's axis gives the mean feature a norm of about 0.85.
    assert np.linalg.norm(features.mean(0)) < 0.3


def test_peak_boxes_lie_on_the_objects(scenes, training_set, localization):
    assert localization.dataset.patch_count == scenes.config.patch_count
    assert localization.normalized_aps == pytest.approx({0: 1, 1: 1})
    annotations = localization.compute_peak_boxes(1, 10)
    assert len(annotations) == 10
    for box in annotations:
        image = training_set.images[box.image_index]
        assert box.target_index == 1 and training_set.image_labels[box.image_index, 1] == 1
        assert scenes.compute_true_iou(image, box.xyxy / image.box_scale) > 0.3


def test_top_positives_exclude_a_wrongly_labeled_image(scenes, training_set):
    labels = training_set.image_labels.copy()
    labels[2, 0] = 1  # image 2 shows no object
    localization = localize_classes(replace(training_set, image_labels=labels), scenes.config)
    assert sorted(localization.select_top_positives(0)) == list(range(0, 48, 3))


def test_out_of_fold_scores_do_not_depend_on_their_own_labels(scenes, training_set, localization):
    in_fold, labels = training_set.fold_indices == 1, training_set.image_labels.copy()
    labels[in_fold] = 1 - labels[in_fold]
    config = replace(scenes.config, fine_patch_count=scenes.config.patch_count)
    changed = localize_classes(replace(training_set, image_labels=labels), config).classifier
    expected = localization.classifier.out_of_fold_scores
    np.testing.assert_array_equal(changed.out_of_fold_scores[in_fold], expected[in_fold])
    assert np.abs(changed.out_of_fold_scores - expected)[~in_fold].mean() > 0.1


@pytest.mark.parametrize("core_count", [1, 5])
def test_mil_result_is_independent_of_the_core_count(
    scenes, training_set, localization, monkeypatch, core_count
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(core_count), raising=False)
    actual, expected = (
        localize_classes(training_set, scenes.config).classifier,
        localization.classifier,
    )
    np.testing.assert_array_equal(actual.weights, expected.weights)
    np.testing.assert_array_equal(actual.out_of_fold_scores, expected.out_of_fold_scores)


def test_small_objects_switch_to_the_fine_resolution(scenes, tmp_path, monkeypatch):
    training_set = replace(scenes.make_training_set(size=(0.14, 0.14)), cache=Cache(tmp_path))
    config, patch_counts = replace(scenes.config, patch_count=16, fine_patch_count=256), []

    def record_extraction(*arguments):
        patch_counts.append(arguments[-1])
        return scenes.extract_patches(*arguments)

    monkeypatch.setattr(feature_dataset, "extract_patches", record_extraction)
    localization = localize_classes(training_set, config)
    assert set(patch_counts) == {16, 256} and localization.dataset.patch_count == 256
    assert min(localization.normalized_aps[index] for index in (0, 1)) > 0.9
    patch_counts.clear()
    localize_classes(training_set, config)  # the cache holds the coarse result
    assert set(patch_counts) == {256}
