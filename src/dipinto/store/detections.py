"""Serialization and validation of `detections.parquet`."""

import io

import polars as pl

from dipinto.core.detections import CORNERS, Detections
from dipinto.store.parquet import check_constraints, serialize_table
from dipinto.store.schema.detections import DETECTION_COLUMNS


def serialize_detections(detections: Detections) -> bytes:
    """Return `detections` as the bytes of a Parquet file."""
    return serialize_table(detections.table.select(DETECTION_COLUMNS.names()))


def parse_detections(content: bytes) -> Detections:
    """Invert `serialize_detections`. Raises `ValueError` for an invalid schema or value."""
    detections = Detections(pl.read_parquet(io.BytesIO(content)))
    constraints = {
        "no value may be null": pl.all().is_not_null(),
        "scores must be in [0, 1]": pl.col("score", "picture_score").is_between(0, 1),
        "coordinates must be finite": pl.col(CORNERS).is_finite(),
        "x1 must be at least x0": pl.col("x1") >= pl.col("x0"),
        "y1 must be at least y0": pl.col("y1") >= pl.col("y0"),
    }
    check_constraints(detections.table, constraints)
    return detections
