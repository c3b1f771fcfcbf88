"""The columns of the tables that `update` compares its input with."""

import polars as pl

MENTION_COLUMNS = pl.Schema({"key": pl.String(), "label": pl.String()})
APPLIED_REVIEW_LABEL_COLUMNS = pl.Schema(
    {
        "key": pl.String(),
        "label": pl.String(),
        "x0": pl.Float64(),
        "y0": pl.Float64(),
        "x1": pl.Float64(),
        "y1": pl.Float64(),
        "pose": pl.String(),
        "verdict": pl.String(),
    }
)
