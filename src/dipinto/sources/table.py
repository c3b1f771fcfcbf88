"""Detection of a table's header row, among the candidate parses of a file."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

from dipinto.core.collection import is_url
from dipinto.sources.columns import ColumnConfig
from dipinto.sources.image_cells import has_image_suffix
from dipinto.utils.errors import InputError

NumberedRow: TypeAlias = tuple[int, list[str]]  # (1-based row number, cells)

MAX_HEADER_SEARCH_ROWS = 50  # nonempty rows


@dataclass(frozen=True)
class RowGrid:
    """One candidate parse of a file: one delimiter of a text, or one sheet of a workbook."""

    rows: Iterable[NumberedRow]
    sheet: str = ""


ParsedTable: TypeAlias = tuple[list[str], Iterator[NumberedRow]]  # header, nonempty rows below it


class _HeaderCandidate(NamedTuple):
    role_count: int
    cell_count: int  # nonempty cells
    sheet: str
    table: ParsedTable


def find_header(grids: Iterable[RowGrid], config: ColumnConfig, path: Path) -> ParsedTable:
    """Split a grid at the row that matches the most column roles.

    A grid whose first row already names an image has no header, and gets `number_columns`.
    """
    candidates, errors = [], []
    for grid in grids:
        rows: Iterator[NumberedRow] = (row for row in map(_strip_cells, grid.rows) if any(row[1]))
        leading_rows: list[NumberedRow] = []
        try:
            leading_rows.extend(islice(rows, MAX_HEADER_SEARCH_ROWS))
        except InputError as error:  # an incorrect delimiter can make valid quotes unparsable
            errors.append(error)
            rows = _raise_on_iteration(error)
        if leading_rows:
            candidates.append(_select_header(leading_rows, rows, config, grid.sheet))
    if not candidates:
        raise errors[0] if errors else InputError(f"{path} is empty")
    best = max(candidates, key=lambda candidate: (candidate.role_count, candidate.cell_count))
    tied_sheets = [repr(c.sheet) for c in candidates if c.role_count >= max(best.role_count, 2)]
    if best.sheet and len(tied_sheets) > 1:
        raise InputError(
            f"{path} has several sheets that could contain the captions ({', '.join(tied_sheets)}):"
            " save the intended sheet as a separate file"
        )
    return best.table


def number_columns(column_count: int) -> list[str]:
    """Return the column names of a table without a header."""
    return [str(index + 1) for index in range(column_count)]


def _select_header(
    leading_rows: list[NumberedRow], rest: Iterator[NumberedRow], config: ColumnConfig, sheet: str
) -> _HeaderCandidate:
    scores = [
        (0 if _has_image_name(cells) else config.count_roles(cells), sum(map(bool, cells)))
        for _, cells in leading_rows
    ]
    index = scores.index(max(scores))
    role_count = scores[index][0]
    start = 0 if role_count else _count_title_rows(leading_rows)
    first_cells = leading_rows[start][1]
    has_url = any(is_url(cell) and not re.search(r"\s", cell) for cell in first_cells)
    has_image = _has_image_name(first_cells) or (has_url and not role_count)
    if has_image and role_count < 2 and len(first_cells) > 1:
        # Any header with two roles ranks higher, and of several delimiters the first is taken.
        table = number_columns(len(first_cells)), chain(leading_rows[start:], rest)
        return _HeaderCandidate(1, 2, sheet, table)
    table = leading_rows[index][1], chain(leading_rows[index + 1 :], rest)
    return _HeaderCandidate(*scores[index], sheet, table)


def _count_title_rows(leading_rows: list[NumberedRow]) -> int:
    """Count the rows above the first image, unless the last of them is as wide as a header."""
    index = next((i for i, (_, cells) in enumerate(leading_rows) if _has_image_name(cells)), 0)
    cell_counts = [sum(map(bool, cells)) for _, cells in leading_rows]
    return index if index and cell_counts[index - 1] < cell_counts[index] else 0


def _has_image_name(cells: list[str]) -> bool:
    """Whether a cell is an image's name. With an incorrect delimiter it has the correct one."""
    return any(has_image_suffix(cell) and not re.search(r"[\t;|]", cell) for cell in cells)


def _strip_cells(row: NumberedRow) -> NumberedRow:
    return row[0], [cell.strip().strip("\0\ufeff") for cell in row[1]]


def _raise_on_iteration(error: InputError) -> Iterator[NumberedRow]:
    yield from ()
    raise error
