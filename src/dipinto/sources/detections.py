"""Reader for CSV files of boxes: detections from `annotate`, or ground truth."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from dipinto.core.collection import normalize_column_name
from dipinto.core.detections import CORNERS, Detections
from dipinto.core.plaintext import read_text, unescape_cell
from dipinto.sources import delimited
from dipinto.sources.columns import ColumnConfig
from dipinto.sources.table import find_header
from dipinto.utils.errors import InputError

NUMERIC_COLUMNS = (*CORNERS, "score", "picture_score")


def read_detections(path: Path) -> Detections:
    """Read the output of `write_csv`, or any CSV with the same first seven columns."""
    table = read_boxes(path, ("image", "label", "score", *CORNERS))
    return Detections.from_dataframe(table.filter(pl.col("label") != ""))


def read_boxes(
    path: Path, required_columns: Sequence[str] = ("image", "label", *CORNERS)
) -> pl.DataFrame:
    """Read all columns, with lowercase names. `NUMERIC_COLUMNS` are Float64, the rest String.

    A row without a label lists an image that has no box, and its numbers may be null. Columns
    outside `required_columns` may be null too: a manually added box has no score.
    """
    grids = delimited.read_grids(read_text(path), path)
    header, data_rows = find_header(grids, ColumnConfig("image", "label", "x0"), path)
    canonical_names = {
        normalize_column_name(name): name for name in (*required_columns, *NUMERIC_COLUMNS)
    }
    column_indices = {
        canonical_names.get(normalize_column_name(name), name.lower()): index
        for index, name in enumerate(header)
    }
    if missing := [name for name in required_columns if name not in column_indices]:
        raise InputError(f"{path} has no column {', '.join(missing)}; it has {', '.join(header)}")
    rows = [
        (row_number, cells + [""] * (len(header) - len(cells))) for row_number, cells in data_rows
    ]
    has_label = pl.Series(
        [bool(cells[column_indices["label"]]) for _, cells in rows], dtype=pl.Boolean
    )
    columns = []
    for name, column_index in column_indices.items():
        column = pl.Series(
            name, [unescape_cell(cells[column_index]) for _, cells in rows], pl.String
        )
        if name in NUMERIC_COLUMNS:
            column = column.str.replace(",", ".").cast(pl.Float64, strict=False)
        if name in NUMERIC_COLUMNS and name in required_columns:
            for row_index in (has_label & ~column.is_finite().fill_null(False)).arg_true().head(1):
                row_number, cells = rows[row_index]
                value = cells[column_index]
                raise InputError(f"{path}, row {row_number}: {name} is {value!r}, not a number")
        columns.append(column)
    return pl.DataFrame([column for column in columns if column.name])
