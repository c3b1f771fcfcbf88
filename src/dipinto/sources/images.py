"""Resolution of a collection entry to a local or downloaded image."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from dipinto.core import decoding
from dipinto.core.collection import Collection, Entry, is_url
from dipinto.core.file_listing import find_file
from dipinto.core.images import LazyImage, open_image
from dipinto.sources.download import DownloadError, download_url
from dipinto.sources.iiif_values import XYWH_PATTERN, parse_region
from dipinto.store.cache import Cache
from dipinto.utils.errors import UnreadableImageError


def open_entry_image(collection: Collection, entry: Entry, cache: Cache) -> LazyImage:
    """Find or download an entry's image, and open it.

    Raises `UnreadableImageError`, or `HostBusyError` if the image's host asks for a long delay.
    """
    if entry.problem:
        raise UnreadableImageError(entry.image, entry.problem)
    location, region = _split_region(entry.image)
    if is_url(location):
        image = _download_image(location, collection.hosts, cache)
    else:
        image = open_image(_resolve_local_path(collection, location), entry.image)
    if region:
        crop_key = f"{image.content_key}{region}"
        path = cache.get_file("crops", crop_key, lambda: _encode_region(image, region))
        image = open_image(path, entry.image)
    # The content check also stops an untrusted project from reading an arbitrary image by path.
    if entry.content_key and image.content_key != entry.content_key:
        raise UnreadableImageError(entry.image, "it has changed since the project learnt from it")
    return image


def check_entry_header(collection: Collection, entry: Entry) -> list[tuple[str, str]]:
    """Return the name and reason of what is unreadable in an entry. Nothing is downloaded."""
    if entry.problem or is_url(entry.image):
        return [(entry.image, entry.problem)] if entry.problem else []
    try:
        path = _resolve_local_path(collection, _split_region(entry.image)[0])
        return list_unread_pages(path, entry.image)
    except UnreadableImageError as error:
        return [(entry.image, error.reason)]


def list_unread_pages(path: Path, name: str) -> list[tuple[str, str]]:
    """Return a name and a reason for the further pages of the image file `path`, if it has any."""
    with decoding.open_image_file(path, name) as image:
        page_count = decoding.count_further_pages(image)
    pages = "page 2" if page_count == 1 else f"pages 2 to {page_count + 1}"
    reason = "only the first page of a TIFF is read: save the others as separate files"
    return [(f"{name} ({pages})", reason)] if page_count else []


def _split_region(image: str) -> tuple[str, str]:
    """Split `a.jpg#xywh=0,0,5,5` into the location and the fragment."""
    location, _, fragment = image.rpartition("#")
    return (location, fragment) if location and XYWH_PATTERN.fullmatch(fragment) else (image, "")


def _encode_region(image: LazyImage, region: str) -> bytes:
    with decoding.translate_decode_errors(image.name):
        x, y, width, height = parse_region(region, image.width, image.height)
        xyxy = np.minimum([x, y, x + width, y + height], image.box_scale).round()
        crop_width, crop_height = (xyxy[2:] - xyxy[:2]).astype(int).tolist()
        if not crop_width or not crop_height:
            raise ValueError(f"the region {region} is outside the image")
        buffer = io.BytesIO()
        Image.fromarray(image.load_region(xyxy, crop_width, crop_height)).save(buffer, "PNG")
    return buffer.getvalue()


def _resolve_local_path(collection: Collection, image_path: str) -> Path:
    return find_file(collection.root, image_path) or collection.root / image_path


def _download_image(url: str, allowed_hosts: frozenset[str] | None, cache: Cache) -> LazyImage:
    def fetch_content() -> bytes:
        if allowed_hosts is None:
            raise DownloadError("it is not in the project's cache: run `dipinto learn` again")
        return download_url(url, allowed_hosts)

    try:
        path = cache.get_file("downloads", url, fetch_content)
    except DownloadError as error:
        raise UnreadableImageError(url, str(error)) from error
    try:
        return open_image(path, url)
    except UnreadableImageError:
        path.unlink(missing_ok=True)  # possibly a login page, so the next run retries
        raise
