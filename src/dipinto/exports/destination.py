"""Replacement of an exported directory's files, which preserves all files that a user wrote."""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from dipinto.core.images import IMAGE_SUFFIXES
from dipinto.core.plaintext import unescape_cell
from dipinto.exports.backups import compute_checksum
from dipinto.exports.box_table import BOX_TABLE_FILE
from dipinto.exports.output_guard import check_output_location
from dipinto.utils.errors import InputError
from dipinto.utils.files import acquire_lock, is_vacant, write_bytes

# Inside an exported directory. It contains the lock, the ledger and the staging directory.
METADATA_DIRECTORY = ".dipinto-export"
LEDGER_FILE = "written"
FILE_SUFFIXES = IMAGE_SUFFIXES | {".json", ".csv", ".xlsx", ".xml", ".yaml", ".txt", ".pdf", ".zip"}
FILE_SUFFIXES |= {".xmp", ".html"}
MAX_LOST_FRACTION = 0.1  # of an earlier export's images, that may be dropped as unreadable

Ledger = dict[str, list[str]]  # the valid checksums of each exported file, by relative path


def check_directory_location(directory: Path) -> None:
    """Raise `InputError` unless `directory` is a writable directory, or can be created as one."""
    check_output_location(directory)
    if not directory.exists() and directory.suffix.lower() in FILE_SUFFIXES:
        raise InputError(
            f"this format writes a directory, not a {directory.suffix} file: {directory}"
        )
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} exists and is not an export: give a directory")


def check_output_directory(directory: Path) -> None:
    """Raise `InputError` unless `directory` is new, empty or an earlier export."""
    check_directory_location(directory)
    metadata_directory = directory / METADATA_DIRECTORY
    if metadata_directory.is_symlink() or not (metadata_directory.is_dir() or is_vacant(directory)):
        raise InputError(f"{directory} exists and is not an export: give a new or empty directory")


def check_lost_images(directory: Path, unreadable_images: Collection[str]) -> None:
    """Raise `InputError` if the earlier export would lose many images that are now unreadable."""
    if not unreadable_images or not (directory / METADATA_DIRECTORY / LEDGER_FILE).is_file():
        return
    exported_images = set(unreadable_images)  # the worst case, for a missing or damaged boxes.csv
    with suppress(FileNotFoundError, pl.exceptions.PolarsError):
        content = (directory / BOX_TABLE_FILE).read_bytes()
        table = pl.read_csv(content, columns=["image"], infer_schema=False)
        exported_images = set(map(unescape_cell, table.to_series().drop_nulls()))
    lost_images = sorted(exported_images.intersection(unreadable_images))
    if len(lost_images) > max(1, MAX_LOST_FRACTION * len(exported_images)):
        raise InputError(
            f"{len(lost_images)} of the {len(exported_images)} images exported to {directory} can't"
            f" be read, such as {lost_images[0]}, so that export is left unchanged: restore the"
            " images, or give another directory"
        )


@contextmanager
def stage_output_directory(directory: Path) -> Iterator[Path]:
    """Yield an empty directory whose files replace the earlier export's if the block succeeds.

    Added and edited files are preserved. `InputError` is raised if one would be overwritten.
    """
    check_output_directory(directory)
    staging_directory = directory / METADATA_DIRECTORY / "new"
    staging_directory.parent.mkdir(parents=True, exist_ok=True)
    busy_message = f"{directory} is in use: another export is writing to it"
    with acquire_lock(directory / METADATA_DIRECTORY / "lock", busy_message):
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir()
        try:
            yield staging_directory
            _publish_files(staging_directory, directory)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def _publish_files(staging_directory: Path, directory: Path) -> None:
    """Move the staged files to `directory`, and delete the earlier export's obsolete files."""
    ledger_path = directory / METADATA_DIRECTORY / LEDGER_FILE
    old_ledger: Ledger = {}
    with suppress(FileNotFoundError, ValueError):
        old_ledger = json.loads(ledger_path.read_bytes())
    staged_paths = {
        path.relative_to(staging_directory).as_posix(): path
        for path in staging_directory.rglob("*")
    }
    staged_paths = dict(sorted(staged_paths.items()))
    new_ledger = {
        name: [compute_checksum(path)] for name, path in staged_paths.items() if path.is_file()
    }

    def is_inside_directory(name: str) -> bool:
        return (directory / name).resolve().is_relative_to(directory.resolve())

    def is_unmodified(name: str) -> bool:
        path = directory / name
        return path.is_file() and compute_checksum(path) in old_ledger.get(name, ())

    for name in staged_paths:
        path = directory / name
        is_free = not path.exists() or (
            is_unmodified(name) if name in new_ledger else path.is_dir()
        )
        if not is_free or not is_inside_directory(name):
            raise InputError(
                f"{path} was added or changed after the last export and would be overwritten:"
                " move it, or give another directory"
            )
    # The ledger lists both exports while files move, so that a killed export can be repeated.
    merged_ledger = {
        name: old_ledger.get(name, []) + new_ledger.get(name, [])
        for name in old_ledger | new_ledger
    }
    write_bytes(ledger_path, json.dumps(merged_ledger).encode())
    for name in old_ledger.keys() - new_ledger.keys():
        if is_inside_directory(name) and is_unmodified(name):
            (directory / name).unlink()
            with suppress(OSError):
                (directory / name).parent.rmdir()
    for name, staged_path in staged_paths.items():
        if name in new_ledger:
            staged_path.replace(directory / name)
        else:
            (directory / name).mkdir(exist_ok=True)
    write_bytes(ledger_path, json.dumps(new_ledger).encode())
