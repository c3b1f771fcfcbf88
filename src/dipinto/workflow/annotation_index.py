"""The SQLite file in which incremental runs store each image file's detections."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from dipinto.utils.errors import InputError

CREATE_TABLE = """CREATE TABLE IF NOT EXISTS files (
    path TEXT PRIMARY KEY, name TEXT, stat_key TEXT, content_key TEXT,
    width INTEGER, height INTEGER, detector_key TEXT, boxes TEXT)"""


class FileRecord(NamedTuple):
    """One row of the table `files`."""

    path: str  # absolute
    name: str  # the value of the detections' `image` column
    stat_key: str  # size and timestamps; while they are unchanged, the file is not read
    content_key: str
    width: int
    height: int
    detector_key: str  # identifies the training and threshold of `boxes`; empty if pending
    boxes: str  # JSON: the rows of a `Detections` table, without `image`


class AnnotationIndex:
    """The records of an open index. Each write is committed, so a killed run loses none."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        rows = connection.execute("SELECT * FROM files")
        self.records = {row[0]: FileRecord(*row) for row in rows}  # by path

    def save_records(
        self, records: Iterable[FileRecord], deleted_paths: Iterable[str] = ()
    ) -> None:
        """Delete the records of `deleted_paths` and store `records`, in one transaction."""
        with self._connection:
            for path in deleted_paths:
                self._connection.execute("DELETE FROM files WHERE path = ?", (path,))
                del self.records[path]
            for record in records:
                self._connection.execute("REPLACE INTO files VALUES (?,?,?,?,?,?,?,?)", record)
                self.records[record.path] = record


def get_index_path(output_path: Path) -> Path:
    """Return the hidden file beside `output_path` that holds its index."""
    output_path = output_path.absolute()
    return output_path.with_name(f".{output_path.name}.dipinto.sqlite")


@contextmanager
def open_index(path: Path) -> Iterator[AnnotationIndex]:
    """Open or create the index at `path`, and lock it against other runs for the block."""
    if path.is_symlink():
        raise InputError(f"{path} is a link, where the index of an incremental run is expected")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=0)) as connection:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.executescript(f"BEGIN EXCLUSIVE; {CREATE_TABLE}; COMMIT")
            yield AnnotationIndex(connection)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"{path} is in use: another incremental run is writing it") from None
        raise InputError(
            f"the index {path} can't be used ({error}); if it is damaged, delete it to start again"
        ) from error
