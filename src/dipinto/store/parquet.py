"""Serialization and validation of Parquet tables."""

import io
from collections.abc import Mapping

import polars as pl


def serialize_table(table: pl.DataFrame) -> bytes:
    """Return `table` as the bytes of a Parquet file."""
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()


def check_constraints(table: pl.DataFrame, constraints: Mapping[str, pl.Expr]) -> None:
    """Raise `ValueError` with the key of the first constraint that is false for some row."""
    for message, constraint in constraints.items():
        if not all(table.select(constraint.all()).row(0)):
            raise ValueError(message)
