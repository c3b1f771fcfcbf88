"""Each format, read back by a standard reader for it."""

import csv
import json
import shutil
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

from dipinto.core.collection import Canvas, Entry
from dipinto.core.detections import CORNERS, Detections
from dipinto.core.images import LazyImage
from dipinto.exports import coco, iiif, label_studio, voc, yolo
from dipinto.exports.dataset import Dataset, make_unique_stems
from dipinto.utils.errors import InputError
from dipinto.workflow.export import DIRECTORY_FORMATS, FILE_FORMATS, export_detections


def read_json(path):
    return json.loads(path.read_text())


def test_coco_is_read_by_pycocotools(project, expected_boxes, tmp_path):
    data = COCO(export_detections(project, "coco", tmp_path / "out.json").path)
    boxes = [(data.cats[a["category_id"]]["name"], *a["bbox"]) for a in data.anns.values()]
    assert sorted((name, x, y, x + w, y + h) for name, x, y, w, h in boxes) == expected_boxes
    assert list(data.imgs) == list(data.cats) == list(data.anns) == [1, 2, 3, 4, 5]
    assert (data.imgs[3]["file_name"], data.imgs[3]["width"]) == ("sub/a.jpg", 120)
    assert data.imgs[1]["catalogue"]["Credit Line"] == "A & B Museum"
    assert "by/4.0" in data.dataset["licenses"][data.imgs[1]["license"] - 1]["url"]
    assert data.anns[1]["attributes"]["origin"] == "person"
    assert len(data.loadRes(data.dataset["annotations"]).anns) == 5


def test_coco_needs_no_image_files_but_yolo_does(project, tmp_path):
    shutil.rmtree(tmp_path / "collection")
    assert export_detections(project, "coco", tmp_path / "out.json", 0).box_count == 6
    with pytest.raises(InputError, match="needs the collection's images"):
        export_detections(project, "yolo", tmp_path / "out")


def list_dataset_boxes(dataset):
    return [
        (dataset.classes[class_index], *np.round(box, 2))
        for _, _, detections in dataset
        for class_index, box in zip(detections.class_id, detections.xyxy.astype(float), strict=True)
    ]


def test_yolo_is_read_by_supervision(project, expected_boxes, tmp_path):
    supervision = pytest.importorskip("supervision")
    output_path = export_detections(project, "yolo", tmp_path / "out").path
    config, boxes = yaml.safe_load((output_path / "data.yaml").read_text("utf-8")), []
    assert config["names"][4] == "σκύλος: yes"
    for split in ("train", "val"):
        paths = (
            output_path / config[split],
            output_path / "labels" / split,
            output_path / "data.yaml",
        )
        dataset = supervision.DetectionDataset.from_yolo(*map(str, paths))
        assert len(dataset) > 0
        boxes += list_dataset_boxes(dataset)
        for path, _, detections in dataset:  # as a reader that ignores Exif sees them
            assert np.mean(Image.open(path).crop(detections.xyxy[0].tolist())) > 240
    assert sorted(boxes) == expected_boxes
    views = list(output_path.glob("images/*/a-*.jpg"))
    assert len(views) == 2
    assert views[0].parent == views[1].parent


def test_voc_is_read_by_supervision(project, expected_boxes, tmp_path):
    supervision = pytest.importorskip("supervision")
    output_path = export_detections(project, "voc", tmp_path / "out").path
    paths = (output_path / "JPEGImages", output_path / "Annotations")
    dataset = supervision.DetectionDataset.from_pascal_voc(*map(str, paths))
    assert sorted(list_dataset_boxes(dataset)) == expected_boxes
    corners = ElementTree.parse(output_path / "Annotations" / "sub_a.xml").find("object/bndbox")
    assert [corner.text for corner in corners] == ["11", "131", "70", "190"]
    assert len((output_path / "ImageSets/Main/trainval.txt").read_text().split()) == 4


def test_label_studio_tasks_have_percent_coordinates(project, tmp_path):
    tasks = read_json(export_detections(project, "label-studio", tmp_path).path)
    url = "/data/local-files/?d=collection/images/sub/a.jpg"  # the root must contain ../up.tif
    assert tasks[2]["data"] == {"image": url, "caption": "turned"}
    person, dog = tasks[0]["predictions"][0]["result"]
    assert (person["origin"], dog["value"]["rectanglelabels"]) == ("manual", ["dog"])
    assert [dog["value"][key] for key in ("x", "width", "height")] == [10, 40, 50]


