"""The tables of `verdicts.sqlite`."""

import polars as pl

TABLE_NAME = "verdicts"
# Holds the rows of undone steps, for a redo. A log of format 1 lacks it.
UNDONE_TABLE_NAME = "undone_verdicts"
# Assigned on insertion. The rows of one `step` are undone together.
LOG_COLUMN_DEFINITIONS = (
    "id INTEGER PRIMARY KEY AUTOINCREMENT, step INTEGER, time DEFAULT CURRENT_TIMESTAMP"
)
# `base_steps` is a JSON list of the steps on the same boxes, which a redo requires to be unchanged.
UNDONE_COLUMN_DEFINITIONS = "base_steps, id INTEGER PRIMARY KEY, step INTEGER, time"
# A row identifies its image by content key and path, so it is independent of any one training.
REVIEW_LABEL_COLUMNS = pl.Schema(
    {
        "image": pl.String(),
        "key": pl.String(),
        "width": pl.Int64(),
        "height": pl.Int64(),
        "label": pl.String(),
        "x0": pl.Float64(),
        "y0": pl.Float64(),
        "x1": pl.Float64(),
        "y1": pl.Float64(),
        "pose": pl.String(),
        "verdict": pl.String(),
    }
)

# The values of the column `verdict`.
ACCEPTED = "right"
REJECTED = "wrong"
MOVED = "moved"  # an adjusted box's original: removed from the results, but not a negative example
