"""Resolution of a label in any spelling to the label of its category."""

import unicodedata
from collections.abc import Sequence

import polars as pl

from dipinto.core.categories import Category


class LabelResolver:
    """Matches labels and aliases, ignoring case and Unicode form. A label outranks an alias."""

    def __init__(self, categories: Sequence[Category]) -> None:
        self._labels = {category.label for category in categories}
        self._label_by_key = {
            _normalize_label(alias): category.label
            for category in categories
            for alias in category.aliases
        } | {_normalize_label(category.label): category.label for category in categories}

    def find_label(self, text: str) -> str | None:
        """Return the label of the category that `text` denotes, or None."""
        return text if text in self._labels else self._label_by_key.get(_normalize_label(text))

    def resolve_label(self, text: str) -> str:
        """Return the label of the category that `text` denotes, or `text` itself."""
        return self.find_label(text) or text

    def resolve_table(self, table: pl.DataFrame) -> pl.DataFrame:
        """Apply `resolve_label` to the column `label`."""
        labels = {text: self.resolve_label(text) for text in table["label"].unique()}
        return table.with_columns(pl.col("label").replace(labels))


def _normalize_label(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
