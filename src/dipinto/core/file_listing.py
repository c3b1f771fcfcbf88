"""Listing of a user's directory tree, and lookup of a path as Windows and macOS match it."""

import os
import re
import unicodedata
from collections import deque
from functools import lru_cache
from pathlib import Path

# Hidden entries, and the thumbnails, previews and deleted files of NAS systems and photo programs.
IGNORED_NAME_PATTERN = re.compile(
    r"(?i)\..*|@(eaDir|_*thumb|recycle|recently-snapshot|transcode)|#(recycle|snapshot)"
    r"|\$recycle\.bin|__macosx|system volume information|.*\.lrdata"
)


def list_files(directory: Path) -> list[Path]:
    """List the files under `directory`, sorted by path. Links to directories are followed.

    A directory with several paths is listed once, under its real path if that is in the tree.
    """
    visited = set(directory.resolve().parents)  # a link to one of these would leave the source
    pending, files = deque([directory]), []
    while pending:
        current = pending.popleft()
        if (real_path := current.resolve()) in visited:
            continue
        visited.add(real_path)
        _, directory_names, file_names = next(os.walk(current), ("", [], []))
        files += [current / name for name in file_names if not IGNORED_NAME_PATTERN.fullmatch(name)]
        for name in sorted(directory_names):
            if not IGNORED_NAME_PATTERN.fullmatch(name):
                (pending.append if (current / name).is_symlink() else pending.appendleft)(
                    current / name
                )
    return sorted(files)


def fold_file_name(name: str) -> str:
    """Map file names that differ only in case or Unicode form to the same key."""
    return unicodedata.normalize("NFC", name).casefold()


def find_file(root: Path, relative_path: str) -> Path | None:
    """Return the existing path that equals `root / relative_path` by `fold_file_name`, if any."""
    try:
        if (root / relative_path).exists():
            return root / relative_path
        for part in Path(relative_path).parts:
            if not (root / part).exists():
                (part,) = _index_directory(root, root.stat().st_mtime_ns)[fold_file_name(part)]
            root /= part
    except (OSError, KeyError, ValueError):  # no match, or several
        return None
    return root


@lru_cache(256)
def _index_directory(directory: Path, _modification_time: int) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for path in directory.iterdir():
        names.setdefault(fold_file_name(path.name), []).append(path.name)
    return names
