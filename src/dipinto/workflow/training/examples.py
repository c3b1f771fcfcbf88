"""Import of an examples file into the review labels."""

import logging
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from dipinto.core.boxes import clip_boxes
from dipinto.core.categories import Category
from dipinto.core.collection import Collection
from dipinto.core.detections import CORNERS
from dipinto.store.project import ProjectStore
from dipinto.store.review_labels import SCHEMA, ReviewLabelLog
from dipinto.workflow.labels import LabelResolver
from dipinto.workflow.review.label_import import read_label_file
from dipinto.workflow.targets import extend_categories

logger = logging.getLogger(__name__)


def import_examples(
    path: Path, collection: Collection, categories: Sequence[Category], store: ProjectStore
) -> None:
    """Log the boxes of `path` that the log lacks, so that a later review label of one stands.

    `collection` is that of an `ImageScan`. Raises `InputError`, and logs nothing, for a bad box.
    """
    entries = {entry.image: entry for entry in collection.entries}
    file = read_label_file(path, entries)
    if unmatched_images := file.unmatched_images:
        message = "%s: ignored the boxes of %d images that the collection lacks, such as %s"
        logger.warning(message, path.name, len(unmatched_images), unmatched_images[0])
    log_rows = []
    for row in file.rows:
        entry = entries[row["image"]]
        size, xyxy = entry.size or (0, 0), np.array([row[corner] for corner in CORNERS], float)
        clipped = clip_boxes(xyxy, *size).round(2)
        label = " ".join(unicodedata.normalize("NFC", row["label"]).split())
        pose = row.get("pose") or ""
        log_rows.append(
            (entry.image, entry.content_key, *size, label, *clipped, pose, row["verdict"])
        )
    table, log = pl.DataFrame(log_rows, SCHEMA, orient="row"), ReviewLabelLog(store.path)
    labels = table["label"].unique(maintain_order=True)
    resolver = LabelResolver(extend_categories(categories, labels, ()))
    columns = ["label", *CORNERS, "pose", "verdict"]
    table, logged = resolver.resolve_table(table), resolver.resolve_table(log.read_rows())
    for image_column in ("key", "image"):  # an image may have been moved, or saved again
        table = table.join(logged, [image_column, *columns], "anti", maintain_order="left")
    if len(table):
        log.add_rows(table)
