"""Reader for the boxes of a COCO detection JSON file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from dipinto.core.detections import CORNERS
from dipinto.core.plaintext import read_text
from dipinto.utils.errors import InputError

BOX_SCHEMA = pl.Schema(
    {
        "image": pl.String,
        "label": pl.String,
        **dict.fromkeys(CORNERS, pl.Float64),
        "pose": pl.String,
        "verdict": pl.String,
        "image_width": pl.Float64,
        "image_height": pl.Float64,
    }
)


def read_coco_boxes(path: Path) -> pl.DataFrame:
    """Read one row per annotation, except crowd regions, with the columns of `BOX_SCHEMA`.

    Corners are in pixels of an image of `image_width` by `image_height`, which are 0 if the file
    omits them. `pose` and `verdict` come from the annotation's attributes, and default to "".
    """
    try:
        rows = list(_parse_annotations(json.loads(read_text(path))))
        return pl.DataFrame(rows, schema=BOX_SCHEMA, orient="row")
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path.name} is not COCO detection JSON: {error!r}") from error


def _parse_annotations(document: Any) -> Iterator[tuple[str | float, ...]]:
    images = {image["id"]: image for image in document["images"]}
    labels = {category["id"]: str(category["name"]) for category in document["categories"]}
    for annotation in document["annotations"]:
        if annotation.get("iscrowd"):
            continue
        image = images[annotation["image_id"]]
        x, y, width, height = map(float, annotation["bbox"])
        attributes = annotation.get("attributes") or {}
        yield (
            str(image["file_name"]),
            labels[annotation["category_id"]],
            *(x, y, x + width, y + height),
            *(str(attributes.get(key) or "") for key in ("pose", "verdict")),
            *(float(image.get(key) or 0) for key in ("width", "height")),
        )