@pytest.mark.parametrize("image_name", ["flat.jpg", "images/a b/nested.jpg", "../up.jpg"])
def test_label_studio_setup_satisfies_its_rules_for_local_files(make_project, tmp_path, image_name):
    root = tmp_path / "archive" / "collection"
    project = make_project(tmp_path / "project", root, [Entry(image_name, size=(9, 9))], [])
    result = project.export("label-studio", tmp_path / "tasks.json")
    lines = [line.strip() for line in result.instructions.splitlines()]
    assert lines[1] == "LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true"
    document_root, storage = Path(lines[2].partition("DOCUMENT_ROOT=")[2]), Path(lines[4])
    served_path = document_root / unquote(read_json(result.path)[0]["data"]["image"].split("=")[1])
    assert served_path == (root / image_name).resolve()
    assert document_root in storage.parents
    assert storage in served_path.parents
    interface = ElementTree.fromstring(result.instructions.partition("interface:")[2])
    labels = [label.get("value") for label in interface.iter("Label")]
    assert labels == [category.label for category in project.summary.categories]


def test_iiif_of_local_images_is_complete(project, expected_boxes, tmp_path):
    prezi = pytest.importorskip("iiif_prezi3")
    base_url, boxes = "https://example.org/finds/", []
    output_path = export_detections(project, "iiif", tmp_path / "out", base_url=base_url).path
    manifest = read_json(output_path / "manifest.json")
    assert len(prezi.Manifest(**manifest).items) == 4
    for canvas in manifest["items"]:
        image = Image.open(
            output_path / canvas["items"][0]["items"][0]["body"]["id"].removeprefix(base_url)
        )
        assert image.size == (canvas["width"], canvas["height"])
        page = read_json(output_path / canvas["annotations"][0]["id"].removeprefix(base_url))
        for annotation, raw in zip(prezi.AnnotationPage(**page).items, page["items"], strict=True):
            x, y, w, h = map(
                int, str(annotation.target).removeprefix(canvas["id"] + "#xywh=").split(",")
            )
            boxes.append((raw["body"][0]["value"], x, y, x + w, y + h))
    assert sorted(boxes) == expected_boxes
    person, dog = read_json(
        output_path / manifest["items"][0]["annotations"][0]["id"][len(base_url) :]
    )["items"]
    assert person["body"][-1]["value"] == "checked by a person"
    assert dog["body"][-1]["source"] == "http://vocab.getty.edu/aat/300265714"
    assert dog["rights"] == "http://creativecommons.org/licenses/by/4.0/"
    assert "A & B Museum" in dog["requiredStatement"]["value"]["none"][0]


@pytest.mark.parametrize("canvas_id", ["https://example.org/c", "https://example.org/m#/canvas/1"])
def test_iiif_of_a_manifest_uses_canvas_units(make_project, tmp_path, canvas_id):
    prezi = pytest.importorskip("iiif_prezi3")
    canvas = Canvas(canvas_id, 4000, 3000, (1000, 0, 2000, 3000))
    entry = Entry("https://example.org/a.jpg", canvas=canvas, size=(200, 100))
    box = (entry.image, "dog", 0.9, 10, 20, 110, 50, "", "detector")
    project = make_project(tmp_path / "project", tmp_path, [entry], [box])
    (path,) = export_detections(project, "iiif", tmp_path / "out").path.glob("annotations/*")
    prezi.AnnotationPage(**read_json(path))
    prezi.Manifest(**read_json(tmp_path / "out" / "manifest.json"))
    target = read_json(path)["items"][0]["target"]
    target_url = (
        target if "#" not in canvas_id else f"{target['source']}#{target['selector']['value']}"
    )
    assert target_url == canvas_id + "#xywh=1100,600,1000,900"
    for _ in range(2):
        page = read_json(export_detections(project, "iiif", tmp_path / "page.json").path)
        assert page["items"][0]["target"] == target


