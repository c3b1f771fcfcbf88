"""Atomic writes and lock files. A reader sees either the old file or the complete new one."""

import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dipinto.utils.errors import InputError

TEMPORARY_FILE_PATTERN = re.compile(r"\.[0-9a-f]{32}\.part")


@contextmanager
def write_atomically(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds.

    With `durable`, the file and its directory are synced, so the write survives a power failure.
    """
    if (path.exists() and not path.is_file()) or path.parent == Path("/dev"):
        raise InputError(f"can't write {path}: it is a directory or a device, not a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield temporary_path
        if durable:
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
        temporary_path.replace(path)
        if durable:
            sync_directory(path.parent)
    except OSError as error:
        is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if is_disk_full or error.filename == str(temporary_path):
            error.filename = str(path)  # report the destination, not the temporary file
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Write a whole file atomically."""
    with write_atomically(path, durable=durable) as temporary_path:
        temporary_path.write_bytes(data)


@contextmanager
def acquire_lock(path: Path, error_message: str) -> Iterator[None]:
    """Hold a lock file, or raise `InputError` without waiting. It is released on process exit."""
    try:
        lock = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise InputError(error_message) from None
    with lock:
        yield


def sync_directory(directory: Path) -> None:
    """Flush a directory's entries to disk, if the operating system supports that."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_vacant(directory: Path, *ignored_names: str) -> bool:
    """Whether `directory` is absent, or contains only temporary files and `ignored_names`."""
    all_ignored_names = {".DS_Store", *ignored_names}
    return not directory.exists() or (
        directory.is_dir()
        and all(
            path.name in all_ignored_names or TEMPORARY_FILE_PATTERN.fullmatch(path.name)
            for path in directory.iterdir()
        )
    )
