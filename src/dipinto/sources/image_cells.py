"""Recognition of image paths and URLs in the cells of a table."""

import re
from urllib.parse import unquote

from dipinto.core.collection import is_url
from dipinto.core.images import IMAGE_SUFFIX_PATTERN
from dipinto.sources.rows import normalize_image_path

# A URL may have a query after the suffix, and Flickr's token files have a caption number.
_IMAGE_NAME_PATTERN = re.compile(rf"{IMAGE_SUFFIX_PATTERN}(\?\S*|#\d+)?$")
_CAPTION_NUMBER_PATTERN = re.compile(rf"({IMAGE_SUFFIX_PATTERN})#\d+$")
# File names and IIIF URLs contain commas, so these separate only after a suffix or before a URL.
_SEPARATOR_PATTERN = re.compile(
    rf"""({IMAGE_SUFFIX_PATTERN})['"]?[,;\s]+['"]?|['"]?[,;\s]\s?['"]?(?=https?://)"""
)
_LIST_LITERAL_PATTERN = re.compile(r"""\[\s*(?:['"](.*)['"])?\s*\]""", re.DOTALL)


def has_image_suffix(text: str) -> bool:
    """Whether `text` ends like the name of an image file."""
    return bool(_IMAGE_NAME_PATTERN.search(text))


def is_image_reference(text: str) -> bool:
    """Whether `text` is an image's path, or any URL."""
    return is_url(text) or has_image_suffix(text)


def split_image_cell(cell: str) -> list[str]:
    """Return the normalized paths and URLs that `cell` lists."""
    if literal := _LIST_LITERAL_PATTERN.fullmatch(cell):  # a list saved by pandas
        cell = literal[1] or ""
    parts = re.split(r"[|\r\n]", _SEPARATOR_PATTERN.sub(r"\1|", cell))
    parts = list(filter(None, map(str.strip, parts)))
    if len(parts) > 1:  # a JSON object contributes its other values too
        parts = list(filter(is_image_reference, parts)) or parts
    return [normalize_image_path(_convert_to_path(part)) for part in parts]


def _convert_to_path(text: str) -> str:
    if text.startswith("file://"):
        return re.sub(r"^/(?=[A-Za-z]:)", "", unquote(text.removeprefix("file://")))
    return _CAPTION_NUMBER_PATTERN.sub(r"\1", text) if "#" in text else text
