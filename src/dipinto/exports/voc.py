"""A dataset in the Pascal VOC directory layout."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from dipinto.exports.box_table import write_item_box_table
from dipinto.exports.dataset import Dataset, DatasetItem, round_box
from dipinto.exports.image_files import INVALID_XML_PATTERN, copy_image, get_image_file_name
from dipinto.exports.splits import select_validation_stems
from dipinto.utils.parallel import map_threaded


def write_dataset(dataset: Dataset, directory: Path) -> None:
    """Write Annotations/, JPEGImages/ and ImageSets/Main/."""
    items, validation_stems = dataset.annotated_items, select_validation_stems(dataset.items)
    for subdirectory in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (directory / subdirectory).mkdir(parents=True)

    def write_item(item: DatasetItem) -> str:
        copy_image(item, directory / "JPEGImages")
        path = directory / "Annotations" / f"{item.stem}.xml"
        ElementTree(_build_annotation(item)).write(path, "utf-8")
        return f"JPEGImages/{get_image_file_name(item)}"

    write_item_box_table(directory, items, list(map_threaded(write_item, items, "Exporting")))
    stems = {item.stem for item in items}
    splits = {"trainval": stems, "train": stems - validation_stems, "val": validation_stems}
    for split, split_stems in splits.items():
        lines = "".join(f"{stem}\n" for stem in sorted(split_stems))
        (directory / "ImageSets" / "Main" / f"{split}.txt").write_text(lines, "utf-8")


def _build_annotation(item: DatasetItem) -> Element:
    width, height = item.image.width, item.image.height
    root = _append_fields(
        Element("annotation"),
        {
            "folder": "JPEGImages",
            "filename": get_image_file_name(item),
            "source": {"image": item.entry.image, "rights": item.rights, "credit": item.credit},
            "size": {"width": width, "height": height, "depth": 3},
            "segmented": 0,
        },
    )
    for box in item.boxes:
        # VOC coordinates are 1-based and inclusive.
        x0, y0, x1, y1 = round_box(box.xyxy, width, height)
        fields = {
            "name": box.category.label,
            "pose": box.pose or "Unspecified",
            "truncated": 0,
            "difficult": 0,
            "bndbox": {"xmin": x0 + 1, "ymin": y0 + 1, "xmax": x1, "ymax": y1},
            "score": round(box.score, 6),
            "origin": box.origin,
        }
        _append_fields(SubElement(root, "object"), fields)
    indent(root)
    return root


def _append_fields(parent: Element, fields: Mapping[str, object]) -> Element:
    for tag, value in fields.items():
        if isinstance(value, dict):
            _append_fields(SubElement(parent, tag), value)
        elif value != "":
            SubElement(parent, tag).text = INVALID_XML_PATTERN.sub("", str(value))
    return parent
