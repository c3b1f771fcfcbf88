"""Selection of the catalog columns that an export publishes."""

from collections.abc import Sequence

from dipinto.core.collection import Collection, normalize_column_name
from dipinto.core.rights import classify_column
from dipinto.utils.errors import InputError

DEFAULT_COLUMNS = ("caption", "record", "rights", "credit")


def select_columns(collection: Collection, columns: str | Sequence[str] | None) -> set[str]:
    """Return the rights and credit columns, and those in `columns`: names, "A,B" or "all"."""
    available = collection.get_column_names()
    if columns == "all":
        return set(available)
    if isinstance(columns, str):
        columns = [columns] if columns in available else columns.split(",")
    selected = {name for name in available if classify_column(name)}
    for requested in filter(str.strip, columns or ()):
        key = normalize_column_name(requested)
        matches = {name for name in available if normalize_column_name(name) == key}
        if not matches and key not in DEFAULT_COLUMNS:
            raise InputError(
                f"the catalogue has no column {requested!r} with values; choose from"
                f" {', '.join(dict.fromkeys([*DEFAULT_COLUMNS, *available]))}"
            )
        selected |= {requested} if requested in matches else matches
    return selected
