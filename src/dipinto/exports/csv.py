"""Tables as CSV in which no text can act as a spreadsheet formula."""

import logging
from pathlib import Path

import polars as pl
from filelock import FileLock

from dipinto.core.detections import Detections
from dipinto.core.plaintext import escape_cell
from dipinto.exports.backups import compute_checksum, create_backup
from dipinto.exports.output_guard import OutputFormat, has_prefix
from dipinto.store.schema.layout import ANNOTATIONS_CHECKSUM_FILE, ANNOTATIONS_FILE
from dipinto.utils.files import write_atomically, write_bytes

logger = logging.getLogger(__name__)

DETECTIONS_HEADER = "image,label,score,x0,y0,x1,y1,pose,picture_score,origin"
DETECTIONS_FORMAT = OutputFormat(
    "a detections file", (".csv", ""), lambda path: has_prefix(path, DETECTIONS_HEADER)
)


def write_csv(detections: Detections, path: Path) -> None:
    """Write image, label, score, x0, y0, x1, y1 and the further columns."""
    scores = pl.col("score", "picture_score").round_sig_figs(8)
    write_table(detections.table.with_columns(scores), path)


def write_annotations(detections: Detections, project_path: Path) -> Path | None:
    """Write the project's annotations.csv.

    If the existing file does not match the stored checksum, it is backed up first and a warning
    is logged. Returns the path of that backup, or None. A file that another program holds open,
    as Excel does on Windows, is left unchanged with a warning: the project has the same data.
    """
    path, checksum_path = project_path / ANNOTATIONS_FILE, project_path / ANNOTATIONS_CHECKSUM_FILE
    backup_path = None
    with FileLock(project_path / ".annotations.lock"):
        stored_checksum = (
            checksum_path.read_text("ascii", "replace") if checksum_path.is_file() else ""
        )
        try:
            with write_atomically(path) as temporary_path:
                write_csv(detections, temporary_path)
                checksum = compute_checksum(temporary_path)
                if path.is_file() and compute_checksum(path) not in (stored_checksum, checksum):
                    backup_path = create_backup(path)
        except PermissionError:
            logger.warning(
                "%s is open in another program, so it is not up to date. Nothing is lost: once it"
                " is closed, the next verdict or training rewrites it",
                path,
            )
        else:
            write_bytes(checksum_path, checksum.encode(), durable=False)
    return backup_path


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write any table as UTF-8 CSV, atomically."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        _escape_formulas(table).write_csv(file)


def format_csv(table: pl.DataFrame) -> str:
    """Return any table as CSV text, with its header."""
    return _escape_formulas(table).write_csv()


def _escape_formulas(table: pl.DataFrame) -> pl.DataFrame:
    def escape_column(column: pl.Series) -> pl.Series:
        if column.dtype == pl.String:
            # Null is written as nothing, where an empty string would be written as "".
            cells = {text: escape_cell(text) or None for text in column.unique().drop_nulls()}
            column = column.replace({text: cell for text, cell in cells.items() if cell != text})
        return column.alias(escape_cell(column.name))

    return pl.DataFrame([escape_column(column) for column in table.get_columns()])
