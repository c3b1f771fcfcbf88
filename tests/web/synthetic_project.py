"""A small project for review tests, committed from synthetic detections without training."""

from dataclasses import replace

import polars as pl
from PIL import Image, ImageDraw

from dipinto.core.categories import Category
from dipinto.core.class_results import ClassResult
from dipinto.core.collection import Collection, Entry
from dipinto.core.config import ProjectConfig
from dipinto.core.detections import CORNERS, Detections
from dipinto.core.images import open_image
from dipinto.store.project import ProjectStore, Summary

MARKUP = """</script><img src=x onerror="document.title='ran'"> '><b id=injected>"""
OWL = "<i id=injected>owl"
IMAGE_SIZE = 400, 300
CATEGORIES = [
    Category("athena"),
    Category("herakles", ("hercules",)),
    Category("dog"),
    Category(OWL),
]
ENTRIES = [
    Entry("1a.png", ("Athéna and Herakles with a dog",), "v1", {"fabric": "Attic"}),
    Entry("1b.png", ("Athéna and Herakles with a dog",), "v1", {"fabric": "Attic"}),
    Entry("2.png", (f"Hercules {MARKUP}",), "v2", {"fabric": "Proto-Attic", MARKUP: MARKUP}),
    Entry("sub/3 & <4>.png", ("=1+1 Athena",), "v3", {"fabric": "Corinthian"}),
    Entry("5.png"),
]
COLUMNS = ["image", "label", "score", *CORNERS, "pose", "picture_score"]
BOXES = [
    ("1a.png", "athena", 0.95, 40.0, 40.0, 140.0, 240.0, "seated", 0.9),
    ("1a.png", "herakles", 0.8, 220.0, 40.0, 320.0, 240.0, "", 0.6),
    ("1a.png", "dog", 0.05, 150.0, 200.0, 210.0, 250.0, "", 0.05),
    ("1b.png", "athena", 0.7, 60.0, 40.0, 160.0, 240.0, "", 0.7),
    ("2.png", "herakles", 0.9, 200.0, 60.0, 300.0, 260.0, "", 0.8),
    ("2.png", "athena", 0.55, 20.0, 60.0, 120.0, 260.0, "", 0.96),
    ("2.png", OWL, 0.6, 310.0, 10.0, 390.0, 110.0, "", 0.6),
    ("sub/3 & <4>.png", "athena", 0.2, 100.0, 50.0, 200.0, 250.0, "", 0.06),
    ("5.png", "athena", 0.85, 120.0, 30.0, 220.0, 230.0, "", 0.85),
]
ATHENA, HERAKLES = (dict(zip(COLUMNS, box, strict=True)) for box in BOXES[:2])
REJECTION_REASON = "too few captions mention it"


def create_project(directory):
    """Draw each box as a white rectangle in `directory`/images, and return the project's path."""
    for entry in ENTRIES:
        image = Image.new("RGB", IMAGE_SIZE)
        for box in BOXES:
            if box[0] == entry.image:
                ImageDraw.Draw(image).rectangle(box[3:7], "white")
        (path := directory / "images" / entry.image).parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
    commit_detections(directory / "project")
    return directory / "project"


def commit_detections(project_path, boxes=BOXES, entries=ENTRIES, uncertain_label=None):
    """Commit `boxes`, which are rows of `COLUMNS`, as the detections of a new training."""
    image_directory = project_path.parent / "images"
    images = [open_image(image_directory / entry.image, entry.image) for entry in entries]
    scanned_entries = tuple(
        replace(entry, content_key=image.content_key, size=(image.width, image.height))
        for entry, image in zip(entries, images, strict=True)
    )
    base_result = ClassResult("", "", "", 3, True, "", "", "", 0.9, 0.25, 0.5, 0.0, 1.0, 0.0)
    class_results = [
        replace(
            base_result, name=c.label, box_probability=0.3 if c.label == uncertain_label else 1.0
        )
        for c in CATEGORIES
    ]
    class_results[2] = replace(class_results[2], learnt=False, reason=REJECTION_REASON)
    detections = Detections.from_dataframe(pl.DataFrame(boxes, COLUMNS, orient="row"))
    summary = Summary(ProjectConfig(), CATEGORIES, class_results, [])
    ProjectStore.create_or_open(project_path).commit_training(
        summary, Collection(image_directory, scanned_entries), {}, detections
    )


def collect_boxes(table, *columns):
    """Return the set of (label, x0, y0, x1, y1, *columns) rows of `table`."""
    return set(table.select("label", *CORNERS, *columns).rows())
