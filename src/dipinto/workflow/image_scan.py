"""The pass before training: find unreadable images, and group images for cross-validation."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dipinto.core.arrays import Floats, Ints
from dipinto.core.collection import Collection, Entry, is_url
from dipinto.core.images import LazyImage
from dipinto.sources.image_root import describe_search
from dipinto.sources.images import list_unread_pages, open_entry_image
from dipinto.sources.throttle import HostBusyError
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError, UnreadableImageError
from dipinto.utils.parallel import map_distributed, map_threaded
from dipinto.workflow.near_duplicates import group_images

THUMBNAIL_SIZE = 16  # pixels per side
MAX_BUSY_FRACTION = 0.02  # of the images, that may be skipped because their host asks for a delay


@dataclass(frozen=True)
class ImageScan:
    """The readable part of a collection."""

    collection: Collection
    images: list[LazyImage]  # one per entry of `collection`
    group_indices: Ints  # (images,), equal for the views of a record and for near-duplicates
    skipped: list[tuple[str, str]]  # name and reason of each unreadable image


def scan_images(collection: Collection, cache: Cache) -> ImageScan:
    """Decode a thumbnail of each image. Raises `InputError` if none is readable."""
    offline = replace(collection, entries=(), hosts=None)

    def scan_entry(
        entry: Entry,
    ) -> tuple[LazyImage, Floats, list[tuple[str, str]]] | UnreadableImageError:
        try:
            image = open_entry_image(offline, entry, cache)
            thumbnail = cache.get_array(
                "thumbnail", image.content_key, lambda: _compute_thumbnail(image)
            )
            assert isinstance(image.source, Path)
            return image, np.array(thumbnail), list_unread_pages(image.source, entry.image)
        except UnreadableImageError as error:
            return error

    entries, skipped = [], []
    images: list[LazyImage] = []
    thumbnails = np.empty((len(collection), THUMBNAIL_SIZE**2), np.float32)
    results = map_distributed(scan_entry, _download_images(collection, cache), "Opening images")
    for entry, result in zip(collection.entries, results, strict=True):
        if isinstance(result, UnreadableImageError):
            skipped.append((entry.image, result.reason))
        else:
            image, thumbnails[len(images)], unread_pages = result
            size = image.width, image.height
            entries.append(replace(entry, content_key=image.content_key, size=size))
            images.append(image)
            skipped += unread_pages
    if not images:
        image_name, reason = skipped[0]
        hint = "" if is_url(image_name) else f". {describe_search(collection)}"
        raise InputError(
            f"none of the {len(skipped)} images could be read; {image_name}: {reason}{hint}"
        )
    readable = replace(collection, entries=tuple(entries))
    group_indices = group_images(readable.get_record_indices(), thumbnails[: len(images)])
    return ImageScan(readable, images, group_indices, [*skipped, *collection.unread_documents])


def _download_images(collection: Collection, cache: Cache) -> list[Entry]:
    """Download the remote images into `cache`, and return all entries with their failures set.

    Only this process sends requests, so the limits per host hold on a cluster too.
    """
    busy_errors: list[HostBusyError] = []

    def download_entry(entry: Entry) -> Entry:
        try:
            open_entry_image(collection, entry, cache)
        except UnreadableImageError as error:
            return replace(entry, problem=error.reason)
        except HostBusyError as error:
            busy_errors.append(error)
            if len(busy_errors) > MAX_BUSY_FRACTION * len(collection):
                raise HostBusyError(
                    f"{error}: run the command again after that. Downloaded images are kept"
                ) from error
            return replace(entry, problem=str(error))
        return entry

    remote_entries = [entry for entry in collection.entries if is_url(entry.image)]
    downloaded = iter(list(map_threaded(download_entry, remote_entries, "Downloading images")))
    return [next(downloaded) if is_url(entry.image) else entry for entry in collection.entries]


def _compute_thumbnail(image: LazyImage) -> Floats:
    """Return flat gray values with zero mean and unit variance, for invariance to exposure."""
    gray = image.load(THUMBNAIL_SIZE, THUMBNAIL_SIZE).mean(2, dtype=np.float32).ravel()
    return np.asarray((gray - gray.mean()) / max(float(gray.std()), 1e-6))