@pytest.mark.parametrize("export_format", FILE_FORMATS | DIRECTORY_FORMATS)
def test_export_without_boxes_is_valid(make_project, tmp_path, export_format):
    project = make_project(tmp_path / "project", tmp_path, [Entry("a.jpg", size=(9, 9))], [], [])
    result = export_detections(project, export_format, tmp_path / "out")
    assert result.box_count == 0
    if export_format == "coco":
        assert (len(COCO(result.path).imgs), len(COCO(result.path).anns)) == (1, 0)
    elif export_format == "label-studio":
        assert read_json(result.path)[0]["predictions"][0]["result"] == []
    else:
        assert (result.path / "boxes.csv").read_text() == "image,label,score,x0,y0,x1,y1\n"


@pytest.mark.parametrize("export_format", DIRECTORY_FORMATS)
def test_catalog_text_is_escaped_in_the_box_table(project, tmp_path, export_format):
    before = set(tmp_path.rglob("*"))
    output_path = export_detections(
        project, export_format, tmp_path / "deep" / "out", columns="all"
    ).path
    for path in set(tmp_path.rglob("*")) - before - {output_path.parent}:
        assert path.is_relative_to(output_path)
        assert not set(path.name) & set("<>=(:")
    with (output_path / "boxes.csv").open(encoding="utf-8", newline="") as file:
        rows = {row["label"]: row for row in csv.DictReader(file)}
    assert all((output_path / row["file"]).is_file() for row in rows.values())
    row = rows["'=SUM(A1)"]
    assert (row["caption"], row["'@shape"], row["origin"]) == ("'=1+1", "cup", "person")
    assert (row["score"], row["score (catalogue)"]) == ("1.0", "good")
    assert row["Credit Line"] == "A & B Museum"


def test_missing_or_changed_images_are_reported(project, tmp_path):
    (tmp_path / "collection" / "up.tif").unlink()
    Image.new("RGB", (9, 9)).save(tmp_path / "collection" / "images" / "a.png")
    result = export_detections(project, "drawn", tmp_path / "out")
    assert [image for image, _ in result.skipped] == ["a.png", "../up.tif"]
    assert len(list(result.path.glob("*.jpg"))) == result.image_count == 2


@given(st.lists(st.text("aA./_ é", max_size=4), unique=True))
def test_file_names_never_collide(texts):
    assert len({stem.casefold() for stem in make_unique_stems(texts)}) == len(texts)


@st.composite
def draw_single_box_dataset(draw):
    size = draw(st.tuples(st.integers(1, 30_000), st.integers(1, 30_000)))
    xs, ys = (draw(st.sets(st.integers(0, 10 * side), min_size=2, max_size=2)) for side in size)
    xyxy = [min(xs) / 10, min(ys) / 10, max(xs) / 10, max(ys) / 10]
    row = {"image": "a", "label": "dog", "score": 1.0} | dict(zip(CORNERS, xyxy, strict=True))
    images = [(Entry("a"), LazyImage("a", Path("a"), "", *size))]
    return Dataset.from_detections([], images, Detections.from_dataframe(pl.DataFrame([row])))


@given(draw_single_box_dataset())
def test_coordinates_round_trip_in_every_format(dataset):
    (item,) = dataset.items
    (box,) = item.boxes
    sides = np.array([item.image.width, item.image.height] * 2)

    def assert_matches_box(x, y, w, h, tolerance):
        assert w > 0
        assert h > 0
        assert (x, y, x + w, y + h) == pytest.approx(box.xyxy, abs=tolerance)

    assert_matches_box(*coco.build_document(dataset)["annotations"][0]["bbox"], 1e-6)
    value = label_studio.build_document(dataset)[0]["predictions"][0]["result"][0]["value"]
    assert_matches_box(*sides / 100 * [value[key] for key in ("x", "y", "width", "height")], 1e-6)
    x, y, w, h = sides * [float(value) for value in yolo._format_label_line(item, box).split()[1:]]
    assert_matches_box(x - w / 2, y - h / 2, w, h, 1e-3)
    x0, y0, x1, y1 = (
        int(corner.text) for corner in voc._build_annotation(item).find("object/bndbox")
    )
    assert 1 <= x0 <= x1 <= sides[0]
    assert_matches_box(x0 - 1, y0 - 1, x1 - x0 + 1, y1 - y0 + 1, 1.5)
    assert_matches_box(
        *map(int, iiif._build_annotation(item, box, "")["target"].split("=")[1].split(",")), 1.5
    )
