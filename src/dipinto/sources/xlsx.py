"""Reader for Excel workbooks."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import openpyxl

from dipinto.sources.rows import check_document_size, check_row_count, format_value
from dipinto.sources.table import NumberedRow, RowGrid
from dipinto.utils.errors import InputError


def read_grids(path: Path) -> list[RowGrid]:
    """Return one grid per visible sheet. A formula yields its cached value."""
    content = io.BytesIO(path.read_bytes())
    with _translate_workbook_errors(path):
        check_document_size(
            sum(part.file_size for part in zipfile.ZipFile(content).infolist()), path
        )
        workbook = openpyxl.load_workbook(content, read_only=True, data_only=True)
    visible_sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    return [RowGrid(_iter_rows(sheet, path), sheet.title) for sheet in visible_sheets]


def _iter_rows(sheet: Any, path: Path) -> Iterator[NumberedRow]:
    sheet.reset_dimensions()  # some programs write incorrect dimensions
    column_count = 0
    with _translate_workbook_errors(path):
        for row_number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            if cells := [format_value(value) for value in values]:
                check_row_count(row_number * any(cells), path)
                column_count = max(column_count, len(cells))
                yield row_number, cells + [""] * (column_count - len(cells))


@contextmanager
def _translate_workbook_errors(path: Path) -> Iterator[None]:
    try:
        # openpyxl warns of styles and extensions lost on saving, but nothing is saved here.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    except (zipfile.BadZipFile, zlib.error, LookupError, ValueError, SyntaxError, OSError) as error:
        raise InputError(f"{path} is not a readable xlsx workbook: {error}") from error
