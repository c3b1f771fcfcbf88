"""Selection of the directory that a table's image paths are relative to."""

import posixpath
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from dipinto.core.collection import Collection, is_url
from dipinto.core.file_listing import IGNORED_NAME_PATTERN, find_file
from dipinto.utils.errors import InputError

MAX_PROBED_IMAGES = 20
IMAGE_DIRECTORY_NAME = "images"  # preferred to other subdirectories with the same file names


def locate_images(collection: Collection, image_root: str | None, *, strict: bool) -> Collection:
    """Set the root to `image_root`, and adjust it if most of a sample of the images is missing.

    The alternatives are the root without the leading directories that all paths share, and each
    of its subdirectories. If several subdirectories fit equally well, `strict` raises `InputError`.
    """
    root = Path(image_root) if image_root else collection.root
    collection = replace(collection, root=root)
    paths = {e.image: None for e in collection.entries if not e.problem and not is_url(e.image)}
    sample = list(paths)[:: 1 + len(paths) // MAX_PROBED_IMAGES]

    def count_images(directory: Path, prefix: str = "") -> int:
        return sum(bool(find_file(directory, path.removeprefix(prefix))) for path in sample)

    found_count = count_images(root)
    if 2 * found_count >= len(sample):
        return collection
    for prefix in _list_removable_prefixes(list(paths), bool(image_root)):
        if count_images(root, prefix) > found_count:
            entries = (
                replace(entry, image=entry.image.removeprefix(prefix))
                if entry.image in paths
                else entry
                for entry in collection.entries
            )
            return replace(collection, entries=tuple(entries))
    counts = {directory: count_images(directory) for directory in _list_subdirectories(root)}
    best_count = max([found_count + 1, *counts.values()])
    best = [directory for directory, count in counts.items() if count == best_count]
    best = [
        directory for directory in best if directory.name.lower() == IMAGE_DIRECTORY_NAME
    ] or best
    if len(best) > 1 and strict:
        names = ", ".join(directory.name for directory in best[:5])
        raise InputError(
            f"several subdirectories of {root} contain the images ({names}): set --image-root"
        )
    return replace(collection, root=best[0]) if len(best) == 1 else collection


def describe_search(collection: Collection) -> str:
    """Say where the images were looked for, for the message that none was found."""
    return (
        f"Paths were looked up in {collection.root} and in each of its subdirectories:"
        " set --image-root to the directory that they are relative to"
    )


def _list_removable_prefixes(paths: list[str], has_image_root: bool) -> list[str]:
    """Return the leading directories that all `paths` share, shortest first."""
    shared = posixpath.commonprefix(paths)
    prefixes = [shared[: index + 1] for index, char in enumerate(shared) if char == "/"]
    # A bare file name is weak evidence: train/1.jpg is not the 1.jpg beside the table.
    return prefixes if has_image_root or PureWindowsPath(shared).anchor else prefixes[:-1]


def _list_subdirectories(root: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(
            path
            for path in root.iterdir()
            if not IGNORED_NAME_PATTERN.fullmatch(path.name) and path.is_dir()
        )
    return []
