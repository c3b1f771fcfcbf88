"""Reader for CSV and TSV files with an unknown delimiter."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from dipinto.core.images import IMAGE_SUFFIX_PATTERN
from dipinto.sources import rows
from dipinto.sources.table import NumberedRow, RowGrid
from dipinto.utils.errors import InputError

# Ties go to the first delimiter, so that a single-column table keeps its commas.
DELIMITERS = "\t,;|"
LINE_PATTERN = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
NONEMPTY_LINE_PATTERN = re.compile(r'\n[,;|\t "]*+[^\r\n]')
# "a.jpg#0 A dog": a caption file whose only delimiter is the space after the image.
SPACED_LINE_PATTERN = re.compile(
    rf"^([^\s,;|]+{IMAGE_SUFFIX_PATTERN}(?:#\d+)?) +(?![\s,;|])", re.MULTILINE
)
# A whole field that is a file name or an identifier, which marks a further row.
KEY_FIELD_PATTERN = re.compile(r"[\t\n](?=[^\s\d.]*[\d.])\S+\r?[\t\n]")
QUOTED_CELL_PATTERN = re.compile(r'"([^"]|"")*+"')
MAX_LINE_LENGTH = 10_000_000


def read_grids(text: str, path: Path) -> list[RowGrid]:
    """Return one lazily parsed grid per delimiter in `DELIMITERS`."""
    if "\0" in text[:20]:
        raise InputError(f"{path} is binary, or UTF-16 with no byte-order mark: save it as UTF-8")
    if text.count("\n") > rows.MAX_ROW_COUNT:  # a cheap upper bound on the row count
        rows.check_row_count(sum(1 for _ in NONEMPTY_LINE_PATTERN.finditer(text)), path)
    if SPACED_LINE_PATTERN.match(text):
        text = SPACED_LINE_PATTERN.sub("\\1\t", text)
    grids = [RowGrid(_iter_rows(text, delimiter, path)) for delimiter in DELIMITERS]
    return (
        [RowGrid(_iter_unquoted_rows(text, path)), *grids[1:]] if _is_unquoted_tsv(text) else grids
    )


def _is_unquoted_tsv(text: str) -> bool:
    """Whether reading the quotes as CSV quoting fails, or merges rows into one cell."""
    if "\t" not in text or '"' not in text:
        return False
    lines = (match[0] for match in LINE_PATTERN.finditer(text))
    try:
        return any(
            "\t" in cell and "\n" in cell and KEY_FIELD_PATTERN.search(cell)
            for cells in csv.reader(lines, delimiter="\t", skipinitialspace=True, strict=True)
            for cell in cells
        )
    except csv.Error:
        return True


def _iter_unquoted_rows(text: str, path: Path) -> Iterator[NumberedRow]:
    for line_number, match in enumerate(LINE_PATTERN.finditer(text), 1):
        cells = [cell.strip() for cell in match[0].split("\t")]
        if len(cells) == 1 and cells[0].count('"') % 2:  # the end of a multiline cell
            raise InputError(f"{path}, line {line_number}: a quote is not paired")
        yield line_number, [_unquote_cell(cell) for cell in cells]


def _unquote_cell(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if QUOTED_CELL_PATTERN.fullmatch(cell) else cell


def _iter_rows(text: str, delimiter: str, path: Path) -> Iterator[NumberedRow]:
    row_lines: list[str] = []  # the physical lines of the current row

    def iter_lines() -> Iterator[str]:
        for match in LINE_PATTERN.finditer(text):
            if match.end() - match.start() > MAX_LINE_LENGTH:
                raise csv.Error("line too long")
            row_lines.append(match[0])
            yield match[0]

    line_number = 1
    try:
        for cells in csv.reader(iter_lines(), delimiter=delimiter, skipinitialspace=True):
            if len(row_lines) > 1:
                # An unbalanced quote would silently merge rows, so parse multiline rows strictly.
                row_text = ["".join(row_lines).rstrip()]
                next(csv.reader(row_text, delimiter=delimiter, skipinitialspace=True, strict=True))
            yield line_number, cells
            line_number += len(row_lines)
            row_lines.clear()
    except csv.Error as error:
        cause = "a quote opens here and is not closed"
        if len(row_lines) < 2:
            cause = f"a cell exceeds the limit of {rows.MAX_CAPTION_LENGTH:,} characters"
        raise InputError(f"{path}, line {line_number}: {cause}") from error
