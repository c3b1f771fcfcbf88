"""Which catalogue columns hold rights and credit, and how conflicting values are merged."""

import re
from collections.abc import Iterable
from functools import lru_cache

from dipinto.core.collection import normalize_column_name

SEPARATOR = " | "
# These columns are published by default, so the whole name must match: "Image rights" and
# "Credit line" do, but "Rights holder email", "Licence fee" and "Creditor" do not.
_RIGHTS_TERMS = "copyrights?|rights|licen[cs]es?|licensing|licenza|lizenz|rechte|droits|diritti"
_CREDIT_TERMS = "cr[eé]dit[soi]?|attribution|bildnachweis"
_QUALIFIERS = (
    "image|photo|photographer|photographique|picture|media|object|work|digital|dc|dcterms|edm|xmp"
    "|iptc|cc|usage|use|reuse|reproductions?|statement|notice|line|text|terms|status|type|name|code"
    "|id|label|info|information|url|uri|link|holder|owner|and|of|bild|foto|nutzungs|urheber"
    r"|hinweis|inhaber|dauteur|dautore|fotografici|en|de|fr|it|el|\d"
)
_CONTEXT = f"(?:{_QUALIFIERS}|{_RIGHTS_TERMS}|{_CREDIT_TERMS})*"
_RIGHTS_PATTERN = re.compile(f"{_CONTEXT}(?:{_RIGHTS_TERMS}){_CONTEXT}")
_CREDIT_PATTERN = re.compile(f"{_CONTEXT}(?:{_CREDIT_TERMS}){_CONTEXT}")


@lru_cache(1024)
def classify_column(name: str) -> str | None:
    """Return "rights" or "credit" for a column of that type, and None for any other."""
    key = normalize_column_name(name)
    return (
        "rights"
        if _RIGHTS_PATTERN.fullmatch(key)
        else "credit"
        if _CREDIT_PATTERN.fullmatch(key)
        else None
    )


def join_distinct(values: Iterable[str]) -> str:
    """Join the distinct, non-empty parts of `values` with `SEPARATOR`."""
    parts = (part for value in values for part in value.split(SEPARATOR) if part)
    return SEPARATOR.join(dict.fromkeys(parts))


def merge_columns(pairs: Iterable[tuple[str, str]], *, keep_last: bool = False) -> dict[str, str]:
    """Map each column name to its first (or last) value, but rights and credit to all values."""
    columns: dict[str, str] = {}
    for name, value in pairs:
        if name in columns and classify_column(name):
            columns[name] = join_distinct([columns[name], value])
        elif keep_last or name not in columns:
            columns[name] = value
    return columns
