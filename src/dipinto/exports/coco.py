"""COCO object detection JSON."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dipinto.core.collection import is_url
from dipinto.core.rights import SEPARATOR
from dipinto.exports.box_table import write_item_box_table
from dipinto.exports.dataset import Dataset, DatasetItem, DetectionRow, Polygon
from dipinto.exports.image_files import copy_image, get_image_file_name
from dipinto.exports.splits import select_validation_stems
from dipinto.utils.parallel import map_threaded

# The file's prefix, which distinguishes an earlier export from a user's own file.
FILE_PREFIX = '{"info": {"contributor": "dipinto"'


def build_document(dataset: Dataset) -> dict[str, Any]:
    """Return the COCO document of every image, with or without boxes. IDs start at 1."""
    statements = dict.fromkeys(item.rights for item in dataset.items if item.rights)
    license_ids = {text: license_id for license_id, text in enumerate(statements, 1)}
    boxes = [
        (image_id, box) for image_id, item in enumerate(dataset.items, 1) for box in item.boxes
    ]
    return {
        "info": {"contributor": "dipinto", "description": "Boxes learnt from captions"},
        "licenses": [
            {"id": license_id, "name": text, "url": _get_license_url(text)}
            for text, license_id in license_ids.items()
        ],
        "categories": [
            {"id": category_id, "name": category.label, "supercategory": ""}
            | ({"authority": category.authority} if category.authority else {})
            for category_id, category in enumerate(dataset.categories, 1)
        ],
        "images": [
            {"id": image_id} | _build_image(item, license_ids)
            for image_id, item in enumerate(dataset.items, 1)
        ],
        "annotations": [
            {"id": annotation_id, "image_id": image_id} | _build_annotation(box)
            for annotation_id, (image_id, box) in enumerate(boxes, 1)
        ],
    }


def write_dataset(dataset: Dataset, directory: Path) -> None:
    """Write the images in train/ and val/, and annotations/instances_SPLIT.json for each."""
    items, validation_stems = dataset.annotated_items, select_validation_stems(dataset.items)
    splits = {item.stem: "val" if item.stem in validation_stems else "train" for item in items}
    (directory / "annotations").mkdir()
    for split in ("train", "val"):
        (directory / split).mkdir()
        split_items = [item for item in items if splits[item.stem] == split]
        document = build_document(replace(dataset, items=split_items))
        for image, item in zip(document["images"], split_items, strict=True):
            image["file_name"] = get_image_file_name(item)
        path = directory / "annotations" / f"instances_{split}.json"
        path.write_bytes(json.dumps(document).encode())

    def write_item(item: DatasetItem) -> str:
        copy_image(item, directory / splits[item.stem])
        return f"{splits[item.stem]}/{get_image_file_name(item)}"

    write_item_box_table(directory, items, list(map_threaded(write_item, items, "Exporting")))


def _get_license_url(rights: str) -> str:
    return rights if is_url(rights) and SEPARATOR not in rights else ""


def _build_image(item: DatasetItem, license_ids: dict[str, int]) -> dict[str, Any]:
    optional_fields = {
        "license": license_ids.get(item.rights),
        "coco_url": is_url(item.entry.image) and item.entry.image,
        "catalogue": item.catalog,
    }
    return {
        "file_name": item.entry.image,
        "width": item.image.width,
        "height": item.image.height,
    } | {key: value for key, value in optional_fields.items() if value}


def _compute_area(polygon: Polygon) -> float:
    """Apply the shoelace formula."""
    x, y = np.reshape(polygon, (-1, 2)).T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)


def _build_annotation(box: DetectionRow) -> dict[str, Any]:
    x0, y0, x1, y1 = box.xyxy
    width, height = round(x1 - x0, 4), round(y1 - y0, 4)
    return {
        "category_id": box.class_index + 1,
        "bbox": [x0, y0, width, height],
        "area": round(sum(map(_compute_area, box.polygons)) or width * height, 4),
        "iscrowd": 0,
        "segmentation": [list(polygon) for polygon in box.polygons],
        "score": box.score,
        "attributes": {"pose": box.pose, "origin": box.origin},
    }
