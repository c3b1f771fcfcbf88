"""Lookup tables for one training's collection and categories."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl

from dipinto.core.categories import Category
from dipinto.core.collection import Entry
from dipinto.core.images import LazyImage
from dipinto.reporting.report import list_uncertain_box_labels
from dipinto.retrieval.caption_search import CaptionIndex, find_match_spans
from dipinto.sources.images import open_entry_image
from dipinto.text.language import load_language
from dipinto.text.mentions import LabelMatcher, compute_image_labels
from dipinto.utils.errors import InputError
from dipinto.workflow.labels import LabelResolver
from dipinto.workflow.project import Project
from dipinto.workflow.review_labels import build_image_table


class CollectionIndex:
    """The data that is constant between two trainings. Costly tables are computed lazily."""

    def __init__(self, project: Project) -> None:
        self.project, self.collection = project, project.collection
        self.categories = list(project.summary.categories)
        self.resolver = LabelResolver(self.categories)
        self.language = load_language(project.summary.config.language)
        self.entries = {entry.image: entry for entry in self.collection.entries}
        self.stored_detections = project.store.load_detections().table  # without review labels
        # One row per image. The views of a record share their `record_index`.
        self.image_table = build_image_table(self.collection).with_columns(
            record_index=pl.Series(self.collection.get_record_indices(), dtype=pl.Int64)
        )
        self._column_cache: dict[str, pl.Series] = {}

    def get_entry(self, image_name: str) -> Entry:
        """Return the entry of `image_name`. Raises `InputError` if the collection lacks it."""
        if image_name not in self.entries:
            raise InputError(f"the collection has no image {image_name!r}")
        return self.entries[image_name]

    def open_image(self, image_name: str) -> LazyImage:
        """Open a collection image. No `image_name` can open any other file."""
        entry = self.get_entry(image_name)
        return open_entry_image(self.collection, entry, self.project.store.cache)

    def list_other_views(self, image_name: str) -> list[Entry]:
        """Return the other entries of the record that `image_name` belongs to."""
        record = self.get_entry(image_name).record
        views = self._entries_by_record[record]
        return [entry for entry in views if record and entry.image != image_name]

    @cached_property
    def column_names(self) -> list[str]:
        """The catalogue columns that detections can be filtered by."""
        record_column = ["record"] * any(entry.record for entry in self.collection.entries)
        return list(dict.fromkeys(self.collection.get_column_names() + record_column))

    def get_column(self, column_name: str) -> pl.Series:
        """Return a catalogue column, with one value per row of `image_table`."""
        if column_name not in self._column_cache:
            if column_name == "record" and column_name not in self.collection.get_column_names():
                values = [entry.record for entry in self.collection.entries]
            else:
                values = self.collection.get_column(column_name)
            self._column_cache[column_name] = pl.Series(column_name, values, pl.String)
        return self._column_cache[column_name]

    @cached_property
    def captions(self) -> pl.Series:
        """Each image's captions, joined into one string."""
        texts = [" | ".join(entry.captions) for entry in self.collection.entries]
        return pl.Series("caption", texts, pl.String)

    @cached_property
    def caption_index(self) -> CaptionIndex:
        """The word index of `captions`."""
        return CaptionIndex(self.captions, self.language)

    @cached_property
    def learnt_labels(self) -> list[str]:
        """The classes that passed validation, in any pose or style."""
        return list(dict.fromkeys(result.name for result in self.project.outcomes if result.learnt))

    @cached_property
    def uncertain_box_labels(self) -> list[str]:
        """The learnt classes whose images are known, and whose box is probably wrong."""
        return list_uncertain_box_labels(self.project.outcomes)

    @cached_property
    def mentions(self) -> pl.DataFrame:
        """Each mention's `image`, `record_index`, `label` and `weight` (1, or 0.5 if doubtful)."""
        image_labels = compute_image_labels(self.collection, self.categories, self.language)
        image_indices, class_indices = np.nonzero(image_labels > 0)
        labels = pl.Series([category.label for category in self.categories], dtype=pl.String)
        return self.image_table.select("image", "record_index")[image_indices].with_columns(
            label=labels.gather(class_indices), weight=image_labels[image_indices, class_indices]
        )

    def resolve_label(self, text: str) -> str:
        """Return the label of the category that `text` spells, or else `text` normalized."""
        text = " ".join(unicodedata.normalize("NFC", text).split())
        if not any(map(str.isalnum, text)):
            raise InputError(f"a name must contain a letter or a digit, got {text!r}")
        return self.resolver.resolve_label(text)

    def extend_categories(self, labels: Iterable[str]) -> list[Category]:
        """Return `categories`, followed by a new category for each of `labels` that they lack."""
        new_labels = set(labels) - {category.label for category in self.categories}
        return self.categories + [Category(label) for label in sorted(new_labels)]

    def split_caption(
        self, caption: str, labels: Sequence[str], phrases: Sequence[str] = ()
    ) -> list[tuple[str, str]]:
        """Split `caption` into (text, kind) segments.

        The kind is "match" for `labels` and `phrases`, "mention" for any other class, or empty.
        """
        caption = unicodedata.normalize("NFC", caption)
        kinds = [""] * len(caption)
        for start, end, indices in find_match_spans(caption, self._matcher, self.language):
            is_match = any(self.categories[index].label in labels for index in indices)
            kinds[start:end] = ["match" if is_match else "mention"] * (end - start)
        for phrase in phrases:
            matcher = LabelMatcher([Category(phrase)], self.language)
            for start, end, _ in find_match_spans(caption, matcher, self.language):
                kinds[start:end] = ["match"] * (end - start)
        groups = groupby(zip(caption, kinds, strict=True), itemgetter(1))
        return [("".join(char for char, _ in group), kind) for kind, group in groups]

    @cached_property
    def _matcher(self) -> LabelMatcher:
        return LabelMatcher(self.categories, self.language)

    @cached_property
    def _entries_by_record(self) -> dict[str, list[Entry]]:
        entries_by_record = defaultdict(list)
        for entry in self.collection.entries:
            entries_by_record[entry.record].append(entry)
        return entries_by_record
