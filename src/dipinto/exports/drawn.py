"""Images with their boxes drawn on them."""

from pathlib import Path

import numpy as np

from dipinto.exports.box_table import write_item_box_table
from dipinto.exports.dataset import Dataset, DatasetItem, DetectionRow
from dipinto.exports.image_files import save_credited_jpeg
from dipinto.utils.parallel import map_threaded
from dipinto.visualization.drawing import draw_boxes

MAX_IMAGE_SIZE = 2048  # pixels along the longer side


def write_dataset(dataset: Dataset, directory: Path) -> None:
    """Write a JPEG of each image that has a box."""

    def write_item(item: DatasetItem) -> str:
        xyxy = np.array([box.xyxy for box in item.boxes])
        labels, suffixes = (
            [box.category.label for box in item.boxes],
            list(map(_format_suffix, item.boxes)),
        )
        pixels = draw_boxes(item.image, xyxy, labels, suffixes, MAX_IMAGE_SIZE)
        save_credited_jpeg(pixels, item, directory / f"{item.stem}.jpg")
        return f"{item.stem}.jpg"

    items = dataset.annotated_items
    write_item_box_table(directory, items, list(map_threaded(write_item, items, "Drawing")))


def _format_suffix(box: DetectionRow) -> str:
    """Return the text after a box's label."""
    return f"{box.pose} {'(checked)' if box.is_reviewed else f'{box.score:.2f}'}"
