"""Reader for JSON Lines and for JSON arrays of objects."""

import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from dipinto.sources.delimited import LINE_PATTERN
from dipinto.sources.rows import VALUE_KEYS, check_row_count, format_value
from dipinto.sources.table import RowGrid
from dipinto.utils.errors import InputError


def parse_json(text: str, source: str | Path, first_line: int = 1) -> Any:
    """Parse `text`, which starts at line number `first_line` of `source`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line_number = first_line + error.lineno - 1
        raise InputError(f"{source}, line {line_number}: not valid JSON ({error.msg})") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{source} is not usable JSON: {error}") from error


def read_grids(text: str, path: Path) -> list[RowGrid]:
    """Parse one object per line, or a single JSON array of objects."""
    if text[:100].lstrip().startswith("["):
        return convert_objects(list(enumerate(parse_json(text, path), 1)), path)
    objects = []
    for row_number, line in enumerate(LINE_PATTERN.finditer(text), 1):
        if content := line[0].strip():
            objects.append((row_number, parse_json(content, path, row_number)))
            check_row_count(len(objects), path)
    return convert_objects(objects, path)


def convert_objects(objects: Sequence[tuple[int, Any]], path: Path) -> list[RowGrid]:
    """Convert (row number, object) pairs to a grid whose header is the union of their keys."""
    for row_number, item in objects:
        if not isinstance(item, dict):
            raise InputError(f"{path}, item {row_number}: the value is not an object")
    objects = [(row_number, _flatten_object(item)) for row_number, item in objects]
    keys = list(dict.fromkeys(key for _, item in objects for key in item))
    rows = (
        (row_number, [format_value(item.get(key)) for key in keys]) for row_number, item in objects
    )
    return [RowGrid(chain([(0, [format_value(key) for key in keys])], rows))]


def _flatten_object(item: dict[str, Any]) -> dict[str, Any]:
    """Give each field of a nested object its own column, such as `metadata.title`."""
    fields: dict[str, Any] = {}
    for key, value in item.items():
        if isinstance(value, dict) and value.keys().isdisjoint(VALUE_KEYS):
            fields |= {f"{key}.{field}": nested for field, nested in value.items()}
        else:
            fields[key] = value
    return fields
