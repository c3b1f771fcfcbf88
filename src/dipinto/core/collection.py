"""A captioned collection's metadata, as its source gives it. No image is read here."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dipinto.utils.errors import InputError

# The catalogue column that holds each property of an image's IIIF Image API service.
SERVICE_COLUMNS = {
    "id": "iiif_service",
    "type": "iiif_service_type",
    "profile": "iiif_service_profile",
}


@dataclass(frozen=True, slots=True)
class Canvas:
    """The IIIF canvas that an image is painted on."""

    id: str
    width: float
    height: float
    xywh: tuple[float, float, float, float]  # the region that the image covers, in canvas units
    manifest: str = ""
    label: str = ""


@dataclass(frozen=True, slots=True)
class Entry:
    """One image's path or URL, captions and metadata."""

    image: str  # a POSIX path relative to the source, or a URL; the same as in detections
    captions: tuple[str, ...] = ()  # empty means that the image's labels are unknown, not negative
    record: str = ""  # shared by the views of one object; empty for a single image
    columns: Mapping[str, str] = field(default_factory=dict)  # other non-empty catalogue columns
    canvas: Canvas | None = None
    problem: str = ""  # why the image is unavailable, if that is known without opening it
    # Set when the image is first opened. `size` is (width, height) after Exif orientation.
    content_key: str = ""
    size: tuple[int, int] | None = None

    def get_image_service(self) -> dict[str, str] | None:
        """Return the image's IIIF Image API service, as a version 3 manifest links it."""
        service = {key: self.columns.get(column, "") for key, column in SERVICE_COLUMNS.items()}
        return service if all(service.values()) and is_url(service["id"]) else None


@dataclass(frozen=True)
class Collection:
    """One entry per image, and the directory that their paths are relative to."""

    root: Path
    entries: tuple[Entry, ...]
    # The hosts that the user named, which may be private. None disables downloads.
    hosts: frozenset[str] | None = None
    # How the source was read, for display. Neither is stored with a project.
    layout: Mapping[str, list[str]] = field(default_factory=dict, compare=False)
    unread_documents: tuple[tuple[str, str], ...] = field(default=(), compare=False)  # and why

    def __len__(self) -> int:
        return len(self.entries)

    def get_record_indices(self) -> list[int]:
        """Return each entry's record index, from 0. Only the views of one record share an index."""
        record_indices: dict[str | int, int] = {}
        return [
            record_indices.setdefault(entry.record or index, len(record_indices))
            for index, entry in enumerate(self.entries)
        ]

    def get_column_names(self) -> list[str]:
        """Return the catalogue columns that have a value in at least one entry."""
        return list(dict.fromkeys(name for entry in self.entries for name in entry.columns))

    def get_column(self, name: str) -> list[str]:
        """Return each entry's value in the column `name`, ignoring case and punctuation."""
        names = self.get_column_names()
        for candidate in sorted(names, key=lambda candidate: candidate != name):
            if normalize_column_name(candidate) == normalize_column_name(name):
                return [entry.columns.get(candidate, "") for entry in self.entries]
        detail = f"those with values are {', '.join(names)}" if names else "it has no further ones"
        raise InputError(f"the source has no column {name!r} with values; {detail}")


def normalize_column_name(name: str) -> str:
    """Map `File Name`, `file_name` and `file.name` to the same key."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_url(image: str) -> bool:
    """Whether `image` is an HTTP or HTTPS URL."""
    return image[:8].lower().startswith(("http://", "https://"))
