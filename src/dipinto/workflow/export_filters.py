"""The filters of an export: by name, and by the values of catalog columns."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from dipinto.core.categories import Category
from dipinto.core.collection import Collection, Entry, normalize_column_name
from dipinto.utils.errors import InputError

Conditions: TypeAlias = str | Sequence[str] | Mapping[str, str | Sequence[str]]

MAX_LISTED_VALUES = 12  # in an error message


def select_categories(categories: Sequence[Category], names: str | Sequence[str]) -> list[Category]:
    """Return the categories with one of `names` as their label, or else as an alias."""
    selected = set()
    for name in [names] if isinstance(names, str) else names:
        key = _fold_value(name)
        matches = [c for c in categories if _fold_value(c.label) == key] or [
            c for c in categories if key in map(_fold_value, c.aliases)
        ]
        if not matches:
            labels = _format_values([category.label for category in categories])
            raise InputError(f"the project has no name {name!r}; it has {labels}")
        selected.update(matches)
    return [category for category in categories if category in selected]


def select_entries(collection: Collection, where: Conditions) -> list[Entry]:
    """Return the entries that have, in every column of `where`, one of its values there."""
    entries, is_selected = collection.entries, [True] * len(collection)
    conditions = _parse_conditions(where)
    for column, values in conditions.values():
        is_record = normalize_column_name(column) == "record"
        cells = [entry.record for entry in entries] if is_record else collection.get_column(column)
        keys, expected_keys = list(map(_fold_value, cells)), set(map(_fold_value, values))
        if unknown := [value for value in values if _fold_value(value) not in keys]:
            raise InputError(
                f"no image has {column}={unknown[0]}; the values are {_format_values(cells)}"
            )
        is_selected = [
            selected and key in expected_keys
            for selected, key in zip(is_selected, keys, strict=True)
        ]
    if not any(is_selected):
        columns = " and ".join(column for column, _ in conditions.values())
        raise InputError(f"no image meets the conditions on both {columns}")
    return [entry for entry, selected in zip(entries, is_selected, strict=True) if selected]


def _parse_conditions(where: Conditions) -> dict[str, tuple[str, list[str]]]:
    """Return each column's spelling and values, by its normalized name."""
    pairs = []
    if isinstance(where, Mapping):
        for column, values in where.items():
            is_list = isinstance(values, list | tuple | set)
            pairs += [(column, str(value)) for value in (values if is_list else [values])]
    else:
        for condition in [where] if isinstance(where, str) else where:
            column, separator, value = condition.partition("=")
            if not separator:
                raise InputError(f"a condition must have the form COLUMN=VALUE, got {condition!r}")
            pairs.append((column, value))
    conditions: dict[str, tuple[str, list[str]]] = {}
    for column, value in pairs:
        conditions.setdefault(normalize_column_name(column), (column, []))[1].append(value)
    return conditions


def _fold_value(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().casefold()


def _format_values(values: Sequence[str]) -> str:
    distinct = list(filter(None, dict.fromkeys(values)))
    suffix = ", ..." if len(distinct) > MAX_LISTED_VALUES else ""
    return ", ".join(map(repr, distinct[:MAX_LISTED_VALUES])) + suffix
