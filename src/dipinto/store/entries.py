"""Serialization and validation of a collection's entries, as one Parquet table."""

import io
import json
from collections.abc import Iterable

import polars as pl

from dipinto.core.collection import Canvas, Entry
from dipinto.store.parquet import check_constraints, serialize_table
from dipinto.store.schema.entries import CANVAS_FIELDS, ENTRY_COLUMNS


def serialize_entries(entries: Iterable[Entry]) -> bytes:
    """Return the bytes of a Parquet file with one row per entry."""
    rows = [
        (
            entry.image,
            list(entry.captions),
            entry.record,
            json.dumps(dict(entry.columns)),
            entry.canvas and json.dumps([getattr(entry.canvas, name) for name in CANVAS_FIELDS]),
            entry.content_key,
            *(entry.size or (None, None)),
        )
        for entry in entries
    ]
    return serialize_table(pl.DataFrame(rows, ENTRY_COLUMNS, orient="row"))


def parse_entries(content: bytes) -> tuple[Entry, ...]:
    """Invert `serialize_entries`. Raises `ValueError` for an invalid value."""
    table = pl.read_parquet(io.BytesIO(content)).select(ENTRY_COLUMNS.names()).cast(ENTRY_COLUMNS)
    width_column, height_column = pl.col("width"), pl.col("height")
    constraints = {
        "a required value is null": pl.exclude("canvas", "width", "height").is_not_null(),
        "a caption is null": pl.col("captions").list.eval(pl.element().is_not_null()).list.all(),
        "columns must be a JSON object": pl.col("columns").str.starts_with("{"),
        "width and height must be positive": pl.col("width", "height") > 0,
        "width and height must both be set": width_column.is_null() == height_column.is_null(),
    }
    check_constraints(table, constraints)
    return tuple(
        Entry(
            image,
            tuple(captions),
            record,
            json.loads(columns),
            _parse_canvas(canvas) if canvas else None,
            # Without a content key, an untrusted project could reference any local image.
            problem="" if content_key else "the project doesn't record its content",
            content_key=content_key,
            size=(width, height) if width else None,
        )
        for image, captions, record, columns, canvas, content_key, width, height in table.rows()
    )


def _parse_canvas(text: str) -> Canvas:
    values = dict(zip(CANVAS_FIELDS, json.loads(text), strict=True))
    values["xywh"] = tuple(values["xywh"])
    return Canvas(**values)
