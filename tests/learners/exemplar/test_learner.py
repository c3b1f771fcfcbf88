"""The learner on synthetic patch features, with the shipped box head."""

import zlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from dipinto.core.boxes import compute_iou
from dipinto.core.config import ProjectConfig
from dipinto.core.images import LazyImage
from dipinto.features.patches import PatchFeatures
from dipinto.features.whitening import normalize_l2
from dipinto.learners import exemplar
from dipinto.learners.exemplar import background, detector, feature_source
from dipinto.learners.exemplar.config import ExemplarConfig
from dipinto.learners.exemplar.feature_map import FeatureMap
from dipinto.learners.protocol import BoxAnnotation, Target, TrainingSet
from dipinto.store.cache import Cache

SIDE, CHANNEL_COUNT = 100, 64
CONFIG = ExemplarConfig(
    patch_count=400, fine_patch_count=900, background_image_count=8, hard_patch_weight=0.1
)
AXES = np.eye(CHANNEL_COUNT, dtype=np.float32)
# By kind: the features of an object's left and right half. A lynx resembles a cat.
HALVES = {
    "cat": (AXES[0] + AXES[1], AXES[0] + AXES[2]),
    "mirrored cat": (AXES[0] + AXES[2], AXES[0] + AXES[1]),
    "lynx": (AXES[0] + AXES[1] + AXES[3], AXES[0] + AXES[2] + AXES[3]),
    "dog": (AXES[4] + AXES[5], AXES[4] + AXES[6]),
    "owl": (AXES[7] + AXES[8], AXES[7] + AXES[9]),
}
BOXES = (10, 10, 40, 50), (50, 40, 90, 90), (20, 45, 55, 90)
CONTENTS = {}  # by content key: (kind, xyxy in pixels)


def make_image(*objects):
    key = f"{zlib.crc32(repr(objects).encode()):08x}"
    CONTENTS[key] = objects
    return LazyImage(key, Path(key), key, SIDE, SIDE)


