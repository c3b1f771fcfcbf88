"""The directories of the original images, for formats that refer to them by relative path."""

import os
from collections.abc import Collection
from pathlib import Path

from dipinto.utils.errors import InputError


def normalize_path(path: Path) -> Path:
    """Make `path` absolute and remove `..`, without following links."""
    return Path(os.path.normpath(path.absolute()))


def find_common_directory(directories: Collection[Path]) -> Path:
    """Return the deepest directory that contains all these absolute paths, or "." for none."""
    if len(anchors := {directory.anchor for directory in directories}) > 1:
        raise InputError(f"the images must be on one drive, got {' and '.join(sorted(anchors))}")
    return Path(os.path.commonpath(list(directories) or [Path()]))
