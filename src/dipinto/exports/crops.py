"""The crops of each category, centered and of one shape, and their captioned contact sheets."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from dipinto.core.arrays import Pixels
from dipinto.exports.box_table import write_box_table
from dipinto.exports.dataset import Dataset, DatasetItem, DetectionRow, make_unique_stems
from dipinto.exports.facing import compute_asymmetry, estimate_flips
from dipinto.exports.image_files import save_credited_jpeg
from dipinto.utils.errors import InputError
from dipinto.utils.parallel import map_threaded
from dipinto.visualization.drawing import (
    CROP_MARGIN,
    add_caption,
    add_legend,
    crop_box,
    encode_jpeg,
    make_contact_sheet,
)

CROP_SIZE = 256  # pixels along a crop's longer side, by default
MAX_TILE_SIZE = 512  # of a crop on a contact sheet
MIN_TILE_WIDTH = 170  # leaves room for the legend under a narrow crop
MAX_ASPECT_RATIO = 3.0
SHEET_WIDTH = 2100  # pixels
CROPS_PER_SHEET = 96


def parse_crop_size(size: int | str | None) -> int | None:
    """Convert a number of pixels, or "original", to `Dataset.crop_size`."""
    if size is None:
        return None
    if size == "original":
        return sys.maxsize
    if not str(size).isdecimal() or int(size) < 1:
        raise InputError(f"size must be a positive number of pixels or 'original', got {size!r}")
    return int(size)


def write_dataset(dataset: Dataset, directory: Path) -> None:
    """Write crops/LABEL/ by descending score, and the contact sheets sheets/LABEL-N.jpg."""
    class_boxes = defaultdict(list)
    for item in dataset.items:
        for box in item.boxes:
            class_boxes[box.class_index].append((item, box))
    rows = []
    stems = make_unique_stems([category.label for category in dataset.categories])
    for class_index, stem in enumerate(stems):
        if ranked := sorted(class_boxes[class_index], key=lambda pair: -pair[1].score):
            items, boxes = zip(*ranked, strict=True)
            columns = _write_class_crops(items, boxes, stem, directory, dataset)
            rows += list(zip(items, boxes, columns, strict=True))
    write_box_table(directory, rows)


def _write_class_crops(
    items: Sequence[DatasetItem],
    boxes: Sequence[DetectionRow],
    class_stem: str,
    directory: Path,
    dataset: Dataset,
) -> list[dict[str, str]]:
    """Write the crops of one class, where `items[i]` contains `boxes[i]`. Return their columns."""
    shape, label, ranks = _compute_crop_shape(boxes), boxes[0].category.label, range(len(boxes))
    tile_size = _scale_shape(shape, min(dataset.crop_size or CROP_SIZE, MAX_TILE_SIZE))
    tile_width = max(tile_size[0], MIN_TILE_WIDTH)
    is_flipped = np.zeros(len(boxes), np.bool_)
    if dataset.flip:
        asymmetries = map_threaded(
            lambda rank: compute_asymmetry(items[rank].image, boxes[rank].xyxy),
            ranks,
            f"Turning {label}",
        )
        is_flipped = estimate_flips(np.stack(list(asymmetries)))
    digits = max(4, len(str(len(boxes))))
    paths = [f"crops/{class_stem}/{rank + 1:0{digits}}-{items[rank].stem}.jpg" for rank in ranks]

    def write_crop(rank: int) -> Pixels:
        item, box = items[rank], boxes[rank]
        side = min(dataset.crop_size, _measure_crop(box, shape)) if dataset.crop_size else CROP_SIZE
        pixels = crop_box(item.image, box.xyxy, _scale_shape(shape, side))
        pixels = pixels[:, ::-1] if is_flipped[rank] else pixels
        save_credited_jpeg(pixels, item, directory / paths[rank])
        tile = np.array(Image.fromarray(pixels).resize(tile_size, Image.Resampling.LANCZOS))
        tile = add_caption(tile, "mirrored") if is_flipped[rank] else tile
        heading = f"{rank + 1}. {item.entry.record or item.entry.image}"
        return add_legend(tile, heading, item.notice, tile_width)

    tiles = map_threaded(write_crop, ranks, f"Cropping {label}")
    (directory / "sheets").mkdir(exist_ok=True)
    batches = iter(lambda: list(islice(tiles, CROPS_PER_SHEET)), [])
    for sheet_number, batch in enumerate(batches, 1):
        content = encode_jpeg(make_contact_sheet(batch, SHEET_WIDTH // tile_width))
        (directory / "sheets" / f"{class_stem}-{sheet_number}.jpg").write_bytes(content)
    return [{"file": paths[rank], "flipped": "yes" if is_flipped[rank] else "no"} for rank in ranks]


def _compute_crop_shape(boxes: Sequence[DetectionRow]) -> tuple[float, float]:
    """Return the crops' relative width and height, at the median aspect ratio of `boxes`."""
    ratios = [(x1 - x0) / max(y1 - y0, 1e-6) for x0, y0, x1, y1 in (box.xyxy for box in boxes)]
    ratio = float(np.clip(np.median(ratios), 1 / MAX_ASPECT_RATIO, MAX_ASPECT_RATIO))
    return min(ratio, 1), 1 / max(ratio, 1)


def _scale_shape(shape: tuple[float, float], side: float) -> tuple[int, int]:
    return max(round(shape[0] * side), 1), max(round(shape[1] * side), 1)


def _measure_crop(box: DetectionRow, shape: tuple[float, float]) -> int:
    """Return the longer side, in pixels of the original, of the crop of `shape` around `box`."""
    x0, y0, x1, y1 = box.xyxy
    return int(max((x1 - x0) / shape[0], (y1 - y0) / shape[1]) * (1 + 2 * CROP_MARGIN))
