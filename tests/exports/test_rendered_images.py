"""Crops, annotated images and the notebook preview."""

import csv
import io
import pickle

import numpy as np
import pytest
from PIL import Image, ImageDraw

import dipinto
from dipinto.core.collection import Entry
from dipinto.core.images import open_image
from dipinto.sources.embedded import read_embedded_metadata
from dipinto.visualization.drawing import GAP
from dipinto.visualization.notebook import add_preview
from dipinto.workflow.export import export_detections, make_image_loader


def find_marked_tiles(directory, tile_shape, tile_count):
    """For each tile of the first sheet, whether it has the yellow mark."""
    pixels = np.asarray(Image.open(directory / "sheets" / "dog-1.jpg"), int)
    width = tile_shape[1] + GAP
    row_count = -(-tile_count // (pixels.shape[1] // width))
    height = pixels.shape[0] // row_count  # of a crop and its legend
    y, x = np.nonzero(pixels[..., 0] - pixels[..., 2] > 130)
    indices = y // height * (pixels.shape[1] // width) + x // width
    return (np.bincount(indices, minlength=tile_count)[:tile_count] > 400).tolist()


def test_crops_have_one_size_and_face_one_direction(make_project, tmp_path):
    rng, entries, boxes = np.random.default_rng(0), [], []
    mirrored = [False, True, False, False, True, False, True, False, False, True]
    silhouette = np.array([(1, 9), (1, 4), (7, 4), (8, 1), (10, 2), (8, 5), (8, 9), (6, 6), (3, 6)])
    for index, is_mirrored in enumerate(mirrored):
        image = Image.fromarray(rng.integers(150, 220, (120, 120, 3), np.uint8))
        points = (silhouette + rng.normal(0, 0.25, silhouette.shape)) * rng.uniform(5, 10) + 5
        points[:, 0] = 120 - points[:, 0] if is_mirrored else points[:, 0]
        ImageDraw.Draw(image).polygon(points.ravel().tolist(), "black")
        image.save(tmp_path / f"{index}.png")
        content_key = open_image(tmp_path / f"{index}.png", "").content_key
        entries.append(Entry(f"{index}.png", content_key=content_key))
        xyxy = (*points.min(0).tolist(), *points.max(0).tolist())
        boxes.append((f"{index}.png", "dog", 1 - index / 100, *xyxy, "", "detector"))
    project = make_project(tmp_path / "project", tmp_path, entries, boxes)
    output_path = export_detections(project, "crops", tmp_path / "out", flip=True).path
    with (output_path / "boxes.csv").open() as file:
        assert [row["flipped"] == "yes" for row in csv.DictReader(file)] == mirrored
    crops = np.stack([Image.open(path).convert("L") for path in output_path.glob("crops/dog/*")])
    left, right = np.array_split(crops[:, :70] < 60, 2, axis=2)
    assert (right.sum((1, 2)) > left.sum((1, 2))).all()  # every head is on the right
    assert Image.open(output_path / "sheets" / "dog-1.jpg").width > 4 * crops.shape[2]
    assert find_marked_tiles(output_path, crops.shape[1:], len(mirrored)) == mirrored
    assert (
        np.ptp(np.stack([Image.open(p) for p in output_path.glob("crops/dog/*")]), axis=3).max()
        < 130
    )
    project.export("crops", output_path)
    assert not any(find_marked_tiles(output_path, crops.shape[1:], len(mirrored)))
    assert ",yes," not in (output_path / "boxes.csv").read_text()


@pytest.mark.parametrize(
    ("export_format", "pattern"), [("crops", "crops/dog/0001-*"), ("drawn", "a-*")]
)
def test_rights_and_credit_are_embedded_in_images(project, tmp_path, export_format, pattern):
    embedded_fields = [
        read_embedded_metadata(p)[1]
        for p in export_detections(project, export_format, tmp_path / "o").path.glob(pattern)
    ]
    rights = "https://creativecommons.org/licenses/by/4.0/"
    assert {"rights": rights, "credit": "A & B Museum"} in embedded_fields


def test_crops_have_the_requested_size_up_to_the_original_resolution(project, tmp_path):
    def export_crop(size):
        path = project.export("crops", tmp_path / "out", names="=SUM(A1)", size=size).path
        return Image.open(next(path.glob("crops/*/*"))).size

    original_size = (92, 92)  # a box of 80 pixels and its margins
    sizes = [export_crop(size) for size in (None, 50, "500", "original")]
    assert sizes == [(256, 256), (50, 50), original_size, original_size]
    with pytest.raises(dipinto.InputError, match="size must be"):
        export_crop(0)


def test_contact_sheets_print_each_record_and_credit(project, tmp_path, monkeypatch):
    lines, draw_text = [], ImageDraw.ImageDraw.text

    def record_text(draw, origin, text, color, font):
        assert font.getlength(text) <= draw.im.size[0]
        lines.append(text)
        draw_text(draw, origin, text, color, font)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", record_text)
    project.export("crops", tmp_path / "out", names="dog")
    assert {"1. vase 1", "2. sub/a.jpg"} <= set(lines)
    text = "".join(line for line in lines if line != "2. sub/a.jpg").replace(" ", "")
    assert "A&BMuseum|https://creativecommons.org/licenses/by/4.0/" in text


def test_detections_have_a_png_preview(project):
    detections = add_preview(project.annotate(), make_image_loader(project))
    assert Image.open(io.BytesIO(detections._repr_png_())).width > 600
    assert pickle.loads(pickle.dumps(detections))._repr_png_() is None
