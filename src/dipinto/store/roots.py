"""`roots.json`: the collection's directory, stored so that a moved project can locate it."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dipinto.core.collection import Entry

MAX_PROBED_IMAGES = 50


def serialize_roots(root: Path, project_path: Path) -> bytes:
    """Return `root` relative to `project_path` and as an absolute path, as JSON."""
    return json.dumps(list_locations(root, project_path)).encode()


def list_locations(path: Path, project_path: Path) -> tuple[str, ...]:
    """Return `path` relative to `project_path`, if that is possible, and as an absolute path."""
    locations = [(path.parent.resolve() / path.name if path.is_file() else path.resolve())]
    with suppress(ValueError):  # Windows has no relative path between drives
        locations.insert(0, Path(os.path.relpath(locations[0], project_path.resolve())))
    return tuple(location.as_posix() for location in locations)


def resolve_root(content: bytes, project_path: Path, entries: Sequence[Entry]) -> Path:
    """Return the stored root that contains the most probed images, or else the absolute one."""
    roots = [Path(project_path, root).resolve() for root in json.loads(content)]
    return select_root(roots, entries) or roots[-1]


def select_root(roots: Sequence[Path], entries: Sequence[Entry]) -> Path | None:
    """Return the first of `roots` that contains the most probed images, if it contains any."""
    probed_entries = entries[:: 1 + len(entries) // MAX_PROBED_IMAGES]

    def count_images(root: Path) -> int:
        return sum(os.path.isfile(root / entry.image) for entry in probed_entries)  # noqa: PTH113

    best_root = max(roots, key=count_images)
    return best_root if count_images(best_root) else None
