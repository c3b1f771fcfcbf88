"""`inspect`: what `learn` would read and could learn. It loads no model and decodes no pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from dipinto.core.arrays import Ints
from dipinto.core.categories import Category
from dipinto.core.collection import Collection, is_url
from dipinto.core.config import ProjectConfig
from dipinto.core.source_options import SourceOptions
from dipinto.sources import Source, read_source
from dipinto.sources.image_root import describe_search
from dipinto.sources.images import check_entry_header
from dipinto.text.language import load_language
from dipinto.text.mentions import compute_sparse_labels, count_mentions
from dipinto.utils.parallel import count_workers, map_threaded
from dipinto.workflow.source_summary import MIN_CAPTION_RECORDS
from dipinto.workflow.targets import LineSource, read_categories, select_proposed_categories

SAMPLE_CAPTION_COUNT = 5
# Measured on one core of an AMD Zen 3.
PATCH_SECONDS, PATCH_BYTES = 0.35, 230_000  # per image
SEGMENTER_SECONDS = 0.8  # per image that mentions a name
TEXT_MODEL_SECONDS = 25.0  # per mentioned name


@dataclass(frozen=True)
class NameCount:
    """The usable images and records that mention a name."""

    name: str
    images: int
    records: int
    advice: str  # empty if there are enough records to learn from captions


@dataclass(frozen=True)
class Inspection:
    """The result of `inspect`. Its attributes are the keys of `dipinto inspect --json`."""

    images: int  # listed by the source
    captioned: int  # of those, with a usable caption
    records: int
    remote: int  # given by URL, and so not checked
    skipped: int  # missing or unreadable
    image_root: str
    layout: dict[str, list[str]]  # the columns or files, by role
    sample_captions: dict[str, list[str]]  # by image
    skipped_images: dict[str, str]  # the reason, by image
    warnings: list[str]
    names: list[NameCount]  # most records first
    estimated_cpu_seconds: int
    estimated_seconds: int  # with all of this machine's cores
    estimated_disk_bytes: int  # without models and downloaded images


def inspect(
    source: Source,
    *,
    names: LineSource | None = None,
    language: str = ProjectConfig.language,
    image_column: str | None = None,
    caption_column: str | Sequence[str] | None = None,
    record_column: str | None = None,
    image_root: str | Path | None = None,
    encoding: str | None = None,
) -> Inspection:
    """Report how `learn` would read `source` with these keywords, and estimate its cost."""
    language_rules = load_language(language)
    categories = [] if names is None else read_categories(names)
    options = SourceOptions.from_keywords(
        image_column, caption_column, record_column, image_root, encoding
    )
    collection = read_source(
        source, options, need_images=False, need_captions=False, language=language
    )
    entries = collection.entries
    categories = categories or select_proposed_categories(
        collection, ProjectConfig(language=language)
    )
    problems = list(
        map_threaded(partial(check_entry_header, collection), entries, "Opening images")
    )
    skipped_images = dict(problem for entry_problems in problems for problem in entry_problems)
    is_usable = np.array([entry.image not in skipped_images for entry in entries])
    labels, _ = compute_sparse_labels(collection, categories, language_rules)
    record_indices = np.array(collection.get_record_indices())
    # With no usable image, the counts still show whether the captions were read as expected.
    counted = np.flatnonzero(is_usable) if is_usable.any() else np.arange(len(entries))
    labels = labels[counted]
    name_counts = _count_names(categories, labels, record_indices[counted])
    cpu_seconds = (
        PATCH_SECONDS * len(counted)
        + SEGMENTER_SECONDS * np.count_nonzero(np.diff(labels.indptr))
        + TEXT_MODEL_SECONDS * sum(count.images > 0 for count in name_counts)
    )
    captioned = [entry for entry in entries if entry.captions]
    sample = captioned[:: 1 + (len(captioned) - 1) // SAMPLE_CAPTION_COUNT or 1]
    return Inspection(
        images=len(entries),
        captioned=len(captioned),
        records=int(record_indices.max()) + 1,
        remote=sum(is_url(entry.image) for entry in entries),
        skipped=len(skipped_images),
        image_root=str(collection.root),
        layout=dict(collection.layout),
        sample_captions={entry.image: list(entry.captions) for entry in sample},
        skipped_images=skipped_images,
        warnings=_list_warnings(collection, bool(is_usable.any())),
        names=name_counts,
        estimated_cpu_seconds=round(cpu_seconds),
        estimated_seconds=round(cpu_seconds / count_workers()),
        estimated_disk_bytes=PATCH_BYTES * len(counted),
    )


def _count_names(
    categories: Sequence[Category], labels: csr_array, record_indices: Ints
) -> list[NameCount]:
    image_count = len(record_indices)
    membership = csr_array((np.ones(image_count), (record_indices, np.arange(image_count))))
    image_counts, record_counts = count_mentions(labels), count_mentions(membership @ labels)
    counts = [
        NameCount(category.label, images, records, _get_advice(records))
        for category, images, records in zip(
            categories, image_counts.tolist(), record_counts.tolist(), strict=True
        )
    ]
    return sorted(counts, key=lambda count: (-count.records, -count.images, count.name))


def _get_advice(record_count: int) -> str:
    if not record_count:
        return "never mentioned: add the captions' word as an alias, or draw a few boxes"
    if record_count < MIN_CAPTION_RECORDS:
        return "too rare for captions alone: the text model may find it; if not, draw a few boxes"
    return ""


def _list_warnings(collection: Collection, has_usable_image: bool) -> list[str]:
    warnings = [f"{name}: {reason}" for name, reason in collection.unread_documents]
    if not any(entry.captions for entry in collection.entries):
        warnings.append("No image has a caption: set --caption-column, or learn from --examples")
    if collection.layout.get("image columns") == []:
        warnings.append("There is no image column: set --image-column")
    elif not has_usable_image:
        warnings.append(f"No image could be read. {describe_search(collection)}")
    return warnings
