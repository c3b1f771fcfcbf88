"""Rescoring of detections by mentions, spatial relations and mutual exclusion."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from dipinto.core.detections import CORNERS, Detections
from dipinto.learners.protocol import Target, TrainingSet
from dipinto.text.relations import RELATION_SCHEMA
from dipinto.workflow.caption_rescoring import rescore_with_captions

TARGETS = [Target(label) for label in ("zeus", "hera", "goat")]


def rescore_rows(rows, image_labels=(1, 1, 1), relations=()):
    """Return the new scores of one image's boxes, given as (label, score, x0)."""
    boxes = [("0", label, score, x0, 0, x0 + 10, 20) for label, score, x0 in rows]
    table = pl.DataFrame(boxes, ["image", "label", "score", *CORNERS], orient="row")
    images, indices = [SimpleNamespace(name="0")], np.zeros(1, int)
    training_set = TrainingSet(images, TARGETS, np.array([image_labels], float), indices, indices)
    relation_table = pl.DataFrame([("0", *row) for row in relations], RELATION_SCHEMA, orient="row")
    rescored = rescore_with_captions(Detections.from_dataframe(table), training_set, relation_table)
    return rescored.table["score"].to_list()


def test_mention_raises_top_box_and_unmentioned_class_is_lowered():
    rows = [("zeus", 0.4, 0), ("zeus", 0.3, 20), ("hera", 0.8, 40), ("goat", 0.6, 60)]
    top, second, unmentioned, unlabeled = rescore_rows(rows, (1, 0, np.nan))
    assert top > 0.45 and second == 0.3 and unmentioned < 0.5 and unlabeled == 0.6
    assert rescore_rows([("zeus", 0.6, 0)])[0] > 0.8


@pytest.mark.parametrize("detector_score", [0.07, 0.28, 0.49])
def test_captions_never_raise_a_score_across_the_threshold(detector_score):
    rows = [("zeus", detector_score, 30), ("goat", 0.9, 38), ("hera", 0.9, 0)]
    relations = [("zeus", "goat", None), ("zeus", "hera", "goat")]
    assert detector_score < rescore_rows(rows, relations=relations)[0] < 0.5


def test_between_relation_favors_the_middle_box():
    rows = [("zeus", 0.5, 80), ("zeus", 0.4, 30), ("hera", 0.9, 0), ("goat", 0.9, 60)]
    assert np.argmax(rescore_rows(rows)[:2]) == 0
    assert np.argmax(rescore_rows(rows, relations=[("zeus", "hera", "goat")])[:2]) == 1


def test_with_relation_favors_the_intersecting_box():
    rows = [("zeus", 0.5, 80), ("zeus", 0.4, 30), ("goat", 0.9, 38)]
    assert np.argmax(rescore_rows(rows, relations=[("zeus", "goat", None)])[:2]) == 1


def test_classes_are_mutually_exclusive_unless_related_by_with():
    rows = [("zeus", 0.9, 0), ("hera", 0.6, 1)]
    zeus, hera = rescore_rows(rows)
    assert zeus > 0.5 > hera
    assert min(rescore_rows(rows, relations=[("zeus", "hera", None)])) > 0.5


def test_exclusion_keeps_the_mentioned_class():
    zeus, hera = rescore_rows([("zeus", 0.98, 0), ("hera", 0.9, 1)], (0, 1, 0))
    assert hera > 0.9 and zeus < 0.5
