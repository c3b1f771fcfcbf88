from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
from safetensors import numpy as safetensors

import dipinto
from dipinto.core.boxes import compute_iou
from dipinto.core.config import ProjectConfig
from dipinto.core.detections import CORNERS
from dipinto.core.images import open_image
from dipinto.evaluation.metrics import compute_average_precision
from dipinto.learners import parts
from dipinto.learners.protocol import Target, TrainingSet
from dipinto.store.cache import Cache


def compute_ap50(detections, truth):
    """Assumes at most one true box per image, as on a drawn vase."""
    unmatched, hits = {row[0]: row[1:] for row in truth.select("image", *CORNERS).rows()}, []
    ranked = detections.sort("score", descending=True)
    for file_name, *box in ranked.select("image", *CORNERS).rows():
        hits.append(
            file_name in unmatched
            and compute_iou(np.array([box]), np.array([unmatched[file_name]])).item() >= 0.5
        )
        if hits[-1]:
            del unmatched[file_name]
    return compute_average_precision(np.array(hits), len(truth))


def score_top_detection(detector, training_set, true_box):
    """Return the score of the top detection in `true_box`'s image, and its IoU with that box."""
    detections = detector.detect(training_set.images[true_box.image_index], Cache())
    return detections.score[0], compute_iou(detections.xyxy[:1], np.array([true_box.xyxy])).item()


@pytest.fixture(scope="module")
def single_run_config(fast_config):
    return replace(fast_config, cross_validate=False)


@pytest.fixture(scope="module")
def project(vases_directory, fast_config):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "learn", partial(parts.learn, config=fast_config))
        source, output_directory = (
            vases_directory / "learn" / "captions.csv",
            vases_directory / "project",
        )
        return dipinto.learn(source, output_directory, names=["zeus", "goat"], method="parts")


@pytest.mark.parametrize("label", ["zeus", "goat"])
def test_objects_are_detected_in_unseen_images(vases_directory, load_true_boxes, project, label):
    detections = project.annotate(vases_directory / "unseen", min_score=0).table.filter(label=label)
    assert compute_ap50(detections, load_true_boxes("unseen", label)) >= 0.8


def test_detections_have_the_true_pose(vases_directory, load_true_boxes, project):
    detections = project.annotate(vases_directory / "unseen").table.filter(pl.col("pose") != "")
    joined = detections.join(load_true_boxes("unseen", "zeus"), "image", suffix="_true")
    assert len(joined) >= 3
    assert joined["pose"].to_list() == joined["pose_true"].to_list()


def test_the_report_shows_the_filters_and_the_search_area(project):
    report = (project.path / "report.html").read_text(encoding="utf-8")
    assert "The root filter, and the parts" in report
    assert "The reduced search area" in report


def test_accepted_boxes_replace_the_search_and_the_detector_round_trips(
    training_set, lion_boxes, single_run_config
):
    result = parts.learn(replace(training_set, reviewed_boxes=lion_boxes[:4]), single_run_config)
    assert "given boxes" in result.choices[0]
    outputs = [score_top_detection(result.detector, training_set, box) for box in lion_boxes[4:]]
    assert min(iou for _, iou in outputs) > 0.5
    tensors = safetensors.load(safetensors.save(dict(result.detector.to_tensors())))
    loaded = parts.load(tensors, ProjectConfig())
    assert score_top_detection(loaded, training_set, lion_boxes[-1]) == outputs[-1]
    for size in (1, 1), (20, 700), (40, 40):
        blank_image = open_image(np.zeros(size, np.uint8), "blank")
        assert (loaded.detect(blank_image, Cache()).score < 0).all()


def test_rejecting_a_box_lowers_its_score(training_set, lion_boxes, single_run_config):
    scores = []
    for rejected in [], [replace(lion_boxes[-1], is_positive=False)]:
        reviewed = replace(training_set, reviewed_boxes=lion_boxes[:4] + rejected)
        detector = parts.learn(reviewed, single_run_config).detector
        scores.append(score_top_detection(detector, training_set, lion_boxes[-1])[0])
    assert scores[1] < scores[0] - 0.1


def test_out_of_fold_scores_do_not_depend_on_their_folds_labels(training_set, fast_config):
    in_fold = training_set.fold_indices == 0
    permuted_labels = training_set.image_labels.copy()
    permuted_labels[in_fold] = permuted_labels[in_fold][::-1]
    original, permuted = (
        parts.learn(replace(training_set, image_labels=labels), fast_config).out_of_fold_scores
        for labels in (training_set.image_labels, permuted_labels)
    )
    np.testing.assert_allclose(original[in_fold], permuted[in_fold], atol=1e-3)
    assert not np.allclose(original[~in_fold], permuted[~in_fold], atol=1e-3)


def test_a_small_cluster_fails_without_stopping_other_targets(training_set, single_run_config):
    rare, ubiquitous = np.arange(len(training_set.images)) < 2, np.ones(len(training_set.images))
    labels = np.column_stack([rare, ubiquitous, training_set.image_labels])
    targets = [Target("rare"), Target("vase"), Target("lion")]
    result = parts.learn(
        replace(training_set, targets=targets, image_labels=labels), single_run_config
    )
    assert "too few records to learn from: 2" in result.failures[0]
    assert "no captioned picture lacks it" in result.failures[1]
    assert set(result.detector.detect(training_set.images[0], Cache()).target_index) == {2}


@pytest.mark.parametrize("size", [4, 100])
def test_blank_images_are_reported_as_a_failure(fast_config, size):
    images, indices = [open_image(np.zeros((size, size), np.uint8), "a")] * 12, np.arange(12)
    labels = (indices < 6)[:, None] * 1.0
    training_set = TrainingSet(images, [Target("a")], labels, indices, indices % 2)
    result = parts.learn(training_set, fast_config)
    assert result.detector is None
    assert "too small or too blank" in result.failures[0]
