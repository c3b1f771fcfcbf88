"""The whole learner, on synthetic stamps pasted over clutter at random rotations and scales."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from safetensors import numpy as safetensors

from dipinto.core.boxes import compute_iou
from dipinto.core.config import ProjectConfig
from dipinto.core.images import open_image
from dipinto.features import keypoints
from dipinto.learners import graph
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.correspondence import PointBags
from dipinto.learners.graph.estimation import GraphEstimator
from dipinto.learners.graph.image_representation import build_points, concatenate_points
from dipinto.learners.graph.improvement import GraphOptimizer
from dipinto.learners.graph.instance_detection import detect_instances
from dipinto.learners.graph.match_rate import compute_match_rate
from dipinto.learners.graph.merging import merge_or_append
from dipinto.learners.graph.screening import ScreeningConfig, screen_targets
from dipinto.learners.graph.training import train_detector
from dipinto.learners.protocol import BoxAnnotation, Target, TrainingSet
from dipinto.store.cache import Cache
from dipinto.store.schema.graph import KEYPOINT_DENSITY_KEY

IMAGE_SIZE, STAMP_SIZE, IMAGE_COUNT = 260, 100, 72
RED, GREEN, TWO_DESIGNS, ABSENT = range(4)  # target indices
CONFIG = GraphConfig(
    keypoint_density=keypoints.KeypointDensity(IMAGE_SIZE**2, 2500),  # no upscaling, for speed
    calibration_image_count=3,
    max_codebook_descriptors=8000,
    max_vertices=40,
    max_seeds=6,
    max_improved_seeds=3,
)


def draw_triangles(seed, size, count):
    rng = np.random.default_rng(seed)
    gray = np.full((size, size), 128, np.uint8)
    for _ in range(count):
        corners = rng.uniform(0, size, 2) + rng.uniform(-16, 16, (3, 2))
        cv2.fillPoly(gray, [corners.astype(np.int32)], int(rng.integers(256)), cv2.LINE_AA)
    return gray


def make_stamp(seed, tint=(1, 1, 1)):
    interior = draw_triangles(seed, STAMP_SIZE - 6, 70)
    gray = cv2.copyMakeBorder(interior, 3, 3, 3, 3, cv2.BORDER_CONSTANT)
    return (gray[..., None] * np.array(tint)).astype(np.uint8)


BORDERLESS_STAMP = np.dstack([draw_triangles(3, STAMP_SIZE, 90)] * 3)
# The first two have the same gray levels, and differ only in color.
STAMPS = [
    make_stamp(1, (1, 0.4, 0.4)),
    make_stamp(1, (0.3, 0.757, 0.4)),
    make_stamp(2),
    BORDERLESS_STAMP,
]


def paste_stamp(pixels, stamp, center, angle=0, scale=1):
    """Paste in place, and return the stamp's xyxy box."""
    matrix = cv2.getRotationMatrix2D((STAMP_SIZE / 2, STAMP_SIZE / 2), angle, scale)
    matrix[:, 2] += np.array(center) - STAMP_SIZE / 2
    cv2.warpAffine(stamp, matrix, pixels.shape[1::-1], pixels, borderMode=cv2.BORDER_TRANSPARENT)
    corners = np.array([[x, y, 1] for x in (0, STAMP_SIZE) for y in (0, STAMP_SIZE)]) @ matrix.T
    return np.concatenate([corners.min(0), corners.max(0)])


