"""Reader for Parquet tables."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from dipinto.sources.rows import check_document_size, check_row_count, format_value
from dipinto.sources.table import NumberedRow, RowGrid
from dipinto.utils.errors import InputError

BATCH_SIZE = 2048  # rows; bounds memory, because a small file can decompress to a large one


def read_grids(path: Path) -> list[RowGrid]:
    """Return the table as a single grid, without its binary columns."""
    return [RowGrid(_iter_rows(path))]


def _iter_rows(path: Path) -> Iterator[NumberedRow]:
    try:
        table = pl.scan_parquet(path.resolve(), glob=False).select(pl.exclude(pl.Binary))
        check_row_count(table.select(pl.len()).collect().item(), path)
        yield 0, table.collect_schema().names()
        row_number = total_size = 0
        for batch in table.collect_batches(chunk_size=BATCH_SIZE):
            for values in batch.iter_rows():
                cells = [format_value(value) for value in values]
                row_number, total_size = row_number + 1, total_size + sum(map(len, cells))
                check_document_size(total_size, path)
                yield row_number, cells
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is not a readable Parquet table: {error}") from error
