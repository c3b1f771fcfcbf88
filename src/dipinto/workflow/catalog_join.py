"""The join of detections to the catalog rows of their images."""

import polars as pl

from dipinto.core.collection import Collection
from dipinto.core.detections import SCHEMA, Detections
from dipinto.exports.dataset import get_catalog_values


def join_catalog(detections: Detections, collection: Collection) -> pl.DataFrame:
    """Implement `Project.join_catalogue`."""
    rows = [
        {"image": entry.image}
        | {
            f"{k} (catalogue)" if k in SCHEMA else k: v
            for k, v in get_catalog_values(entry).items()
        }
        for entry in collection.entries
    ]
    names = dict.fromkeys(["image", "caption", "record", *(name for row in rows for name in row)])
    catalog = pl.DataFrame(rows, dict.fromkeys(names, pl.String))
    return detections.table.join(catalog, "image", "left", maintain_order="left")
