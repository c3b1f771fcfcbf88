"""Shared by all readers: size limits, value normalization, and merging rows into a collection."""

import posixpath
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from dipinto.core.collection import Collection, Entry, is_url
from dipinto.core.plaintext import EncodingError, read_text
from dipinto.core.rights import merge_columns
from dipinto.utils.errors import InputError

MAX_DOCUMENT_BYTES = 500_000_000  # of a table or a JSON document
MAX_ROW_COUNT = 1_000_000
MAX_CAPTION_LENGTH = 100_000  # characters
# An object with one of these keys stands for that value: an image in Hugging Face datasets or a
# museum's API, a sentence in Karpathy's splits, a literal in JSON-LD.
VALUE_KEYS = ("path", "image_url", "raw", "@value")


def check_document_size(byte_count: int, source: str | Path) -> None:
    """Raise `InputError` if `byte_count` exceeds `MAX_DOCUMENT_BYTES`."""
    if byte_count > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{source} contains {byte_count // 10**6:,} MB, over the limit of"
            f" {MAX_DOCUMENT_BYTES // 10**6} MB: remove the columns or rows that are not needed"
        )


def check_row_count(row_count: int, source: str | Path) -> None:
    """Raise `InputError` if `row_count` exceeds `MAX_ROW_COUNT`."""
    if row_count > MAX_ROW_COUNT:
        raise InputError(f"{source} exceeds the limit of {MAX_ROW_COUNT:,} rows")


def read_document(path: Path, encoding: str | None) -> str:
    """Check the size of a table or a JSON document, then read its text."""
    check_document_size(path.stat().st_size if path.is_file() else 0, path)
    try:
        return read_text(path, encoding)
    except EncodingError as error:
        raise InputError(f"{error}, or name its encoding with --encoding") from error


def normalize_image_path(text: str) -> str:
    """Convert a path to forward slashes without `./`. A URL is returned unchanged."""
    return text if is_url(text) else posixpath.normpath(text.replace("\\", "/"))


def get_host(url: str) -> str:
    """Return the host name of `url`, or "" if it is not a valid http(s) URL."""
    try:
        return urlsplit(url).hostname or "" if is_url(url) else ""
    except ValueError:
        return ""


def format_value(value: object) -> str:
    """Convert a value from a typed format (xlsx, JSON, Parquet) to the text of a CSV cell."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can contain lone surrogates
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list | tuple | np.ndarray):
        return " | ".join(filter(None, map(format_value, value)))
    if isinstance(value, dict):
        key = next((key for key in VALUE_KEYS if key in value), None)
        return format_value(value[key] if key else list(value.values()))
    return "" if value is None or isinstance(value, bytes) else str(value)


def build_collection(rows: Iterable[Entry], source: str | Path, root: Path) -> Collection:
    """Merge `rows` into one entry per image, in order of first occurrence.

    The rows are trusted as the user's own, so their hosts become the collection's allowed hosts.
    """
    rows_by_image: dict[str, list[Entry]] = {}
    for row_count, row in enumerate(rows, 1):
        check_row_count(row_count, source)
        if any(len(caption) > MAX_CAPTION_LENGTH for caption in row.captions):
            raise InputError(
                f"{source}: the caption of {row.image} exceeds the limit of"
                f" {MAX_CAPTION_LENGTH:,} characters"
            )
        rows_by_image.setdefault(unicodedata.normalize("NFC", row.image), []).append(row)
    if not rows_by_image:
        raise InputError(f"{source} is empty: it lists no image and no caption")
    entries = tuple(map(_merge_rows, rows_by_image.values()))
    return Collection(root.resolve(), entries, frozenset(map(get_host, rows_by_image)) - {""})


def _merge_rows(rows: list[Entry]) -> Entry:
    if len(rows) == 1:
        return rows[0]
    return replace(
        rows[0],
        captions=tuple(dict.fromkeys(caption for row in rows for caption in row.captions)),
        record=next((row.record for row in rows if row.record), ""),
        columns=merge_columns(pair for row in rows for pair in row.columns.items()),
    )
