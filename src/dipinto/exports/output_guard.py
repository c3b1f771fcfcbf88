"""Validation of every output path that a user names, and guarded writing of single files."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from dipinto.exports.backups import compute_checksum, create_backup
from dipinto.store.schema import layout
from dipinto.store.schema.manifest import FORMAT_KEY
from dipinto.utils.errors import InputError
from dipinto.utils.files import write_atomically, write_bytes

MANIFEST_PATTERN = re.compile(rf'\{{\s*"{FORMAT_KEY}":'.encode())
PROJECT_ENTRIES = (
    layout.MANIFEST_FILE,
    layout.ANNOTATIONS_FILE,
    layout.REPORT_FILE,
    layout.REVIEW_LABELS_FILE,
    layout.TRAININGS_DIRECTORY,
    layout.CACHE_DIRECTORY,
)


@dataclass(frozen=True)
class OutputFormat:
    """A type of single-file output."""

    description: str  # completes "PATH exists and is not ..."
    suffixes: tuple[str, ...]  # in lower case; "" allows a name without a suffix
    matches_file: Callable[[Path], bool]  # whether a file has the form that dipinto writes


def has_prefix(path: Path, prefix: str) -> bool:
    """Whether the file's content starts with `prefix`."""
    with path.open("rb") as file:
        return file.read(len(prefix.encode())) == prefix.encode()


def check_output_location(path: Path) -> None:
    """Raise `InputError` if `path` belongs to a project or its directory is not writable."""
    for resolved in (path.resolve(), path.parent.resolve() / path.name):
        for entry in (resolved, *resolved.parents):
            is_reserved = entry.name.casefold() in PROJECT_ENTRIES or entry.name.startswith(".")
            if is_reserved and _is_project(entry.parent):
                raise InputError(f"{path} belongs to the project {entry.parent}: give another path")
    ancestor = next(entry for entry in (path, *path.absolute().parents) if entry.exists())
    directory = ancestor.parent if ancestor == path and not path.is_dir() else ancestor
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise InputError(f"can't write {path}: {directory} is not a writable directory")


def check_output_file(path: Path, output_format: OutputFormat) -> None:
    """Raise `InputError` unless `path` is new, empty or an earlier output with no known edit."""
    if path.exists() and not path.is_file():
        raise InputError(f"can't write {path}: it is a directory or a device, not a file")
    check_output_location(path)
    if _has_content(path) and not output_format.matches_file(path):
        raise InputError(f"{path} exists and is not {output_format.description}: give another path")
    if path.suffix.lower() not in output_format.suffixes:
        suffixes = ", ".join(filter(None, output_format.suffixes))
        raise InputError(f"the output's name must end in {suffixes}: {path}")
    if path.is_file():
        try:
            path.open("r+b").close()
        except PermissionError:
            raise InputError(f"{path} is read-only or open in another program: close it") from None
    checksums = _read_checksums(path)
    if _has_content(path) and checksums and compute_checksum(path) not in checksums:
        raise InputError(f"{path} was edited after dipinto wrote it: move it, or give another path")


@contextmanager
def replace_output_file(path: Path, output_format: OutputFormat) -> Iterator[Path]:
    """Yield a temporary path whose content replaces `path` if the block succeeds.

    An earlier output with no stored checksum may have been edited, so it is backed up first.
    """
    check_output_file(path, output_format)
    with write_atomically(path) as temporary_path:
        yield temporary_path
        checksums = [compute_checksum(temporary_path)]
        if _has_content(path) and (previous := compute_checksum(path)) not in checksums:
            if previous not in _read_checksums(path):
                create_backup(path)
            # Both are valid until the rename, so that a killed command can be run again.
            _write_checksums(path, [*checksums, previous])
    _write_checksums(path, checksums)


def _is_project(directory: Path) -> bool:
    """Match only the manifest's first key, so that damaged and newer projects also count."""
    manifest_path = directory / layout.MANIFEST_FILE
    return manifest_path.is_file() and bool(MANIFEST_PATTERN.match(manifest_path.read_bytes()))


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _get_checksum_path(path: Path) -> Path:
    """Checksums are in the user's cache: a CSV has no field for one, and sidecars are clutter."""
    key = hashlib.sha256(os.fsencode(path.parent.resolve() / path.name)).hexdigest()[:32]
    return user_cache_path("dipinto") / "outputs" / key


def _read_checksums(path: Path) -> list[str]:
    with suppress(OSError):
        return _get_checksum_path(path).read_text("ascii", "replace").split()
    return []


def _write_checksums(path: Path, checksums: list[str]) -> None:
    with suppress(OSError):  # with a read-only cache, the next run creates a backup
        write_bytes(_get_checksum_path(path), " ".join(checksums).encode(), durable=False)
