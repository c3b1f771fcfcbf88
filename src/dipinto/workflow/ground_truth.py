"""The ground truth of `evaluate`, from a CSV file of boxes or from COCO detection JSON."""

import json
from pathlib import Path

import polars as pl

from dipinto.core.detections import CORNERS
from dipinto.core.plaintext import read_text
from dipinto.sources.coco_boxes import read_coco_boxes
from dipinto.sources.detections import read_boxes
from dipinto.utils.errors import InputError

SCHEMA = pl.Schema(
    {
        "image": pl.String(),
        "label": pl.String(),
        **dict.fromkeys(CORNERS, pl.Float64()),
        "difficult": pl.Boolean(),
    }
)


def read_ground_truth(path: Path) -> pl.DataFrame:
    """Read the columns of `SCHEMA`. A row with an empty label only lists its image."""
    table = _read_coco_truth(path) if path.suffix.lower() == ".json" else _read_csv_truth(path)
    inverted = table.filter((pl.col("x1") < pl.col("x0")) | (pl.col("y1") < pl.col("y0")))
    if inverted.height:
        raise InputError(
            f"{path}: a box in {inverted['image'][0]} has x1 < x0 or y1 < y0; "
            "x1, y1 are the bottom right corner, not a width and a height"
        )
    return table


def _read_csv_truth(path: Path) -> pl.DataFrame:
    table = read_boxes(path)
    flag = pl.col("difficult") if "difficult" in table.columns else pl.lit("")
    is_difficult = flag.str.to_lowercase().is_in(["1", "1.0", "true", "yes"])
    return table.with_columns(difficult=is_difficult).select(SCHEMA.names())


def _read_coco_truth(path: Path) -> pl.DataFrame:
    """Add what `read_coco_boxes` omits: images without a box, and crowds as difficult boxes."""
    boxes = read_coco_boxes(path).with_columns(difficult=False).select(SCHEMA.names())
    document = json.loads(read_text(path))
    try:
        images = {image["id"]: str(image["file_name"]) for image in document["images"]}
        labels = {category["id"]: str(category["name"]) for category in document["categories"]}
        rows = [{"image": image, "label": "", "difficult": False} for image in images.values()]
        for crowd in (item for item in document["annotations"] if item.get("iscrowd")):
            x, y, width, height = map(float, crowd["bbox"])
            names = images[crowd["image_id"]], labels[crowd["category_id"]]
            rows.append(dict(zip(SCHEMA, (*names, x, y, x + width, y + height, True), strict=True)))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path.name} is not COCO detection JSON: {error!r}") from error
    return pl.concat([boxes, pl.DataFrame(rows, SCHEMA)])
