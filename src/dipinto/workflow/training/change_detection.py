"""What differs between the input of an update and that of the current training."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from dipinto.core.categories import Category
from dipinto.core.collection import Collection, Entry
from dipinto.store.schema.update_state import APPLIED_REVIEW_LABEL_COLUMNS
from dipinto.workflow.image_scan import ImageScan
from dipinto.workflow.labels import LabelResolver
from dipinto.workflow.project import Project
from dipinto.workflow.training.inputs import TrainingInputs

# Of a class's mentions at its last caption-trained run. A smaller change is not worth minutes.
MIN_CHANGED_MENTION_FRACTION = 0.2


def merge_categories(
    categories: Sequence[Category], additions: Sequence[Category]
) -> list[Category]:
    """Append the new ones of `additions`. The others update their category, but not its label."""
    merged = {category.label: category for category in categories}
    resolver = LabelResolver(categories)
    for addition in additions:
        label = resolver.find_label(addition.label)
        # A line such as "jupiter: zeus" is another spelling of the existing class zeus.
        label = label or next((alias for alias in addition.aliases if alias in merged), None)
        if label is None:
            merged[addition.label] = addition
        elif addition.listed:
            category = merged[label]
            aliases = addition.aliases or category.aliases
            if addition.label.casefold() != label.casefold():
                aliases = (*category.aliases, addition.label, *addition.aliases)
            merged[label] = Category(
                label,
                tuple(dict.fromkeys(alias for alias in aliases if alias != label)),
                addition.authority or category.authority,
            )
    return list(merged.values())


def find_changed_mentions(previous: pl.DataFrame, inputs: TrainingInputs) -> set[str]:
    """Return the labels whose mentions differ materially from `previous`.

    An image that has left the collection is no change: a detector is no worse for having seen it.
    """
    current = inputs.mentions.unique()
    present = _select_present_images(previous, inputs)
    changes = pl.concat(
        [
            current.join(present, ["key", "label"], "anti"),
            present.join(current, ["key", "label"], "anti"),
        ]
    )
    previous_counts = dict(previous["label"].value_counts().rows())
    return {
        label
        for label, change_count in changes["label"].value_counts().rows()
        if change_count >= MIN_CHANGED_MENTION_FRACTION * previous_counts.get(label, 0)
    }


def compare_review_labels(
    previous: pl.DataFrame, inputs: TrainingInputs
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the review labels that were added since `previous`, and those that were removed."""
    columns, current = APPLIED_REVIEW_LABEL_COLUMNS.names(), inputs.review_labels
    removed = _select_present_images(previous, inputs).join(current, columns, "anti")
    return current.join(previous, columns, "anti", maintain_order="left"), removed


def find_unchanged_images(previous: Collection, current: Collection) -> list[str]:
    """Return the images whose record has the same views, contents and captions as before."""

    def group_views(collection: Collection) -> list[frozenset[tuple[str, str, tuple[str, ...]]]]:
        records: dict[int, list[Entry]] = {}
        for entry, index in zip(collection.entries, collection.get_record_indices(), strict=True):
            records.setdefault(index, []).append(entry)
        return [
            frozenset((view.image, view.content_key, view.captions) for view in views)
            for views in records.values()
        ]

    unchanged_records = set(group_views(previous)) & set(group_views(current))
    return [image for views in unchanged_records for image, _, _ in views]


def describe_image_changes(previous: Project, scan: ImageScan) -> list[str]:
    """Return one line that counts the differences between the collections, if there are any."""
    before, after = (
        {e.image: e for e in c.entries} for c in (previous.collection, scan.collection)
    )
    known_images = {*before, *(image for image, _ in previous.summary.skipped)}
    pairs = [(before[image], entry) for image, entry in after.items() if image in before]
    counts = {
        "added": len(after) - len(pairs),
        "new but unreadable": sum(image not in known_images for image, _ in scan.skipped),
        "missing or unlisted": len(before) - len(pairs),
        "changed": sum(old.content_key != new.content_key for old, new in pairs),
        "with new captions or columns": sum(
            replace(old, content_key=new.content_key, size=new.size) != new for old, new in pairs
        ),
    }
    text = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
    return [f"Images: {text}."] if text else []


def _select_present_images(table: pl.DataFrame, inputs: TrainingInputs) -> pl.DataFrame:
    return table.filter(pl.col("key").is_in([image.content_key for image in inputs.scan.images]))
