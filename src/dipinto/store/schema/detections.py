"""The columns of `detections.parquet`."""

import polars as pl

DETECTION_COLUMNS = pl.Schema(
    {
        "image": pl.String(),
        "label": pl.String(),
        "score": pl.Float64(),
        "x0": pl.Float64(),
        "y0": pl.Float64(),
        "x1": pl.Float64(),
        "y1": pl.Float64(),
        "pose": pl.String(),
        "picture_score": pl.Float64(),
        "origin": pl.String(),
    }
)