def extract_patches(image, cache, project_config, patch_count):
    def compute_features():
        side, rng = round(patch_count**0.5), np.random.default_rng(int(image.content_key, 16))
        scenery = rng.integers(16, CHANNEL_COUNT, (5, 5)).repeat(side // 5, 0).repeat(side // 5, 1)
        features = 1.4 * AXES[scenery]
        for kind, xyxy in CONTENTS[image.content_key]:
            if kind in HALVES:
                x0, y0, x1, y1 = np.rint(np.array(xyxy) * side / SIDE).astype(int)
                middle = (x0 + x1) // 2
                features[y0:y1, x0:middle], features[y0:y1, middle:x1] = HALVES[kind]
        features += AXES[15] + 0.07 * rng.standard_normal(features.shape, np.float32)
        return normalize_l2(features.reshape(patch_count, -1)).reshape(features.shape)

    features = cache.get_array(f"patches-{patch_count}", image.content_key, compute_features)
    return PatchFeatures(features, np.zeros(features.shape[:2], np.float32))


@pytest.fixture(autouse=True)
def synthetic_backbone(monkeypatch):
    monkeypatch.setattr(feature_source, "extract_patches", extract_patches)
    monkeypatch.setattr(detector, "extract_patches", extract_patches)
    monkeypatch.setattr(background, "load_backbone", lambda _: SimpleNamespace(identity="test"))


def make_training_set(*examples, unlabeled=(), **options):
    """Each example is (kind, xyxy, target index, is positive), in an image of its own."""
    images = [make_image((kind, xyxy)) for kind, xyxy, _, _ in examples] + list(unlabeled)
    images += [make_image(("empty", index)) for index in range(8)]
    boxes = [BoxAnnotation(i, t, xyxy, p) for i, (_, xyxy, t, p) in enumerate(examples)]
    indices, labels = np.arange(len(images)), np.full((len(images), 2), np.nan)
    targets = [Target("cat"), Target("dog")]
    return TrainingSet(images, targets, labels, indices, indices, reviewed_boxes=boxes, **options)


def list_examples(kind, target_index=0, is_positive=True):
    return [(kind, xyxy, target_index, is_positive) for xyxy in BOXES]


def compute_top_logit(training_set, kind):
    trained = exemplar.learn(training_set, CONFIG).detector
    return trained.detect(make_image((kind, (30, 20, 65, 65))), Cache()).score.max()


def compute_patch_response(training_set, kind):
    model = exemplar.learn(training_set, CONFIG).detector.models[0]
    patch = normalize_l2(HALVES[kind] + AXES[15]).mean(0)
    return patch @ model.filters[:, 0] + model.filter_bias[0]


def test_finds_every_instance_in_either_facing_and_nothing_else():
    result = exemplar.learn(make_training_set(*list_examples("cat")), CONFIG)
    true_xyxy = np.array([(5, 5, 35, 45), (55, 45, 95, 95)], float)
    objects = ("cat", true_xyxy[0]), ("mirrored cat", true_xyxy[1]), ("dog", (5, 55, 40, 95))
    detections = result.detector.detect(make_image(*objects), Cache())
    probable = detections.xyxy[detections.score > -1]
    assert len(probable) == 2
    assert compute_iou(true_xyxy, probable).max(1).min() > 0.7
    assert list(result.failures) == [1]
    assert "3 of 3" in result.choices[0]
    assert result.box_probabilities[0] == pytest.approx(0.8)


def test_held_out_detections_ignore_their_own_image():
    examples = [*list_examples("cat"), ("owl", BOXES[0], 0, True)]
    result = exemplar.learn(make_training_set(*examples), CONFIG)
    held_out = result.held_out_detections[0]
    assert [held_out[index].score.max() > 0 for index in range(4)] == [True, True, True, False]
    assert compute_iou(held_out[1].xyxy[:1], np.array(BOXES[1:2], float)).item() > 0.7
    assert result.out_of_fold_scores[1, 0] == held_out[1].score[0]


def test_unrelated_examples_fail_validation():
    examples = [(kind, BOXES[0], 0, True) for kind in ("cat", "dog", "owl")]
    result = exemplar.learn(make_training_set(*examples), CONFIG)
    assert "show the same thing" in result.failures[0]
    assert result.box_probabilities[0] < 0.5


def test_one_example_is_usable_but_not_validated():
    training_set = make_training_set(list_examples("cat")[0])
    result = exemplar.learn(training_set, CONFIG)
    assert "not validated" in result.choices[0]
    assert 0 not in result.failures
    assert result.held_out_detections[0] == {}
    assert compute_top_logit(training_set, "cat") > 0 > compute_top_logit(training_set, "dog")


def test_rejected_boxes_are_hard_negatives():
    cats = list_examples("cat")
    before = make_training_set(*cats)
    after = make_training_set(*cats, *list_examples("lynx", is_positive=False))
    assert compute_top_logit(before, "lynx") > 0 > compute_top_logit(after, "lynx")
    assert compute_top_logit(after, "cat") > 0


def test_images_whose_caption_lacks_the_name_are_hard_negatives():
    lynxes = [make_image(("lynx", xyxy)) for xyxy in BOXES]
    uncaptioned = make_training_set(*list_examples("cat"), unlabeled=lynxes)
    unmentioned = replace(uncaptioned, image_labels=np.zeros_like(uncaptioned.image_labels))
    captioned = replace(uncaptioned, image_labels=unmentioned.image_labels.copy())
    captioned.image_labels[:3, 0] = 1
    baseline, without_mentions, with_mentions = (
        compute_patch_response(s, "lynx") for s in (uncaptioned, unmentioned, captioned)
    )
    assert with_mentions < baseline - 0.05
    assert without_mentions == baseline


@pytest.mark.parametrize(("kind", "is_used"), [("lynx", True), ("dog", False)])
def test_pseudo_labels_count_only_if_they_resemble_the_examples(kind, is_used):
    unlabeled = [make_image((kind, xyxy)) for xyxy in BOXES]
    training_set = make_training_set(*list_examples("cat"), unlabeled=unlabeled)
    pseudo_labels = [BoxAnnotation(3 + index, 0, xyxy) for index, xyxy in enumerate(BOXES)]
    gain = compute_patch_response(replace(training_set, pseudo_labels=pseudo_labels), kind)
    gain -= compute_patch_response(training_set, kind)
    assert gain > 0.05 if is_used else gain == 0


def test_model_is_independent_of_other_targets_and_of_box_order():
    both = make_training_set(*list_examples("dog", 0), *list_examples("cat", 1))
    alone = replace(both, reviewed_boxes=both.reviewed_boxes[:2:-1])
    first, second = (exemplar.learn(s, CONFIG).detector.models[1] for s in (both, alone))
    np.testing.assert_array_equal(first.filters, second.filters)


def test_fine_patches_serve_small_boxes_or_are_used_because_they_are_cached(tmp_path):
    examples = ("cat", BOXES[0], 0, True), ("dog", (10, 10, 20, 20), 1, True)
    training_set = make_training_set(*examples)
    models = exemplar.learn(training_set, CONFIG).detector.models
    assert [model.patch_count for model in models.values()] == [400, 900]
    for image in training_set.images:
        extract_patches(image, Cache(tmp_path), None, 900)
    models = exemplar.learn(replace(training_set, cache=Cache(tmp_path)), CONFIG).detector.models
    assert [model.patch_count for model in models.values()] == [900, 900]


def test_stored_detector_gives_the_same_boxes_and_rejects_damaged_tensors():
    training_set = make_training_set(*list_examples("cat", 1))
    trained, image = exemplar.learn(training_set, CONFIG).detector, training_set.images[0]
    tensors = trained.to_tensors()
    restored = exemplar.load(tensors, ProjectConfig(), CONFIG).detect(image, Cache())
    np.testing.assert_array_equal(restored.xyxy, trained.detect(image, Cache()).xyxy)
    assert set(restored.target_index) == {1}
    for key, array in tensors.items():
        with pytest.raises(ValueError, match=key):
            exemplar.load(tensors | {key: np.full_like(array, -(10**7))}, ProjectConfig())


def test_feature_memory_is_bounded_and_keeps_hits_in_repeated_scans():
    patches = extract_patches(make_image(), Cache(), None, 400)
    memory, computed = feature_source.FeatureMemory(3 * patches.features.size), []

    def compute_features():
        computed.append(True)
        return FeatureMap.from_patches(patches)

    for key in "abcde" * 2:
        features = memory.get_features((key, 400), compute_features)
    assert sum((key, 400) in memory for key in "abcde") == 3
    assert len(computed) == 8
    np.testing.assert_allclose(features.patches, patches.features.reshape(400, -1), atol=0.02)
