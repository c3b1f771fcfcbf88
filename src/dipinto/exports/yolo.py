"""A dataset in the YOLO directory layout, ready for training."""

from pathlib import Path

import yaml

from dipinto.exports.box_table import write_item_box_table
from dipinto.exports.dataset import Dataset, DatasetItem, DetectionRow
from dipinto.exports.image_files import copy_image, get_image_file_name
from dipinto.exports.splits import select_validation_stems
from dipinto.utils.parallel import map_threaded


def write_dataset(dataset: Dataset, directory: Path) -> None:
    """Write images/ and labels/, each with train/ and val/, and data.yaml."""
    items, validation_stems = dataset.annotated_items, select_validation_stems(dataset.items)
    for subdirectory in ("images", "labels"):
        for split in ("train", "val"):
            (directory / subdirectory / split).mkdir(parents=True)

    def write_item(item: DatasetItem) -> str:
        split = "val" if item.stem in validation_stems else "train"
        copy_image(item, directory / "images" / split)
        lines = "".join(_format_label_line(item, box) for box in item.boxes)
        (directory / "labels" / split / f"{item.stem}.txt").write_text(lines, "utf-8")
        return f"images/{split}/{get_image_file_name(item)}"

    write_item_box_table(directory, items, list(map_threaded(write_item, items, "Exporting")))
    # Without a `path` key, paths are relative to data.yaml, so the directory can be moved.
    config = {
        "train": "images/train",
        "val": "images/val" if validation_stems else "images/train",
        "nc": len(dataset.categories),
        "names": dict(enumerate(category.label for category in dataset.categories)),
    }
    text = yaml.safe_dump(config, allow_unicode=True, sort_keys=False)
    (directory / "data.yaml").write_text(text, "utf-8")


def _format_label_line(item: DatasetItem, box: DetectionRow) -> str:
    x0, y0, x1, y1 = box.xyxy
    width, height = item.image.width, item.image.height
    center_x, center_y = (x0 + x1) / 2, (y0 + y1) / 2
    normalized = center_x / width, center_y / height, (x1 - x0) / width, (y1 - y0) / height
    return f"{box.class_index} {' '.join(f'{value:.8f}' for value in normalized)}\n"
