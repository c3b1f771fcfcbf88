"""Checksums in format 2, and validation of contents in format 1, which has none."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from dipinto.core.config import ProjectConfig
from dipinto.store.project import ProjectStore, Summary
from dipinto.utils.errors import InputError

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1" / "parts" / "project"


@pytest.fixture
def project_path(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "project")


def read_training(project_path):
    store = ProjectStore.open(project_path)
    tensors = {"parts": store.load_tensors("parts", dict)}
    return store.load_summary(), store.load_collection(), tensors, store.load_detections()


def test_flipped_bit_or_missing_file_error_names_the_file(project_path):
    ProjectStore.open(project_path).commit_training(*read_training(project_path))
    training_id = json.loads((project_path / "project.json").read_text())["learnt"]
    paths = list((project_path / "learnt" / training_id).iterdir())
    assert len(paths) == 5
    for path in paths:
        content = path.read_bytes()
        for index in (0, len(content) // 2, len(content) - 1):
            path.write_bytes(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
            with pytest.raises(InputError, match=f"{path.name}.*checksum"):
                read_training(project_path)
        path.unlink()
        with pytest.raises(InputError, match=f"{path.name}.*missing"):
            read_training(project_path)
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("slope", "steep"),
        ("offset", float("nan")),
        ("name", "unlisted"),
        ("learnt", None),
        ("extra", 1),
    ],
)
def test_invalid_summary_error_names_the_key(project_path, key, value):
    (path,) = project_path.glob("learnt/*/summary.json")
    data = json.loads(path.read_text())
    next(result for result in data["outcomes"] if result["method"])[key] = value
    path.write_text(json.dumps(data))
    with pytest.raises(InputError, match=f"summary.json.*{key}"):
        read_training(project_path)


@pytest.mark.parametrize(
    ("name", "column", "value"),
    [
        ("detections", "score", 1.5),
        ("detections", "picture_score", float("nan")),
        ("detections", "x1", float("inf")),
        ("detections", "y1", -1e6),
        ("detections", "label", None),
        ("collection", "image", None),
        ("collection", "captions", [None]),
        ("collection", "columns", "[]"),
        ("collection", "width", -4),
        ("collection", "height", None),
    ],
)
def test_invalid_table_error_names_the_file(project_path, name, column, value):
    (path,) = project_path.glob(f"learnt/*/{name}.parquet")
    table = pl.read_parquet(path.read_bytes())
    values = pl.Series(column, [value, *table[column].to_list()[1:]], table.schema[column])
    table.with_columns(values).write_parquet(path)
    with pytest.raises(InputError, match=f"{name}.parquet"):
        read_training(project_path)


def test_a_learners_validation_error_names_the_file(project_path):
    with pytest.raises(InputError, match=r"parts\.safetensors.*absent"):
        ProjectStore.open(project_path).load_tensors("parts", lambda tensors: tensors["absent"])


def test_a_skipped_file_name_need_not_be_utf_8():
    summary = Summary(ProjectConfig(), [], [], [("\udcff.jpg", "unreadable")])
    assert Summary.from_json(summary.to_json()) == summary
