"""XMP sidecar files. An existing sidecar is merged, and an image file is never written."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from dipinto.core import decoding
from dipinto.core.collection import is_url
from dipinto.core.images import IMAGE_SUFFIXES
from dipinto.exports.dataset import Dataset, DatasetItem
from dipinto.exports.output_guard import check_output_location
from dipinto.exports.paths import find_common_directory, normalize_path
from dipinto.exports.xmp_packet import XmpPacket
from dipinto.exports.xmp_tags import merge_boxes
from dipinto.utils.errors import InputError
from dipinto.utils.files import write_atomically
from dipinto.utils.progress import track_progress


def write_sidecars(dataset: Dataset, directory: Path) -> dict[str, str]:
    """Write or update the sidecars under `directory`. Return the cause of each failure by image."""
    directory.mkdir(parents=True, exist_ok=True)
    directory, labels = directory.resolve(), [category.label for category in dataset.categories]
    root = _find_mirrored_root(dataset.items)
    count_stems, failures = cache(_count_image_stems), {}
    for item in track_progress(dataset.items, "Writing sidecars", len(dataset.items)):
        try:
            _write_sidecar(item, labels, *_locate_sidecars(item, directory, root, count_stems))
        except (InputError, OSError) as error:
            failures[item.entry.image] = str(error)
    if failures and all(item.entry.image in failures for item in dataset.annotated_items):
        raise InputError("no sidecar could be written; {}: {}".format(*min(failures.items())))
    return failures


def _get_local_path(item: DatasetItem) -> Path | None:
    source = item.image.source
    is_local = isinstance(source, Path) and not is_url(item.entry.image)
    return normalize_path(Path(str(source))) if is_local else None


def _find_mirrored_root(items: Sequence[DatasetItem]) -> Path:
    """Return the directory whose layout the sidecars repeat: the one that the names start from."""
    directories = set()
    for item in items:
        if path := _get_local_path(item):
            name = Path(item.entry.image)
            depth = 1 if name.anchor or ".." in name.parts else len(name.parts)
            directories.add(path.parents[depth - 1])
    return find_common_directory(directories)


def _locate_sidecars(
    item: DatasetItem, directory: Path, root: Path, count_stems: Callable[[Path], Counter[str]]
) -> tuple[Path, Path | None]:
    """Return the sidecar to write under `directory`, and the one beside the original."""
    if (source := _get_local_path(item)) is None:
        return directory / f"{item.stem}.xmp", None
    # Lightroom reads only STEM.xmp. digiKam reads that if it exists, and else NAME.xmp.
    short_path, long_path = source.with_suffix(".xmp"), source.with_name(f"{source.name}.xmp")
    short_path = next(filter(Path.exists, [short_path, source.with_suffix(".XMP")]), short_path)
    is_ambiguous = count_stems(source.parent)[source.stem.casefold()] > 1
    uses_long_name = is_ambiguous or (long_path.exists() and not short_path.exists())
    original_sidecar = long_path if uses_long_name else short_path
    if source.parent.resolve().is_relative_to(directory):
        return original_sidecar, original_sidecar
    path = directory / original_sidecar.relative_to(root)
    if not path.parent.resolve().is_relative_to(directory):
        raise InputError(f"{path.parent} is a link that leads out of {directory}")
    return path, original_sidecar


def _write_sidecar(
    item: DatasetItem, labels: list[str], path: Path, original_sidecar: Path | None
) -> None:
    if not item.boxes and not path.exists():
        return
    if path.is_symlink():
        raise InputError(f"{path} is a link, and is left unchanged")
    existing = next((p for p in (path, original_sidecar) if p and p.exists()), None)
    if existing is not None:
        packet = _read_sidecar(existing)
    else:
        # A sidecar hides the image's embedded XMP from digiKam, so it starts as a copy of that.
        # In another directory, the copy could disclose a location or an owner.
        packet = _read_embedded_packet(item) if path == original_sidecar else XmpPacket()
    if merge_boxes(packet, item, labels) or existing != path:
        check_output_location(path)
        with write_atomically(path, durable=existing == path) as temporary_path:
            temporary_path.write_bytes(packet.serialize_xml())
            if existing == path:
                shutil.copymode(path, temporary_path)


def _read_sidecar(path: Path) -> XmpPacket:
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        return XmpPacket(content) if (content := path.read_bytes()) else XmpPacket()
    except ValueError as error:
        raise InputError(f"{path} is not valid XMP, and is left unchanged: {error}") from error


def _read_embedded_packet(item: DatasetItem) -> XmpPacket:
    content = b""
    if isinstance(item.image.source, Path):
        with decoding.open_image_file(item.image.source, item.image.name) as image:
            content = bytes(image.info.get("xmp", b""))
    with suppress(ValueError):
        return XmpPacket(content)
    return XmpPacket()


def _count_image_stems(directory: Path) -> Counter[str]:
    paths = directory.iterdir() if os.access(directory, os.R_OK) else ()
    return Counter(path.stem.casefold() for path in paths if path.suffix.lower() in IMAGE_SUFFIXES)
