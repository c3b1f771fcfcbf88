"""Fusion of caption-trained and exemplar boxes, and its selection on review labels."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from dipinto.core.detections import CORNERS, Detections
from dipinto.core.provenance import Fusion
from dipinto.workflow.fusion import fuse_boxes
from dipinto.workflow.training.class_results import create_untrained_result
from dipinto.workflow.training.exemplar_training import is_regression
from dipinto.workflow.training.fusion_selection import compute_review_ap, select_fusion

OBJECT, BEARER, ELSEWHERE = (10, 10, 30, 30), (0, 0, 90, 90), (200, 200, 220, 220)
LEARNED = replace(create_untrained_result("cup", ""), learnt=True, method="regions", p_value=0.0)


def build_table(*boxes, image_count=6):
    """Return the same (xyxy, score) `boxes` in each image."""
    rows = [(str(i), "cup", score, *xyxy) for i in range(image_count) for xyxy, score in boxes]
    table = pl.DataFrame(rows, ["image", "label", "score", *CORNERS], orient="row")
    return Detections.from_dataframe(table).table


def build_labels(xyxy, verdict="right", image_count=6):
    table = build_table((xyxy, 1.0), image_count=image_count)
    return table.with_columns(key="image", verdict=pl.lit(verdict))


def test_matched_boxes_are_averaged_and_unmatched_ones_lose_score():
    caption = np.array([[0, 0, 10, 10, 0.8], [50, 50, 60, 60, 0.6]])
    exemplar = np.array([[20, 20, 30, 30, 0.4], [2, 0, 12, 10, 0.8]])
    fused, source_indices = fuse_boxes(caption, exemplar, Fusion("cup", caption_weight=0.5))
    expected = [[20, 20, 30, 30, 0.2], [1, 0, 11, 10, 0.8], [50, 50, 60, 60, 0.3]]
    assert fused == pytest.approx(np.array(expected))
    assert source_indices.tolist() == [2, 0, 1]


def test_presence_scales_the_exemplar_score_and_keeps_its_box():
    fusion = Fusion("cup", presence_weight=1.0, presence_scale=2.0)
    fused, _ = fuse_boxes(np.array([[*BEARER, 0.25]]), np.array([[*OBJECT, 0.8]]), fusion)
    assert fused == pytest.approx(np.array([[*OBJECT, 0.4]]))


def test_review_ap_ignores_an_unlabeled_box_but_not_a_rejected_one_or_a_wrong_extent():
    accepted, rejected = build_labels(OBJECT), build_labels(ELSEWHERE, "wrong")
    table = build_table((ELSEWHERE, 0.9), (OBJECT, 0.5))
    assert compute_review_ap(table, accepted) == 1
    assert compute_review_ap(table, pl.concat([accepted, rejected])) == 0.5
    assert compute_review_ap(build_table((BEARER, 0.9), (OBJECT, 0.5)), accepted) == 0.5


@pytest.mark.parametrize(
    ("caption_box", "exemplar_box", "image_count", "expected_weights"),
    [
        (OBJECT, OBJECT, 6, (0.25, 0.9)),
        (BEARER, OBJECT, 6, (0, 0.9)),
        (OBJECT, BEARER, 6, (1, 0)),
        (BEARER, OBJECT, 1, (1, 0)),
    ],
)
def test_selected_fusion_uses_the_detectors_that_find_the_examples(
    caption_box, exemplar_box, image_count, expected_weights
):
    tables = build_table((caption_box, 0.9)), build_table((exemplar_box, 0.9))
    review_labels = build_labels(OBJECT, image_count=image_count)
    fusion, _ = select_fusion("cup", [LEARNED], *tables, review_labels)
    assert (fusion.caption_weight, fusion.presence_weight) == expected_weights


def test_only_a_clear_loss_on_the_review_labels_is_a_regression():
    previous, review_labels = build_table((OBJECT, 0.9)), build_labels(OBJECT)
    assert is_regression(previous, build_table((BEARER, 0.9)), review_labels)
    assert not is_regression(previous, previous.head(5), review_labels)
