"""The files of one stored training, verified against their checksums when they are read."""

import hashlib
import mmap
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import polars as pl
import safetensors

from dipinto.store.schema.layout import REPORT_FILE
from dipinto.utils.errors import InputError

T = TypeVar("T")

PARSE_ERRORS = (
    *(ValueError, TypeError, LookupError, AttributeError, RecursionError),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException, safetensors.SafetensorError),
)


class DamagedFileError(InputError):
    """A file of a training is missing, fails its checksum or has invalid contents."""


class TrainingFiles:
    """Memory maps of a training's files. A map stays readable after its file is deleted."""

    def __init__(self, directory: Path, checksums: Mapping[str, str] | None) -> None:
        """`checksums` is None for a training of project format 1."""
        self._directory, self._checksums = directory, checksums
        self._maps: dict[str, mmap.mmap | bytes] = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            for path in () if directory.is_symlink() else directory.iterdir():
                if path.is_file() and not path.is_symlink():
                    self._maps[path.name] = _map_file(path)

    def __contains__(self, name: str) -> bool:
        """Whether the training was stored with a file of this name."""
        return name in (self._maps if self._checksums is None else self._checksums)

    def parse_file(self, name: str, parse: Callable[[bytes], T]) -> T:
        """Verify one file and parse it. Raises `DamagedFileError` with the file's path."""
        try:
            if name not in self._maps:
                raise ValueError("the file is missing")
            content = self._maps[name][:]
            checksums = self._checksums
            if checksums is not None and compute_checksum(content) != checksums.get(name):
                raise ValueError("checksum mismatch")
            return parse(content)
        except PARSE_ERRORS as error:
            raise DamagedFileError(
                f"damaged file {self._directory / name} ({error}): run `dipinto learn` again,"
                " or `dipinto rollback` if there is an intact previous training"
            ) from error

    def find_corrupt_files(self) -> list[str]:
        """The files that are missing or fail their checksum. The report can be regenerated."""
        actual = self.compute_checksums()
        expected = self._checksums or {}
        mismatches = (name for name in expected if actual.get(name) != expected[name])
        return [name for name in mismatches if name != REPORT_FILE]

    def compute_checksums(self) -> dict[str, str]:
        """The checksum of every file as it is on disk. Hidden files are not the training's."""
        return {
            name: compute_checksum(content)
            for name, content in self._maps.items()
            if not name.startswith(".")
        }


def compute_checksum(content: bytes | mmap.mmap) -> str:
    """The SHA-256 of `content`, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def _map_file(path: Path) -> mmap.mmap | bytes:
    if not path.stat().st_size:
        return b""  # mmap rejects an empty file
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
