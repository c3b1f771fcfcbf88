"""Reader for pandas and Polars DataFrames."""

from itertools import chain
from typing import Any, Protocol

import polars as pl

from dipinto.sources.rows import format_value
from dipinto.sources.table import RowGrid
from dipinto.utils.errors import InputError


class DataFrameLike(Protocol):
    """A pandas or Polars DataFrame. pandas is not a dependency."""

    @property
    def columns(self) -> Any: ...


def read_grids(frame: Any) -> list[RowGrid]:
    """Return `frame` as a single grid. A named pandas index is a column."""
    if isinstance(frame, pl.DataFrame):
        rows = frame.iter_rows()
    elif hasattr(frame, "itertuples"):
        frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
        rows = frame.itertuples(index=False, name=None)
    else:
        raise InputError(f"source must be a path, a URL or a DataFrame, got {type(frame).__name__}")
    numbered_rows = enumerate(chain([frame.columns], rows))
    return [RowGrid((number, list(map(format_value, row))) for number, row in numbered_rows)]
