"""The preview that a notebook displays for `Detections`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import polars as pl

from dipinto.core.detections import Detections
from dipinto.core.images import LazyImage
from dipinto.utils.errors import UnreadableImageError
from dipinto.visualization.drawing import draw_boxes, encode_png, make_contact_sheet

MAX_IMAGES = 6
MAX_COLUMNS = 3
PREVIEW_WIDTH = 960  # pixels


def add_preview(detections: Detections, load_image: Callable[[str], LazyImage]) -> Detections:
    """Return `detections` with a preview. `load_image` takes a value of the `image` column."""
    return replace(detections, preview=partial(_render_preview, load_image))


def _render_preview(load_image: Callable[[str], LazyImage], detections: Detections) -> bytes | None:
    """Return a PNG of the images with the highest scores, or None if none is readable."""
    table = detections.table.sort("score", descending=True, maintain_order=True)
    image_names, tiles = table["image"].unique(maintain_order=True).head(MAX_IMAGES), []
    for image_name in image_names:
        boxes = Detections(table.filter(pl.col("image") == image_name))
        labels, scores = boxes.table["label"].to_list(), boxes.table["score"].to_list()
        tile_size = PREVIEW_WIDTH // min(len(image_names), MAX_COLUMNS)
        with suppress(UnreadableImageError):
            tiles.append(draw_boxes(load_image(image_name), boxes.xyxy, labels, scores, tile_size))
    return encode_png(make_contact_sheet(tiles, MAX_COLUMNS)) if tiles else None
