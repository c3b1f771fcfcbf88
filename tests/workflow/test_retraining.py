"""Retraining: regression checks, rollback, missing images and respelled labels."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
import synthetic_project
from PIL import Image
from synthetic_project import ATHENA, BOXES, ENTRIES, HERAKLES, OWL

import dipinto
from dipinto import InputError
from dipinto.core.categories import Category
from dipinto.store.project import ProjectStore
from dipinto.workflow.labels import LabelResolver
from dipinto.workflow.training import caption_training

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
LABELS = ["athena", "herakles"]
ROWS = [(entry.image, f"Athena and Herakles {i}") for i, entry in enumerate(ENTRIES)]
BOX = (10.0, 250.0, 70.0, 290.0)


@pytest.fixture
def project_path(tmp_path):
    """A project in which athena, herakles and OWL are learned."""
    return synthetic_project.create_project(tmp_path)


@pytest.fixture
def train(project_path):
    """Run `learn` on five images, which are too few to learn any class."""

    def run_learn(rows=ROWS, names=LABELS, **options):
        source = project_path.parent / "images" / "captions.csv"
        with source.open("w", newline="") as file:
            csv.writer(file).writerows([("image", "caption"), *rows])
        return dipinto.learn(source, project_path, names=names, method="graph", **options)

    return run_learn


@pytest.fixture
def training_sets(train, monkeypatch):
    """Mark every mentioned class as learned, train once, and record later training sets."""
    recorded, validate_classes = [], caption_training.validate_classes

    def accept_mentioned_classes(training_set, *arguments):
        recorded.append(training_set)
        return [
            replace(result, learnt=result.image_count > 0)
            for result in validate_classes(training_set, *arguments)
        ]

    monkeypatch.setattr(caption_training, "validate_classes", accept_mentioned_classes)
    monkeypatch.setattr(
        caption_training, "reject_duplicate_classes", lambda _, __, *unchanged: unchanged
    )
    train(force=True)
    recorded.clear()
    return recorded


def read_outputs(project_path):
    return [(project_path / name).read_bytes() for name in ("annotations.csv", "report.html")]


def get_labels(project):
    return [category.label for category in project.summary.categories]


def truncate_file(project_path, name, role="learnt"):
    training_id = json.loads((project_path / "project.json").read_text())[role]
    (project_path / "learnt" / training_id / name).write_bytes(b"")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": ["athena"]}, "'herakles': not among the names"),
        ({"rows": ROWS[:2]}, "3 of the 5 images"),
        ({"rows": [*ROWS[:2], *((f"absent/{i}", c) for i, c in ROWS[2:])]}, "3 of the 5 images"),
        ({"rows": [(image, "Athena") for image, _ in ROWS]}, "'herakles': no readable image"),
    ],
)
def test_predictable_regression_is_rejected_before_training(
    project_path, train, training_sets, options, message
):
    manifest, outputs = (project_path / "project.json").read_bytes(), read_outputs(project_path)
    with pytest.raises(InputError, match=f"(?s){message}.*--force"):
        train(**options)
    assert not training_sets
    assert (project_path / "project.json").read_bytes() == manifest
    assert read_outputs(project_path) == outputs
    train(**options, force=True)
    assert read_outputs(project_path) != outputs
    dipinto.rollback(project_path)
    assert read_outputs(project_path) == outputs


def test_class_that_fails_revalidation_rejects_the_training(project_path, train):
    expected = dipinto.open(project_path).outcomes
    with pytest.raises(InputError, match=r"'athena': (?!not among|no readable)"):
        train([(i, f"{caption} {OWL}") for i, caption in ROWS], [*LABELS, OWL])
    assert dipinto.open(project_path).outcomes == expected


@pytest.mark.usefixtures("training_sets")
def test_added_or_moved_images_and_added_classes_are_no_regression(train, tmp_path):
    shutil.copytree(tmp_path / "images", tmp_path / "moved")
    rows = [(f"../moved/{image}", caption) for image, caption in ROWS]
    for index in range(6):
        Image.new("RGB", (64, 64), (40 * index, 0, 0)).save(tmp_path / "images" / f"n{index}.png")
        rows.append((f"n{index}.png", "a dog"))
    project = train(rows, [*LABELS, "dog"])
    assert (len(project.collection), get_labels(project)) == (11, [*LABELS, "dog"])


@pytest.mark.parametrize(("line", "label"), [("ATHENA", "ATHENA"), ("Minerva: athena", "Minerva")])
def test_respelled_class_keeps_its_review_labels(project_path, train, training_sets, line, label):
    review = dipinto.review(project_path)
    review.accept(ATHENA)
    project = train(names=[line, "herakles"])
    assert get_labels(project) == [label, "herakles"]
    assert [(box.target_index, box.is_positive) for box in training_sets[-1].reviewed_boxes] == [
        (0, True)
    ]
    assert project.annotate().table["label"].to_list() == [label]
    review.reject(review.finds(label).row(0, named=True))
    assert len(project.annotate()) == 0


def test_labels_match_in_any_unicode_form_but_accents_differ():
    resolver = LabelResolver([Category("Löwe", ("leo",)), Category("Leo")])
    expected = {"lo\u0308we": "Löwe", "\uff2cöwe": "Löwe", "leo": "Leo", "lowe": None}
    assert {text: resolver.find_label(text) for text in expected} == expected


def test_learn_keeps_classes_created_in_review(project_path, train, training_sets):
    review = dipinto.review(project_path)
    review.draw("1a.png", "shield", BOX)
    review.reject({**HERAKLES, "label": "spear"})
    assert get_labels(train()) == [*LABELS, "shield"]
    assert [box.target_index for box in training_sets[-1].reviewed_boxes] == [2]
    assert get_labels(review.learn()) == [*LABELS, "shield"]


@pytest.mark.usefixtures("training_sets")
def test_learned_word_is_retained_when_not_proposed(train, monkeypatch):
    categories = [Category(label, listed=False) for label in LABELS]
    monkeypatch.setattr("dipinto.workflow.targets.propose_categories", lambda *_: categories)
    train(names=None)
    monkeypatch.setattr("dipinto.workflow.targets.MAX_PROPOSED_CATEGORIES", 1)
    assert get_labels(train(names=None)) == LABELS


@pytest.mark.usefixtures("training_sets")
def test_missing_images_keep_their_captions_and_return(project_path, tmp_path):
    review, image_directory = dipinto.review(project_path), tmp_path / "images"
    expected = review.get_index().entries
    missing = ["1a.png", "1b.png", "2.png"]
    (image_directory / missing[0]).rename(tmp_path / missing[0])
    assert len(review.learn().collection) == 4
    for image in missing[1:]:
        (image_directory / image).rename(tmp_path / image)
    assert sorted(image for image, _ in review.learn().summary.skipped) == missing
    for image in missing:
        (tmp_path / image).rename(image_directory / image)
    assert not review.learn().summary.skipped
    assert review.get_index().entries == expected


def test_rollback_alternates_and_keeps_review_labels(project_path):
    with pytest.raises(InputError, match="no previous training"):
        dipinto.rollback(project_path)
    synthetic_project.commit_detections(project_path, BOXES[:2])
    review = dipinto.review(project_path)
    review.reject(HERAKLES)
    for expected_count in (6, 1, 6):
        project = dipinto.rollback(project_path)
        assert len(project.annotate()) == review.finds().height == expected_count
        assert pl.read_csv(project_path / "annotations.csv").height == expected_count
        assert ("2.png" in (project_path / "report.html").read_text()) == (expected_count == 6)


def test_the_command_restores_a_damaged_project_but_not_a_damaged_training(project_path):
    synthetic_project.commit_detections(project_path, BOXES[:2])
    truncate_file(project_path, "summary.json")
    command = [sys.executable, "-m", "dipinto", "rollback", project_path]
    assert "Restored" in subprocess.check_output(command, text=True)
    with pytest.raises(InputError, match=r"damaged file .*summary\.json"):
        dipinto.rollback(project_path)
    assert dipinto.open(project_path).store.load_detections().table.height == len(BOXES)


@pytest.mark.parametrize("name", ["summary.json", "detections.parquet"])
def test_a_damaged_training_neither_blocks_learn_nor_displaces_the_previous(
    project_path, train, name
):
    synthetic_project.commit_detections(project_path, BOXES[:2])
    truncate_file(project_path, name)
    assert get_labels(train()) == LABELS
    assert dipinto.rollback(project_path).store.load_detections().table.height == len(BOXES)


@pytest.mark.parametrize("method", ["auto", "regions", "parts", "graph"])
def test_format_1_is_upgraded_by_learn_and_restored_by_rollback(project_path, train, method):
    shutil.rmtree(project_path)
    shutil.copytree(FORMAT_1 / method / "project", project_path)
    (project_path / "report.html").write_text("the original report")
    original = dipinto.open(project_path)
    expected = original.annotate(min_score=0).table
    with pytest.raises(InputError, match="would lose"):
        train()
    assert json.loads((project_path / "project.json").read_text())["format"] == 1
    train(force=True)
    assert json.loads((project_path / "project.json").read_text())["format"] == 2
    restored = dipinto.rollback(project_path)
    assert restored.summary == original.summary
    assert restored.annotate(min_score=0).table.equals(expected)
    assert (project_path / "report.html").read_text() == "the original report"
    truncate_file(project_path, f"{method}.safetensors")
    with pytest.raises(InputError, match=f"{method}.safetensors.*checksum"):
        ProjectStore.open(project_path).load_tensors(method, dict)
