"""boxes.csv, which every exported directory contains: each box with its catalog text."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from dipinto.core.detections import CORNERS
from dipinto.exports.csv import write_table
from dipinto.exports.dataset import DatasetItem, DetectionRow

BOX_TABLE_FILE = "boxes.csv"


def write_box_table(
    directory: Path, boxes: Iterable[tuple[DatasetItem, DetectionRow, dict[str, str]]]
) -> None:
    """Write a row for each item, box and dictionary of format-specific columns."""
    schema: dict[str, pl.DataType] = dict.fromkeys(("image", "label"), pl.String())
    schema |= dict.fromkeys(("score", *CORNERS), pl.Float64())
    rows = []
    for item, box, format_columns in boxes:
        values = (item.entry.image, box.category.label, round(box.score, 6), *box.xyxy)
        row = dict(zip(schema, values, strict=True)) | {"pose": box.pose, "origin": box.origin}
        row |= format_columns | {"authority": box.category.authority}
        row |= {f"{k} (catalogue)" if k in row else k: v for k, v in item.catalog.items()}
        rows.append(row)
    text_columns = {name: pl.String() for row in rows for name in row if name not in schema}
    write_table(pl.DataFrame(rows, schema | text_columns), directory / BOX_TABLE_FILE)


def write_item_box_table(
    directory: Path, items: Iterable[DatasetItem], relative_paths: Iterable[str]
) -> None:
    """Write the table of a format with one file per item, whose path is the column `file`."""
    pairs = zip(items, relative_paths, strict=True)
    rows = ((item, box, {"file": path}) for item, path in pairs for box in item.boxes)
    write_box_table(directory, rows)
