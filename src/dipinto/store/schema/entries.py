"""The columns of `collection.parquet` and `unreadable.parquet`."""

import polars as pl

# `columns` and `canvas` hold JSON: catalogues differ in their columns, and it compresses well.
ENTRY_COLUMNS = pl.Schema(
    {
        "image": pl.String(),
        "captions": pl.List(pl.String()),
        "record": pl.String(),
        "columns": pl.String(),
        "canvas": pl.String(),
        "key": pl.String(),  # the content key
        "width": pl.Int64(),
        "height": pl.Int64(),
    }
)
# The `Canvas` attribute at each position of the JSON array in the column `canvas`.
CANVAS_FIELDS = ("id", "width", "height", "xywh", "manifest", "label")
