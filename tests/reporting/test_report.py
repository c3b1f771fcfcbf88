import base64
import csv
import io
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from PIL import Image

import dipinto
from dipinto.core.categories import Category
from dipinto.core.class_results import ClassResult
from dipinto.core.config import ProjectConfig
from dipinto.core.detections import Detections
from dipinto.learners.protocol import Figure
from dipinto.reporting import report
from dipinto.sources import read_source
from dipinto.store.project import ProjectStore, Summary
from dipinto.workflow.image_scan import scan_images
from dipinto.workflow.project_report import write_project_report

MARKUP = '"><script>alert(1)</script>'
LEARNED_RESULT = ClassResult(
    "dog", "", "", 3, True, "", "regions", "whole masks", 0.93, 0.2, 41.5, 0, 1, 0
)


class ReportParser(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.images = set(), "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            data = dict(attributes)["src"].removeprefix("data:image/jpeg;base64,")
            self.images.append(np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def make_project(tmp_path):
    """A factory of projects with three images, in which every class detects the red square."""

    def create_project(class_results, skipped=()):
        image = Image.new("RGB", (120, 90), "blue")
        image.paste("red", (60, 20, 100, 60))
        image_names = [f"{number}.png" for number in range(3)]
        for image_name in image_names:
            image.save(tmp_path / image_name)
        with (tmp_path / "c.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("image", "caption"), *((i, MARKUP) for i in image_names)])
        rows = [
            (image_name, result.name, 0.9 if result.learnt else 0.05, 60, 20, 100, 60)
            for result in class_results
            for image_name in image_names
        ]
        columns = ["image", "label", "score", "x0", "y0", "x1", "y1"]
        boxes = Detections.from_dataframe(pl.DataFrame(rows, columns, orient="row"))
        summary = Summary(
            ProjectConfig(),
            [Category(result.name) for result in class_results],
            class_results,
            skipped,
        )
        store = ProjectStore.create_or_open(tmp_path / "project")
        with store.lock_for_writing():
            scan = scan_images(read_source(tmp_path / "c.csv"), store.cache)
            store.commit_training(summary, scan.collection, {}, boxes)
        return dipinto.open(store.path)

    return create_project


def test_report_states_that_no_class_was_learned(make_project):
    page = ReportParser(write_project_report(make_project([])))
    assert "No name was learnt from 3 images" in page.text
    assert not page.images


def test_report_shows_results_detections_figures_and_skipped_images(make_project):
    cat = replace(LEARNED_RESULT, name="cat", learnt=False, reason="no better than chance")
    figure = Figure(0, "The root filter", lambda: np.zeros((30, 20, 3), np.uint8))
    page = ReportParser(
        write_project_report(
            make_project([LEARNED_RESULT, cat], [("gone.jpg", "no such file")]), [figure]
        )
    )
    for text in ("1 of 2 names", "93%", "41.5", "whole masks", "3 boxes in 3 images", "gone.jpg"):
        assert text in page.text
    assert "Not learnt: no better than chance" in page.text
    sizes = [image.shape[:2] for image in page.images]
    assert sizes == [(190, 190)] * 3 + [(90, 120)] * 3 + [(30, 20)] + [(190, 190)] * 3
    assert page.images[0][20:-20, 20:-20].mean((0, 1)) == pytest.approx([255, 0, 0], abs=8)


def test_report_marks_only_classes_with_an_uncertain_box(make_project):
    cat = replace(LEARNED_RESULT, name="cat", box_probability=0.4)
    page = ReportParser(write_project_report(make_project([LEARNED_RESULT, cat])))
    assert page.text.count("pictures known, box uncertain") == 1
    assert "Verdicts given since then are not in it" in page.text


def test_user_text_is_escaped(make_project):
    result = replace(LEARNED_RESULT, name=MARKUP, choices=MARKUP)
    page = ReportParser(write_project_report(make_project([result], [(MARKUP, MARKUP)])))
    assert "script" not in page.tags
    assert MARKUP in page.text


def test_classes_share_the_tile_budget(make_project, monkeypatch):
    monkeypatch.setattr(report, "CROP_BUDGET", report.TileBudget(48, 15))
    monkeypatch.setattr(report, "CONTEXT_BUDGET", report.TileBudget(4, 4))
    page = ReportParser(
        write_project_report(
            make_project([replace(LEARNED_RESULT, name=f"n{n}") for n in range(10)])
        )
    )
    assert len(page.images) == 15 + 4


def test_missing_image_is_omitted(make_project, tmp_path):
    project = make_project([LEARNED_RESULT])
    (tmp_path / "0.png").unlink()
    assert len(ReportParser(write_project_report(project)).images) == 2 + 2
