"""Projects of format 1 load completely and reproduce their detections."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import dipinto
from dipinto.exports.csv import write_csv

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"
CORNERS = ["x0", "y0", "x1", "y1"]
PIXEL_TOLERANCE = 15  # 8-bit arithmetic differs between processors


@pytest.fixture(params=["auto", "regions", "parts", "graph"])
def method(request):
    return request.param


@pytest.fixture
def project(method, tmp_path):
    return dipinto.open(shutil.copytree(FIXTURES / method / "project", tmp_path / "project"))


def test_detections_and_review_labels_load_completely(project, method, tmp_path):
    write_csv(project.annotate(), tmp_path / "actual.csv")
    expected = pl.read_csv(FIXTURES / method / "project" / "annotations.csv")
    assert_frame_equal(pl.read_csv(tmp_path / "actual.csv"), expected)
    assert "person" in expected["origin"]
    assert {"right", "wrong"} <= set(dipinto.review(project).verdicts()["verdict"])


def test_categories_class_results_and_captions_load_completely(project, method):
    assert project.summary.config.method == method
    results = {(result.name, result.pose): result for result in project.outcomes}
    assert results["zeus", ""].learnt and results["zeus", "seated"].learnt
    assert len(project.collection) >= 112
    assert all(entry.captions and entry.record for entry in project.collection.entries)
    if method != "auto":
        assert project.summary.categories[0].aliases == ("jupiter",)
        assert project.summary.categories[0].authority.endswith("Q34201")
        assert not results["unicorn", ""].learnt


def test_stored_detector_reproduces_its_detections(project, method):
    sort_columns = ["image", "label", "x0"]
    expected = pl.read_csv(FIXTURES / method / "expected-unseen.csv").sort(sort_columns)
    actual = project.annotate(FIXTURES / method / "unseen").table.sort(sort_columns)
    assert expected.height
    assert actual.select("image", "label").rows() == expected.select("image", "label").rows()
    assert actual["pose"].to_list() == expected["pose"].fill_null("").to_list()
    errors = actual.select(CORNERS).to_numpy() - expected.select(CORNERS).to_numpy()
    assert abs(errors).max() <= PIXEL_TOLERANCE
