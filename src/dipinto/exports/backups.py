"""File checksums, and backups of files that a user may have edited."""

import hashlib
import logging
import shutil
from itertools import count
from pathlib import Path

from dipinto.utils.files import write_atomically

logger = logging.getLogger(__name__)


def compute_checksum(path: Path) -> str:
    """Return the first 32 hexadecimal digits of the file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def create_backup(path: Path) -> Path:
    """Copy `path` to the first unused STEM.backup-N.SUFFIX, log a warning and return the copy.

    An earlier backup with the same content is reused.
    """
    checksum = compute_checksum(path)
    candidates = (path.with_stem(f"{path.stem}.backup-{index}") for index in count(1))
    backup_path = next(
        c for c in candidates if not c.exists() or (c.is_file() and compute_checksum(c) == checksum)
    )
    with write_atomically(backup_path) as temporary_path:
        shutil.copyfile(path, temporary_path)
    logger.warning("%s may contain your edits: its content is saved as %s", path, backup_path)
    return backup_path
