"""A reviewer's labels on boxes: a SQLite log that is independent of the trainings."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl

from dipinto.store.schema.layout import REVIEW_LABELS_FILE
from dipinto.store.schema.review_labels import (
    ACCEPTED,
    LOG_COLUMN_DEFINITIONS,
    MOVED,
    REJECTED,
    REVIEW_LABEL_COLUMNS,
    TABLE_NAME,
    UNDONE_COLUMN_DEFINITIONS,
    UNDONE_TABLE_NAME,
)
from dipinto.utils.errors import InputError

__all__ = ["ACCEPTED", "MOVED", "REJECTED", "SCHEMA", "LogTransaction", "ReviewLabelLog"]

SCHEMA = REVIEW_LABEL_COLUMNS
HISTORY_SCHEMA = pl.Schema({"step": pl.Int64(), **SCHEMA})
LOCK_TIMEOUT_SECONDS = 30

_COLUMNS = ", ".join(SCHEMA)
_ALL_COLUMNS = f"id, step, time, {_COLUMNS}"


class LogTransaction:
    """Operations on a locked log. A step is a group of rows that are undone together."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def read_history(self) -> pl.DataFrame:
        """Return the rows that are not undone, with their `step`, oldest first."""
        rows = self._database.execute(f"SELECT step, {_COLUMNS} FROM {TABLE_NAME} ORDER BY id")
        return pl.DataFrame(rows.fetchall(), HISTORY_SCHEMA, orient="row")

    def read_undone_step(self, step: int) -> tuple[pl.DataFrame, set[int]]:
        """Return the rows and the `base_steps` of `step`. Both are empty unless it is undone."""
        query = f"SELECT base_steps, {_COLUMNS} FROM {UNDONE_TABLE_NAME} WHERE step = ? ORDER BY id"
        rows = self._database.execute(query, [step]).fetchall()
        table = pl.DataFrame([row[1:] for row in rows], SCHEMA, orient="row")
        return table, set(json.loads(rows[0][0]) if rows else ())

    def add_step(self, rows: pl.DataFrame) -> int:
        """Append `rows`, which have the columns of `SCHEMA`. Returns their step."""
        steps = f"SELECT step FROM {TABLE_NAME} UNION ALL SELECT step FROM {UNDONE_TABLE_NAME}"
        (last_step,) = self._database.execute(f"SELECT max(step) FROM ({steps})").fetchone()
        # A time in microseconds, so that a browser tab's step never denotes another project's.
        step: int = max((last_step or 0) + 1, time.time_ns() // 1000)
        self._database.executemany(
            f"INSERT INTO {TABLE_NAME} (step, {_COLUMNS}) VALUES (?{', ?' * len(SCHEMA)})",
            ((step, *row) for row in rows.select(SCHEMA.names()).iter_rows()),
        )
        return step

    def undo_step(self, step: int, base_steps: set[int]) -> None:
        """Move `step` out of the history, and store `base_steps` with it."""
        self._database.execute(
            f"INSERT INTO {UNDONE_TABLE_NAME} (base_steps, {_ALL_COLUMNS})"
            f" SELECT ?, {_ALL_COLUMNS} FROM {TABLE_NAME} WHERE step = ?",
            [json.dumps(sorted(base_steps)), step],
        )
        self._database.execute(f"DELETE FROM {TABLE_NAME} WHERE step = ?", [step])

    def redo_step(self, step: int) -> None:
        """Move the undone `step` back to its position in the history."""
        self._database.execute(
            f"INSERT INTO {TABLE_NAME} ({_ALL_COLUMNS})"
            f" SELECT {_ALL_COLUMNS} FROM {UNDONE_TABLE_NAME} WHERE step = ?",
            [step],
        )
        self._database.execute(f"DELETE FROM {UNDONE_TABLE_NAME} WHERE step = ?", [step])


class ReviewLabelLog:
    """The log of one project. Any number of threads and processes may use it at once."""

    def __init__(self, project_path: Path) -> None:
        self.path = project_path / REVIEW_LABELS_FILE

    @contextmanager
    def begin_writing(self) -> Iterator[LogTransaction]:
        """Hold the write lock. An exception rolls back all of the transaction's changes."""
        with self._open_transaction("IMMEDIATE") as database:
            for name, definitions in (
                (TABLE_NAME, LOG_COLUMN_DEFINITIONS),
                (UNDONE_TABLE_NAME, UNDONE_COLUMN_DEFINITIONS),
            ):
                database.execute(f"CREATE TABLE IF NOT EXISTS {name} ({definitions}, {_COLUMNS})")
            yield LogTransaction(database)

    def add_rows(self, rows: pl.DataFrame) -> int:
        """Store rows with the columns of `SCHEMA`, all or none. Returns their step."""
        with self.begin_writing() as transaction:
            return transaction.add_step(rows)

    def read_history(self) -> pl.DataFrame:
        """Return the rows that are not undone, with their `step`, oldest first."""
        if not self.get_version():
            return pl.DataFrame(schema=HISTORY_SCHEMA)
        with self._open_transaction("DEFERRED") as database:
            return LogTransaction(database).read_history()

    def read_rows(self) -> pl.DataFrame:
        """Return `read_history` in the columns of `SCHEMA`."""
        return self.read_history().drop("step")

    def get_version(self) -> tuple[int, ...]:
        """Return the steps that are not undone, which identify the contents. Creates no file."""
        if not self.path.exists() and not self.path.is_symlink():
            return ()
        with self._open_transaction("DEFERRED") as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                return ()  # the first transaction has not committed yet
            rows = database.execute(f"SELECT DISTINCT step FROM {TABLE_NAME} ORDER BY step")
            return tuple(step for (step,) in rows)

    @contextmanager
    def _open_transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        if self.path.is_symlink():
            raise InputError(f"{self.path} is a link, which may lead out of the project")
        try:
            database = sqlite3.connect(self.path, timeout=LOCK_TIMEOUT_SECONDS)
            with closing(database), database:
                database.execute("PRAGMA trusted_schema = OFF")
                database.execute(f"BEGIN {mode}")
                yield database
        except (sqlite3.Error, pl.exceptions.PolarsError) as error:
            raise InputError(f"can't use the verdicts in {self.path}: {error}") from error
