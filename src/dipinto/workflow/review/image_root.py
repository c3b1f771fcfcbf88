"""Detection and repair of a collection whose image directory has moved."""

from dataclasses import replace
from pathlib import Path

from dipinto.core.collection import Entry, is_url
from dipinto.sources.images import open_entry_image
from dipinto.store.project import ProjectStore
from dipinto.store.relocation import relocate_root
from dipinto.utils.errors import InputError, UnreadableImageError
from dipinto.workflow.review.collection_index import CollectionIndex

MAX_PROBED_IMAGES = 20


def is_root_missing(index: CollectionIndex) -> bool:
    """Whether most of a sample of the collection's local files are absent."""
    entries = _sample_local_entries(index)
    missing_count = sum(not (index.collection.root / entry.image).exists() for entry in entries)
    return 2 * missing_count > len(entries)


def set_image_root(index: CollectionIndex, directory: Path) -> None:
    """Point the project at `directory`, or at its parent if the images' paths start there.

    Raises `InputError` unless most of a sample of the images are there, with unchanged content.
    """
    entries, store = _sample_local_entries(index), index.project.store
    if not entries:
        raise InputError("the collection has no local image")

    def is_present(root: Path, entry: Entry) -> bool:
        try:
            open_entry_image(replace(index.collection, root=root), entry, store.cache)
        except UnreadableImageError:
            return False
        return True

    for root in (directory, directory.parent):
        if 2 * sum(is_present(root, entry) for entry in entries) > len(entries):
            return relocate_root(ProjectStore.open(store.path), root)
    raise InputError(f"{directory} does not hold this project's images, such as {entries[0].image}")


def _sample_local_entries(index: CollectionIndex) -> list[Entry]:
    entries = index.collection.entries
    return [e for e in entries[:: 1 + len(entries) // MAX_PROBED_IMAGES] if not is_url(e.image)]
