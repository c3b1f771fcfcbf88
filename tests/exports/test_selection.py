"""What an export contains: new images, filters and splits."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

from dipinto.core.categories import Category
from dipinto.core.collection import Entry
from dipinto.core.images import LazyImage
from dipinto.exports.dataset import DatasetItem, DetectionRow
from dipinto.exports.splits import select_validation_stems
from dipinto.utils.errors import InputError
from dipinto.workflow.export import DIRECTORY_FORMATS, FILE_FORMATS

ALL_FORMATS = [*(FILE_FORMATS | DIRECTORY_FORMATS), "xmp"]


def read_all_bytes(path):
    paths = [path] if path.is_file() else filter(Path.is_file, path.rglob("*"))
    return b"".join(path.name.encode() + path.read_bytes() for path in paths)


@pytest.mark.parametrize("export_format", ALL_FORMATS)
def test_every_format_takes_new_images(project, detector, draw_image, tmp_path, export_format):
    xmp = b"<x xmlns:dc='http://purl.org/dc/elements/1.1/'><dc:description>SECRET</dc:description></x>"
    draw_image(tmp_path / "new" / "fresh.jpg", (16, 8, 48, 40), xmp=xmp)
    (tmp_path / "new" / "broken.jpg").write_text("no image")
    result = project.export(export_format, tmp_path / "out", images=tmp_path / "new")
    assert (result.image_count, result.box_count) == (1, 1)
    assert [name for name, _ in result.skipped] == ["broken.jpg"]
    content = read_all_bytes(result.path)
    assert b"fresh" in content
    assert b"SECRET" not in content
    assert b"Museum" not in content  # the collection's credit


@pytest.mark.parametrize("export_format", ALL_FORMATS)
def test_every_format_is_filtered(project, tmp_path, export_format):
    result = project.export(export_format, tmp_path / "out", names="DOG", where="@shape=Cup")
    assert (result.image_count, result.box_count) == (1, 1)
    content = read_all_bytes(result.path)
    assert b"SUM" not in content
    assert b"shape" not in content  # a condition does not publish its column


def test_values_of_one_column_are_alternatives_and_columns_must_all_match(make_project, tmp_path):
    rows = [("Exekias", "cup"), ("Amasis", "cup"), ("Lydos", "cup"), ("Exekias", "amphora")]
    entries = [
        Entry(f"{index}.jpg", columns={"Painter": painter, "Shape": shape}, size=(9, 9))
        for index, (painter, shape) in enumerate(rows)
    ]
    project = make_project(
        tmp_path / "project", tmp_path, entries, [], [Category("zeus", ("jove",))]
    )

    def export_images(where):
        path = project.export("coco", tmp_path / "out.json", names="Jove", where=where).path
        return [image["file_name"] for image in json.loads(path.read_text())["images"]]

    assert export_images(["painter=exekias", "shape=cup", "Painter=Amasis"]) == ["0.jpg", "1.jpg"]
    assert export_images({"painter": ["Lydos", "Amasis"]}) == ["1.jpg", "2.jpg"]
    with pytest.raises(InputError, match="no image meets"):
        export_images({"painter": "Lydos", "shape": "amphora"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": ["cat"]}, "no name 'cat'; it has 'dog'"),
        ({"where": ["shape"]}, "COLUMN=VALUE"),
        ({"where": ["painter=Lydos"]}, "no column 'painter'"),
        ({"where": ["shape=jug"]}, "the values are 'cup'"),
        ({"where": ["shape=cup"], "images": "."}, "new images have none"),
        ({"masks": True}, "masks needs the format coco"),
        ({"incremental": True}, "needs images"),
    ],
)
def test_invalid_options_write_nothing(project, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        project.export("yolo", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_coco_splits_are_read_by_pycocotools(project, tmp_path):
    path, box_count = project.export("coco", tmp_path / "out", split=True).path, 0
    for split in ("train", "val"):
        data = COCO(path / "annotations" / f"instances_{split}.json")
        names = {image["file_name"] for image in data.imgs.values()}
        assert names == {file.name for file in (path / split).iterdir()}
        assert data.getAnnIds(catIds=data.getCatIds(["dog"]))
        box_count += len(data.anns)
    assert box_count == 5


def create_item(index, record, class_indices):
    boxes = [DetectionRow(Category("a"), c, 1, (0, 0, 1, 1), "", "") for c in class_indices]
    image = LazyImage("", Path(), f"content {index}", 9, 9)
    return DatasetItem(Entry(f"{index}.jpg", record=str(record)), image, str(index), boxes)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8))
def test_splits_keep_records_together_and_classes_on_both_sides(record_counts):
    """Each record has two views: one shows its own class, and one a class that all share."""
    records = [(c, (c, n)) for c, count in enumerate(record_counts) for n in range(count)]
    views = [(record, [c]) for own_class, record in records for c in (own_class, 99)]
    items = [create_item(index, *view) for index, view in enumerate(views)]
    stems = select_validation_stems(items)
    is_validation = np.array([item.stem in stems for item in items])
    assert (is_validation[::2] == is_validation[1::2]).all()
    for class_index, count in enumerate(record_counts):
        flags = is_validation[::2][[c == class_index for c, _ in records]]
        assert not flags.all()
        assert flags.any() == (count > 1)
    assert len(stems) / 2 <= 0.1 * len(records) + len(record_counts)


def test_copies_of_a_file_share_a_split():
    originals = [create_item(index, index, [0]) for index in range(40)]
    copies = [
        replace(create_item(40 + i, 40 + i, [0]), image=o.image) for i, o in enumerate(originals)
    ]
    indices = sorted(map(int, select_validation_stems(originals + copies)))
    assert [index + 40 for index in indices[:4]] == indices[4:]
    assert len(indices) == 8


def test_detections_are_iterable_filterable_and_join_the_catalog(project):
    detections = project.annotate()
    dogs = detections.filter(label="dog")
    assert [(box.image, box.xyxy[0]) for box in dogs] == [("a.jpg", 20), ("sub/a.jpg", 10)]
    assert list(detections.filter(pl.col("pose") == "seated", min_score=0.9)) == [dogs[0]]
    assert list(dogs[dogs.xyxy[:, 0] < 15]) == list(dogs[1:]) == [dogs[-1]]
    assert len(detections.filter(image=["a.png", "sub/a.jpg"])) == 2
    assert dogs._repr_png_()
    assert project.join_catalogue().height == len(detections)
    table = project.join_catalogue(dogs).select("score", "score (catalogue)", "record", "caption")
    assert table.rows() == [(0.9, "good", "vase 1", "=1+1"), (0.7, None, None, "turned")]
