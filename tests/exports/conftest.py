"""A small project with labels that need escaping, created without training."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from PIL import Image

import dipinto
from dipinto.core.categories import Category
from dipinto.core.class_results import ClassResult
from dipinto.core.collection import Collection, Entry
from dipinto.core.config import ProjectConfig
from dipinto.core.detections import CORNERS, Detections
from dipinto.core.images import open_image
from dipinto.core.provenance import Run
from dipinto.store.cache import Cache
from dipinto.store.project import ProjectStore, Summary
from dipinto.workflow.annotate import Annotator, CalibratedDetector

CATEGORIES = [
    Category("dog", authority="http://vocab.getty.edu/aat/300265714"),
    Category("=SUM(A1)"),
    Category("../x"),
    Category("<script>"),
    Category("σκύλος: yes"),
]
RIGHTS_COLUMNS = {
    "Rights": "https://creativecommons.org/licenses/by/4.0/",
    "Credit Line": "A & B Museum",
}
ENTRIES = [
    Entry("a.jpg", ("=1+1",), "vase 1", RIGHTS_COLUMNS | {"score": "good", "@shape": "cup"}),
    Entry("a.png", ("<script>\x0b</script>",), "vase 1"),
    Entry("sub/a.jpg", ("turned",)),
    Entry("../up.tif", ("above",)),
    Entry("plain.jpg"),
]
BOXES = [
    ("a.jpg", "dog", 0.9, 20.0, 10.0, 100.0, 70.0, "seated", "detector"),
    ("a.jpg", "=SUM(A1)", 1.0, 120.0, 40.0, 200.0, 120.0, "", "person"),
    ("a.png", "../x", 0.8, 0.0, 0.0, 50.0, 40.0, "", "detector"),
    ("sub/a.jpg", "dog", 0.7, 10.0, 130.0, 70.0, 190.0, "", "detector"),
    ("../up.tif", "<script>", 0.6, 30.0, 30.0, 90.0, 60.0, "", "detector"),
    ("plain.jpg", "dog", 0.2, 5.0, 5.0, 25.0, 25.0, "", "detector"),
]


@pytest.fixture(scope="session")
def make_project():
    def create_project(path, root, entries, boxes, categories=CATEGORIES):
        schema = ["image", "label", "score", *CORNERS, "pose", "origin"]
        detections = Detections.from_dataframe(pl.DataFrame(boxes, schema, orient="row"))
        store = ProjectStore.create_or_open(path)
        with store.lock_for_writing():
            summary = Summary(ProjectConfig(), categories, [], [])
            store.commit_training(summary, Collection(root, tuple(entries)), {}, detections)
        return dipinto.open(path)

    return create_project


@pytest.fixture
def project(tmp_path, make_project):
    """Each box is a white patch on black. `sub/a.jpg` has an Exif rotation."""
    root, entries = tmp_path / "collection" / "images", []
    (root / "sub").mkdir(parents=True)
    for entry in ENTRIES:
        is_rotated = entry.image == "sub/a.jpg"
        pixels = np.zeros((200, 120, 3) if is_rotated else (120, 200, 3), np.uint8)
        for _, _, _, x0, y0, x1, y1, *_ in (box for box in BOXES if box[0] == entry.image):
            pixels[int(y0) : int(y1), int(x0) : int(x1)] = 255
        exif = Image.Exif()
        exif[274] = 6 if is_rotated else 1
        Image.fromarray(np.rot90(pixels, is_rotated)).save(root / entry.image, exif=exif)
        image = open_image(root / entry.image, entry.image)
        entries.append(
            replace(entry, content_key=image.content_key, size=(image.width, image.height))
        )
    return make_project(tmp_path / "project", root, entries, BOXES)


class WhitePatchDetector:
    """Boxes the white pixels of an image as the first class, and logs the images that it sees."""

    def __init__(self):
        self.image_names = []

    def detect(self, image, cache):
        self.image_names.append(image.name)
        y, x = np.nonzero(image.load(image.width, image.height)[..., 0] > 128)
        xyxy = np.reshape([x.min(), y.min(), x.max() + 1, y.max() + 1] if len(x) else [], (-1, 4))
        return SimpleNamespace(
            xyxy=xyxy,
            score=np.full(len(xyxy), 2.0),
            target_index=np.zeros(len(xyxy), int),
            box_probability=1.0,
        )


@pytest.fixture
def detector(project):
    """Make `project` detect a white patch as a dog."""
    detector = WhitePatchDetector()
    result = ClassResult("dog", "", "", 3, True, "", "regions", "", 0.9, 0.25, 0.5, 0.0, 1.0, 0.0)
    run = Run("regions", "regions", (result,), ("dog",))
    project._annotator = Annotator(
        [CalibratedDetector(run, detector)], Cache(), project.summary.config
    )
    return detector


@pytest.fixture(scope="session")
def draw_image():
    def save_image(path, xyxy=None, **save_options):
        """Save a black image of 100 x 60 pixels with a white patch."""
        image = Image.new("RGB", (100, 60))
        if xyxy:
            image.paste("white", xyxy)
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, **save_options)

    return save_image


@pytest.fixture
def expected_boxes():
    """The label and corners of each box that the default threshold keeps."""
    return sorted((box[1], *box[3:7]) for box in BOXES if box[2] >= 0.5)
