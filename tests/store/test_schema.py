"""The schema matches the format-1 fixtures, the dataclasses and what the store writes."""

import json
import re
import sqlite3
from contextlib import closing
from dataclasses import fields
from pathlib import Path

import polars as pl
import pytest

from dipinto.core import detections
from dipinto.core.categories import Category
from dipinto.core.class_results import ClassResult
from dipinto.core.collection import Canvas, Entry
from dipinto.core.config import CAPTION_METHODS, ProjectConfig
from dipinto.core.provenance import Fusion, PoseModel, Run, SourceRecord
from dipinto.core.source_options import SourceOptions
from dipinto.store.entries import serialize_entries
from dipinto.store.review_labels import ReviewLabelLog
from dipinto.store.schema import layout, manifest, review_labels, summary
from dipinto.store.schema.detections import DETECTION_COLUMNS
from dipinto.store.schema.entries import CANVAS_FIELDS, ENTRY_COLUMNS
from dipinto.store.summary import Summary

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
KEYS_ADDED_IN_FORMAT_2 = {
    "text_model",
    "text_model_digest",
    "text_model_revision",
    "box_probability",
    "examples",
    "runs",
    "fusions",
    "source",
    "backbone_digest",
    "backbone_revision",
    "segmenter_digest",
    "segmenter_revision",
}


@pytest.fixture(params=CAPTION_METHODS)
def project_path(request):
    return FIXTURES / request.param / "project"


@pytest.fixture
def training_path(project_path):
    (path,) = (project_path / layout.TRAININGS_DIRECTORY).iterdir()
    return path


def list_file_names(directory):
    return {path.name for path in directory.iterdir()}


def read_table_definition(project_path):
    uri = f"{(project_path / layout.REVIEW_LABELS_FILE).as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True)) as database:
        return database.execute(f"PRAGMA table_info({review_labels.TABLE_NAME})").fetchall()


def test_file_names_match_format_1(project_path, training_path):
    assert list_file_names(project_path) == {
        layout.MANIFEST_FILE,
        layout.TRAININGS_DIRECTORY,
        layout.REVIEW_LABELS_FILE,
        layout.ANNOTATIONS_FILE,
    }
    assert re.fullmatch(layout.TRAINING_ID_PATTERN, training_path.name)
    assert list_file_names(training_path) == {
        layout.SUMMARY_FILE,
        layout.ROOTS_FILE,
        layout.COLLECTION_FILE,
        layout.DETECTIONS_FILE,
        layout.TENSORS_FILE_TEMPLATE.format(run=project_path.parent.name),
    }


def test_manifest_keys_match_format_1(project_path, training_path):
    data = json.loads((project_path / layout.MANIFEST_FILE).read_bytes())
    assert data == {manifest.FORMAT_KEY: 1, manifest.CURRENT_TRAINING_KEY: training_path.name}


def test_summary_keys_match_format_1(training_path):
    data = json.loads((training_path / layout.SUMMARY_FILE).read_bytes())
    for stored, keys in (
        (data, summary.SUMMARY_KEYS),
        (data["settings"], summary.CONFIG_KEYS),
        (data["names"][0], summary.CATEGORY_KEYS),
        (data["outcomes"][0], summary.CLASS_RESULT_KEYS),
    ):
        assert set(stored) == set(keys.values()) - KEYS_ADDED_IN_FORMAT_2


def test_summary_is_rewritten_with_the_same_values(training_path):
    content = (training_path / layout.SUMMARY_FILE).read_bytes()
    rewritten = json.loads(
        Summary.from_json(content).to_json(),
        object_hook=lambda item: {key: item[key] for key in item.keys() - KEYS_ADDED_IN_FORMAT_2},
    )
    assert rewritten == json.loads(content)


def test_parquet_columns_match_format_1(training_path):
    assert pl.read_parquet(training_path / layout.COLLECTION_FILE).schema == ENTRY_COLUMNS
    assert pl.read_parquet(training_path / layout.DETECTIONS_FILE).schema == DETECTION_COLUMNS
    assert detections.SCHEMA == DETECTION_COLUMNS


def test_sqlite_table_matches_format_1(project_path, tmp_path):
    ReviewLabelLog(tmp_path).add_rows(pl.DataFrame(schema=review_labels.REVIEW_LABEL_COLUMNS))
    definition = read_table_definition(project_path)
    assert [column[1] for column in definition[3:]] == review_labels.REVIEW_LABEL_COLUMNS.names()
    assert read_table_definition(tmp_path) == definition


def test_canvas_is_stored_in_the_order_of_format_1():
    canvas = Canvas(id="c", width=4, height=3, xywh=(0, 1, 4, 2), manifest="m", label="front")
    table = pl.read_parquet(serialize_entries([Entry("a.jpg", canvas=canvas)]))
    assert json.loads(table["canvas"].item()) == ["c", 4, 3, [0, 1, 4, 2], "m", "front"]


@pytest.mark.parametrize(
    ("value_type", "attributes"),
    [
        (Summary, summary.SUMMARY_KEYS),
        (ProjectConfig, summary.CONFIG_KEYS),
        (Category, summary.CATEGORY_KEYS),
        (ClassResult, summary.CLASS_RESULT_KEYS),
        (Run, summary.RUN_KEYS),
        (Fusion, summary.FUSION_KEYS),
        (PoseModel, summary.POSE_MODEL_KEYS),
        (SourceRecord, summary.SOURCE_RECORD_KEYS),
        (SourceOptions, summary.SOURCE_OPTION_KEYS),
        (Canvas, CANVAS_FIELDS),
    ],
)
def test_every_dataclass_field_is_in_the_schema(value_type, attributes):
    assert {field.name for field in fields(value_type)} == set(attributes)
