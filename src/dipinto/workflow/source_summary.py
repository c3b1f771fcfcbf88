"""The lines with which `learn` reports what it has read, before any training."""

import logging
from collections.abc import Mapping

from dipinto.core.collection import Collection

MIN_CAPTION_RECORDS = 5  # a name with fewer records is too rare for captions alone

logger = logging.getLogger(__name__)


def format_counts(image_count: int, captioned_count: int, record_count: int) -> str:
    """Describe the size of a collection in one line."""
    return (
        f"Images: {image_count:,} ({captioned_count:,} with a caption), records: {record_count:,}"
    )


def format_layout(layout: Mapping[str, list[str]]) -> list[str]:
    """Describe a `Collection.layout`, one line per role that has columns or files."""
    return [f"{role.capitalize()}: {', '.join(names)}" for role, names in layout.items() if names]


def log_source_summary(collection: Collection) -> None:
    """Log the size and layout of `collection` and its first caption, at the level INFO."""
    captioned = [entry for entry in collection.entries if entry.captions]
    record_count = len(set(collection.get_record_indices()))
    lines = [format_counts(len(collection), len(captioned), record_count)]
    lines += format_layout({k: v for k, v in collection.layout.items() if k != "other columns"})
    lines += [f"First caption: {entry.captions[0][:100]!r}" for entry in captioned[:1]]
    logger.info("\n".join([*lines, "`dipinto inspect` shows more, and what can be learnt."]))
