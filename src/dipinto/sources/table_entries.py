"""Format-independent conversion of a table's rows to a collection."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from dipinto.core.collection import Collection, Entry, is_url
from dipinto.core.plaintext import unescape_cell
from dipinto.core.rights import merge_columns
from dipinto.sources.captions import join_fields
from dipinto.sources.column_names import get_local_name
from dipinto.sources.columns import ColumnSelector, ReaderConfig
from dipinto.sources.image_cells import is_image_reference, split_image_cell
from dipinto.sources.rows import build_collection, normalize_image_path
from dipinto.sources.table import NumberedRow, RowGrid, find_header, number_columns
from dipinto.utils.errors import InputError

SAMPLE_ROW_COUNT = 50  # rows whose values help to select the columns
FOOTER_PATTERN = re.compile(r"(?i)```|(grand )?totals?:?|summe|gesamt")  # in the image column
# Null markers written by R, pandas, databases and spreadsheets.
NULL_MARKERS = frozenset(
    {"NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", r"\N", "-"}
    | {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!"}
)


def read_table(grids: Iterable[RowGrid], config: ReaderConfig, path: Path) -> Collection:
    """Read each row that has an image or a caption. The root is the directory of `path`."""
    header, numbered_rows = find_header(grids, config.columns, path)
    has_header = header != number_columns(len(header))
    rows = _clean_rows(numbered_rows, header, has_header, path)
    sample = list(islice(rows, SAMPLE_ROW_COUNT))
    selector = ColumnSelector(config, header, [cells for _, cells in sample], path, has_header)
    indices = {role: selector.select_columns(role) for role in ("caption", "image", "record")}
    indices["caption"] = [index for index in indices["caption"] if index not in indices["image"]]
    entries = _convert_rows(chain(sample, rows), header, indices)
    layout = {f"{role} columns": [header[index] for index in indices[role]] for role in indices}
    used_indices = set(chain.from_iterable(indices.values()))
    layout["other columns"] = [n for i, n in enumerate(header) if n and i not in used_indices]
    return replace(build_collection(entries, path, path.parent), layout=layout)


def _clean_rows(
    rows: Iterable[NumberedRow], header: list[str], has_header: bool, path: Path
) -> Iterator[NumberedRow]:
    """Give each row one value per column, with "" for null."""
    for row_number, cells in rows:
        if cells == header:  # a repeated header from concatenated exports
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, row {row_number}: it has {len(cells)} cells, but the"
                f" {'header' if has_header else 'first row'} has {len(header)}."
                " Quote any cell that contains the delimiter"
            )
        values = ["" if cell in NULL_MARKERS else unescape_cell(cell) for cell in cells]
        yield row_number, values + [""] * (len(header) - len(values))


def _convert_rows(
    rows: Iterable[NumberedRow], header: list[str], indices: dict[str, list[int]]
) -> Iterator[Entry]:
    # Combined caption columns stay available by name, for `--split-by` and `--columns`.
    sole_caption = indices["caption"] if len(indices["caption"]) == 1 else []
    used_indices = {*sole_caption, *indices["image"], *indices["record"]}
    extra_columns = [(name, i) for i, name in enumerate(header) if name and i not in used_indices]
    # Karpathy's splits and ExifTool give the directory separately.
    directory_indices = [
        i for n, i in extra_columns if get_local_name(n) in ("filepath", "directory")
    ]
    for row_number, values in rows:
        captions = join_fields(values[index] for index in indices["caption"])
        images = [image for index in indices["image"] for image in split_image_cell(values[index])]
        if not captions and len(images) == 1 and FOOTER_PATTERN.fullmatch(images[0]):
            continue
        for directory in (values[index] for index in directory_indices[:1]):
            if not is_image_reference(directory):
                images = [_prepend_directory(directory, image) for image in images]
        record = "".join(values[index] for index in indices["record"][:1])
        extra_values = ((name, values[index]) for name, index in extra_columns if values[index])
        columns = merge_columns(extra_values, keep_last=True)
        for image in images:
            yield Entry(image, captions, record or (images[0] if images[1:] else ""), columns)
        if captions and not images:
            problem = "the image cell is empty" if indices["image"] else "there is no image column"
            yield Entry(f"row {row_number}", captions, record, columns, problem=problem)


def _prepend_directory(directory: str, image: str) -> str:
    is_bare_name = "/" not in image and not is_url(image)
    return normalize_image_path(posixpath.join(directory, image)) if is_bare_name else image
