"""Recognition of a table in a JSON document: a list, a wrapped list, or a map of file names."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dipinto.sources.image_cells import is_image_reference
from dipinto.sources.jsonl import convert_objects
from dipinto.sources.rows import format_value
from dipinto.sources.table import RowGrid
from dipinto.utils.errors import InputError

MAX_WRAPPER_DEPTH = 3


def read_grids(document: Any, path: Path) -> list[RowGrid]:
    """Return one grid for each table that the parsed `document` contains."""
    if isinstance(document, list) and document and all(isinstance(r, list) for r in document):
        return [RowGrid((n, list(map(format_value, row))) for n, row in enumerate(document, 1))]
    tables = [("", document)] if isinstance(document, list) else _find_tables(document, "", 0)
    # Lists with the same keys are the splits of one dataset: train, val, test.
    items_by_keys: dict[frozenset[str], tuple[str, list[Any]]] = {}
    for name, items in tables:
        keys = frozenset(items[0] if items and isinstance(items[0], dict) else ())
        items_by_keys.setdefault(keys, (name, []))[1].extend(items)
    if not items_by_keys:
        raise InputError(
            f"{path} is not COCO captions, a IIIF document, a list of objects or a file name map"
        )
    return [
        RowGrid(grid.rows, name)
        for name, items in items_by_keys.values()
        for grid in convert_objects(list(enumerate(items, 1)), path)
    ]


def _find_tables(node: Any, name: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
    """Yield the key and the objects of each table at or below `node`."""
    if isinstance(node, list) and node and all(isinstance(item, dict) for item in node):
        yield name, node
    if not isinstance(node, dict) or not node or depth > MAX_WRAPPER_DEPTH:
        return
    values = list(node.values())
    if 2 * sum(map(is_image_reference, node)) > len(node):
        yield name, [_convert_map_item(key, value) for key, value in node.items()]
    elif len(node) > 1 and all(_has_same_keys(value, values[0]) for value in values):
        if all(map(str.isdecimal, values[0])):  # columns of numbered rows, as pandas writes them
            yield name, [{k: column.get(row) for k, column in node.items()} for row in values[0]]
        else:  # records by their identifier
            yield name, [{"id": key} | value for key, value in node.items()]
    else:
        for key, value in node.items():
            yield from _find_tables(value, key, depth + 1)


def _convert_map_item(image: str, value: Any) -> dict[str, Any]:
    return (value if isinstance(value, dict) else {"caption": value}) | {"image": image}


def _has_same_keys(item: Any, first_item: Any) -> bool:
    """Whether both are objects, and `item` has most of the keys of `first_item`."""
    if not isinstance(item, dict) or not isinstance(first_item, dict):
        return False
    return 2 * len(item.keys() & first_item.keys()) >= max(len(first_item), 1)