def make_clutter(seed):
    return np.repeat(draw_triangles(100 + seed, IMAGE_SIZE, 60)[..., None], 3, axis=2)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """A training set, and the true box of each image."""
    rng = np.random.default_rng(0)
    images, boxes, labels = [], [], np.zeros((IMAGE_COUNT, 4))
    for index in range(IMAGE_COUNT):
        pixels, stamp_index = make_clutter(index), index % 4
        center, angle, scale = rng.uniform(90, 170, 2), rng.uniform(0, 360), rng.uniform(0.8, 1.2)
        boxes.append(paste_stamp(pixels, STAMPS[stamp_index], center, angle, scale))
        images.append(open_image(pixels, str(index)))
        labels[index, min(stamp_index, TWO_DESIGNS)] = 1
    labels[rng.permutation(IMAGE_COUNT)[:12], ABSENT] = 1
    targets = [Target(label) for label in ("red", "green", "two designs", "absent")]
    indices, cache = np.arange(IMAGE_COUNT), Cache(tmp_path_factory.mktemp("cache"))
    return TrainingSet(images, targets, labels, indices, indices // 4 % 3, cache=cache), boxes


@pytest.fixture(scope="module")
def training_set(dataset):
    return dataset[0]


@pytest.fixture(scope="module")
def result(training_set):
    return train_detector(training_set, CONFIG)


def select_target(training_set, target_index, **changes):
    targets = [training_set.targets[target_index]]
    labels = training_set.image_labels[:, [target_index]]
    return replace(training_set, targets=targets, image_labels=labels, **changes)


def run_detector(result, pixels):
    return result.detector.detect(open_image(pixels, "new"), Cache())


def compute_top_iou(detections, xyxy):
    return compute_iou(detections.xyxy[[detections.score.argmax()]], xyxy[None]).item()


@pytest.mark.parametrize("angle, scale", [(0, 1), (77, 0.65), (180, 1.2), (305, 1.7)])
@pytest.mark.parametrize("stamp_index", range(4))
def test_each_stamp_is_localized_at_any_rotation_and_scale(result, stamp_index, angle, scale):
    pixels = make_clutter(999)
    box = paste_stamp(pixels, STAMPS[stamp_index], (130, 130), angle, scale)
    detections = run_detector(result, pixels)
    assert detections.target_index[detections.score.argmax()] == min(stamp_index, TWO_DESIGNS)
    assert compute_top_iou(detections, box) > 0.7


def test_stamp_with_inverted_intensities_is_detected(result):
    pixels = make_clutter(999)
    box = paste_stamp(pixels, 255 - STAMPS[2], (130, 130), 40)
    detections = run_detector(result, pixels)
    assert detections.score.max() > 1
    assert compute_top_iou(detections, box) > 0.7


def test_half_occluded_stamp_gets_its_full_box(result):
    pixels = make_clutter(999)
    box = paste_stamp(pixels, STAMPS[2], (130, 130))
    pixels[:, 130:] = make_clutter(998)[:, 130:]
    detections = run_detector(result, pixels)
    assert detections.score.max() > 1
    assert compute_top_iou(detections, box) > 0.7


def test_multiple_instances_are_detected_once_each(result):
    pixels = make_clutter(999)
    boxes = np.array([paste_stamp(pixels, STAMPS[2], center) for center in ((65, 65), (190, 185))])
    detections = run_detector(result, pixels)
    ious = compute_iou(detections.xyxy[detections.score > 1], boxes)
    assert (ious > 0.7).sum(0).tolist() == [1, 1]


def test_detector_uses_its_own_config(result):
    pixels = make_clutter(999)
    for center in ((65, 65), (190, 185)):
        paste_stamp(pixels, STAMPS[2], center)
    detector = replace(result.detector, config=replace(CONFIG, max_instances=1))
    assert (detector.detect(open_image(pixels, "new"), Cache()).score > 1).sum() == 1


def test_target_with_two_designs_gets_a_model_for_each(result):
    target_indices = [model.target_index for model in result.detector.models]
    assert target_indices == [RED, GREEN, TWO_DESIGNS, TWO_DESIGNS]


def test_graphs_of_two_halves_merge_and_graphs_of_two_designs_do_not(training_set, result):
    codebook, energy = result.detector.codebook, result.detector.energy
    extracted = [
        keypoints.extract_keypoints(i, training_set.cache, CONFIG.keypoint_density)
        for i in training_set.images
    ]
    points = concatenate_points(
        [build_points(k, codebook, CONFIG.neighbor_count) for k in extracted]
    )
    labels = training_set.image_labels[:, TWO_DESIGNS]
    optimizer = GraphOptimizer(
        GraphEstimator(points, codebook, energy, CONFIG),
        PointBags.from_labels(points, labels, training_set.record_indices, []),
        np.random.default_rng(0),
    )

    def fit_subgraph(parent, vertices):
        instances = detect_instances(parent, points, optimizer.bags.image_indices, energy, 1)
        matches = instances.matches[np.argsort(-instances.strengths)[: IMAGE_COUNT // 6]]
        examples = optimizer.estimator.build_examples(parent.frames[vertices], matches[:, vertices])
        return optimizer.fit_graph(examples, CONFIG.degree_step)

    first, second = (model.graph for model in result.detector.models[-2:])
    is_left = first.frames[:, 0] < np.median(first.frames[:, 0])
    left, right = fit_subgraph(first, is_left), fit_subgraph(first, ~is_left)
    (merged,) = merge_or_append([left], right, optimizer)
    assert len(merged.graph.frames) > 1.5 * is_left.sum()
    assert len(merge_or_append([merged], fit_subgraph(second, slice(None)), optimizer)) == 2


def test_color_is_enabled_only_where_it_discriminates(result):
    colored = {model.target_index for model in result.detector.models if model.graph.alpha_color}
    assert colored == {RED, GREEN}


@pytest.mark.parametrize("target_index", [RED, GREEN, TWO_DESIGNS])
def test_out_of_fold_scores_rank_positives_first(training_set, result, target_index):
    scores = result.out_of_fold_scores[:, target_index]
    is_positive = training_set.image_labels[:, target_index] == 1
    assert scores[is_positive].min() > scores[~is_positive].max()


def test_shuffled_labels_give_no_model(training_set, result):
    assert set(result.failures) == {ABSENT}
    labels = np.random.default_rng(0).permutation(training_set.image_labels)
    shuffled_result = train_detector(replace(training_set, image_labels=labels), CONFIG)
    assert set(shuffled_result.failures) == {0, 1, 2, 3}


def test_fold_scores_do_not_depend_on_its_own_labels_or_boxes(training_set):
    original, in_fold = select_target(training_set, TWO_DESIGNS), training_set.fold_indices == 0
    is_doubtful = in_fold & (np.arange(IMAGE_COUNT) % 3 == 0)
    changed = replace(
        original,
        image_labels=np.where(is_doubtful[:, None], 0.5, original.image_labels),
        reviewed_boxes=[BoxAnnotation(2, 0, (0, 0, 200, 200))],
    )
    first, second = (train_detector(s, CONFIG).out_of_fold_scores for s in (original, changed))
    assert np.array_equal(first[in_fold], second[in_fold])
    assert not np.array_equal(first[~in_fold], second[~in_fold])


def test_accepted_boxes_determine_the_outline(dataset):
    training_set, boxes = dataset
    padding = np.array([-25, -25, 25, 25])
    accepted = [BoxAnnotation(k, 0, tuple(boxes[k] + padding)) for k in range(0, IMAGE_COUNT, 4)]
    result = train_detector(select_target(training_set, RED, reviewed_boxes=accepted), CONFIG)
    pixels = make_clutter(999)
    box = paste_stamp(pixels, STAMPS[RED], (130, 130))
    assert compute_top_iou(run_detector(result, pixels), box + padding) > 0.8


def test_rejected_boxes_are_negatives(dataset):
    training_set, boxes = dataset
    rejected = [
        BoxAnnotation(k, 0, tuple(boxes[k]), is_positive=False) for k in range(3, IMAGE_COUNT, 4)
    ]
    reviewed_set = select_target(training_set, TWO_DESIGNS, reviewed_boxes=rejected)
    scores = train_detector(reviewed_set, replace(CONFIG, min_model_corr=6)).out_of_fold_scores
    assert scores[2::4].min() > 1 > scores[3::4].max()


def test_training_is_deterministic_and_tensors_round_trip(training_set, result):
    content = safetensors.save(dict(result.detector.to_tensors()))
    retrained = train_detector(training_set, CONFIG).detector
    assert safetensors.save(dict(retrained.to_tensors())) == content
    loaded = graph.load(safetensors.load(content), ProjectConfig())
    expected, actual = (
        d.detect(training_set.images[0], Cache()) for d in (result.detector, loaded)
    )
    assert np.array_equal(expected.xyxy, actual.xyxy)
    assert np.array_equal(expected.score, actual.score)


def test_figures_draw_red_vertices_and_green_edges(result):
    assert {figure.target_index for figure in result.figures} == {RED, GREEN, TWO_DESIGNS}
    red, green, blue = np.moveaxis(result.figures[-1].draw().astype(int), 2, 0)  # a gray stamp
    assert ((red > 240) & (green < 50)).sum() > 100
    assert ((green > red + 100) & (green > blue + 80)).sum() > 100


@pytest.mark.parametrize("shape", [(1, 1), (3, 400), (90, 90)])
def test_blank_images_give_no_model_and_no_detections(result, shape):
    blank, indices = open_image(np.zeros((*shape, 3), np.uint8), "blank"), np.arange(4)
    assert result.detector.detect(blank, Cache()).xyxy.shape == (0, 4)
    empty = graph.learn(TrainingSet([blank] * 4, [Target("a")], np.eye(4, 1), indices, indices))
    assert set(empty.failures) == {0}
    content = safetensors.save(empty.detector.to_tensors())
    loaded = graph.load(safetensors.load(content), ProjectConfig())
    assert len(loaded.detect(blank, Cache()).score) == 0


def test_training_set_without_targets_gives_empty_scores(training_set):
    empty = graph.learn(replace(training_set, targets=[], image_labels=np.empty((IMAGE_COUNT, 0))))
    assert empty.out_of_fold_scores.shape == (IMAGE_COUNT, 0)


@pytest.mark.parametrize("value", [0, 1, np.nan])
def test_constant_labels_give_no_model(training_set, value):
    blank = open_image(np.zeros((9, 9, 3), np.uint8), "blank")
    images, labels, indices = (
        [*training_set.images[:8], blank],
        np.full((9, 1), value),
        np.arange(9),
    )
    small_set = TrainingSet(
        images, [Target("a")], labels, indices, indices % 2, cache=training_set.cache
    )
    assert set(train_detector(small_set, CONFIG).failures) == {0}


def test_inference_does_not_import_training_dependencies():
    code = "import sys, dipinto.learners.graph; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "sklearn", PointBags.__module__, train_detector.__module__} & set(modules)
    assert "dipinto.evaluation.correspondence" not in modules


@pytest.mark.parametrize(("margin", "is_replaced"), [(8, False), (60, True)])
def test_pseudo_labels_replace_the_outline_only_at_low_iou(dataset, margin, is_replaced):
    training_set, boxes = dataset
    padding = margin * np.array([-1, -1, 1, 1])
    padded = [BoxAnnotation(k, 0, tuple(boxes[k] + padding)) for k in range(0, IMAGE_COUNT, 4)]
    result = train_detector(select_target(training_set, RED, pseudo_labels=padded), CONFIG)
    pixels = make_clutter(999)
    box = paste_stamp(pixels, STAMPS[RED], (130, 130))
    detections = run_detector(result, pixels)
    iou_gain = compute_top_iou(detections, box + padding) - compute_top_iou(detections, box)
    assert (iou_gain > 0.2) == is_replaced


def test_match_rate_separates_a_stamp_from_clutter(dataset):
    training_set, boxes = dataset
    stamp_boxes = [BoxAnnotation(k, 0, tuple(boxes[k])) for k in range(0, IMAGE_COUNT, 4)][:6]
    clutter_boxes = [BoxAnnotation(k, 0, (0, 0, 30, 30)) for k in range(6)]
    stamp_rate, clutter_rate = compute_match_rate(training_set, [stamp_boxes, clutter_boxes])
    assert stamp_rate >= 0.5 > clutter_rate


def test_training_boxes_cover_each_positive_stamp_once(dataset, result):
    training_set, boxes = dataset
    assert sorted(box.image_index for box in result.training_boxes) == list(range(IMAGE_COUNT))
    for box in result.training_boxes:
        assert training_set.image_labels[box.image_index, box.target_index] == 1
        assert compute_iou(np.array([box.xyxy]), boxes[box.image_index][None]) > 0.6


def test_stored_density_is_used_and_format_1_is_sparse(result):
    tensors = dict(result.detector.to_tensors())
    assert graph.load(tensors, ProjectConfig()).config.keypoint_density == CONFIG.keypoint_density
    with pytest.raises(ValueError, match=KEYPOINT_DENSITY_KEY):
        graph.load(tensors | {KEYPOINT_DENSITY_KEY: np.array([1, 2**15])}, ProjectConfig())
    del tensors[KEYPOINT_DENSITY_KEY]
    assert graph.load(tensors, ProjectConfig()).config.keypoint_density == (250_000, 2500)


def test_screening_passes_a_stamp_in_a_quarter_of_its_mentions_and_no_absent_one(training_set):
    # Stamp 2 is in images 2, 6, 10 and so on. Only six of them are kept, all positives of target 0.
    indices = np.arange(IMAGE_COUNT)
    labels = np.zeros((IMAGE_COUNT, 2))
    labels[:24, 0], labels[24:48, 1] = 1, 1
    labels[(indices % 4 == 2) & (indices >= 24)] = np.nan
    subset = replace(training_set, targets=training_set.targets[:2], image_labels=labels)
    config = ScreeningConfig(replace(CONFIG, min_model_corr=5), positive_count=24)
    assert screen_targets(subset, [0, 1], config) == [0]
    one_fold = replace(subset, fold_indices=indices // 24)
    assert screen_targets(one_fold, [0], config) == []
