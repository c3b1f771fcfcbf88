"""The merging of one image's boxes into an XMP packet, as keywords and MWG regions.

The packet's `dipinto:Tags` lists what earlier exports wrote for each label. A label whose boxes are
unchanged is not written again, so that a user's corrections survive a repeated export.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from xml.dom.minidom import Element

import numpy as np

from dipinto.core import decoding
from dipinto.core.arrays import Floats
from dipinto.core.boxes import compute_iou
from dipinto.exports.dataset import DatasetItem, DetectionRow, hash_text
from dipinto.exports.image_files import INVALID_XML_PATTERN
from dipinto.exports.xmp_packet import (
    XmpPacket,
    find_field,
    get_field_text,
    get_text,
    list_items,
    remove_item,
)

REGION_PREFIX = "dipinto: "  # of the description of each region that an export wrote
# Programs that find one of the last two lists may ignore dc:subject, so those are kept in step.
KEYWORD_LISTS = ("dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList")
DUPLICATE_IOU_THRESHOLD = 0.5  # above it, a user's region of the same name replaces a box


def merge_boxes(packet: XmpPacket, item: DatasetItem, labels: Collection[str]) -> bool:
    """Make the packet's tags for `labels` match `item.boxes`. Return whether it changed."""
    tags = list_items(packet.find_property("dipinto:Tags"))
    old_tags = {get_field_text(tag, "dipinto:Name"): tag for tag in tags}
    boxes_by_label: dict[str, list[DetectionRow]] = {}
    for box in item.boxes:
        boxes_by_label.setdefault(_clean_label(box.category.label), []).append(box)
    stale_labels = old_tags.keys() & map(_clean_label, labels) if old_tags else set()
    is_changed = False
    for label in sorted(boxes_by_label.keys() | stale_labels):
        boxes, old_tag = boxes_by_label.get(label, []), old_tags.get(label)
        digest = hash_text(repr([(box.xyxy, box.is_reviewed) for box in boxes]))[:16]
        if digest == get_field_text(old_tag, "dipinto:Digest"):
            continue
        is_changed = True
        owns_keyword = get_field_text(old_tag, "dipinto:AddedKeyword") == "True"
        if old_tag is not None:
            remove_item(old_tag)
        _replace_regions(packet, item, label, boxes)
        if boxes:
            owns_keyword |= _add_keyword(packet, label)
            fields = {"Name": label, "Digest": digest, "AddedKeyword": str(owns_keyword)}
            tag = {f"dipinto:{name}": value for name, value in fields.items()}
            packet.append_item(packet.get_or_create_property("dipinto:Tags"), tag)
        elif owns_keyword:
            _remove_keyword(packet, label)
    return is_changed


def _clean_label(label: str) -> str:
    return " ".join(INVALID_XML_PATTERN.sub("", label).split())


def _add_keyword(packet: XmpPacket, label: str) -> bool:
    """Add `label` unless it is a keyword already, in any case. Return whether it was added."""
    subject = packet.get_or_create_property(KEYWORD_LISTS[0])
    if label.casefold() in (get_text(keyword).casefold() for keyword in list_items(subject)):
        return False
    for keywords in map(packet.find_property, KEYWORD_LISTS):
        if keywords is not None and label not in map(get_text, list_items(keywords)):
            packet.append_item(keywords, label)
    return True


def _remove_keyword(packet: XmpPacket, label: str) -> None:
    for keywords in map(packet.find_property, KEYWORD_LISTS):
        for keyword in list_items(keywords):
            if get_text(keyword) == label:
                remove_item(keyword)


def _replace_regions(
    packet: XmpPacket, item: DatasetItem, label: str, boxes: Sequence[DetectionRow]
) -> None:
    user_boxes = []
    for region in list_items(
        find_field(packet.find_property("mwg-rs:Regions"), "mwg-rs:RegionList")
    ):
        if get_field_text(region, "mwg-rs:Name").casefold() == label.casefold():
            if get_field_text(region, "mwg-rs:Description").startswith(REGION_PREFIX):
                remove_item(region)
            else:
                with suppress(ValueError):  # a point or a circle
                    user_boxes.append(_read_area(region))
    if not boxes:
        return
    orientation = _read_orientation(item)
    width, height = (item.image.width, item.image.height)[:: -1 if orientation >= 5 else 1]
    size = {"stDim:w": str(width), "stDim:h": str(height), "stDim:unit": "pixel"}
    regions = packet.get_or_create_property("mwg-rs:Regions", {"mwg-rs:AppliedToDimensions": size})
    for box in boxes:
        xyxy = _map_to_stored_image(np.array(box.xyxy) / item.image.box_scale, orientation)
        if (
            compute_iou(xyxy[None], np.reshape(user_boxes, (-1, 4))) > DUPLICATE_IOU_THRESHOLD
        ).any():
            continue
        values = *(xyxy[:2] + xyxy[2:]) / 2, *(xyxy[2:] - xyxy[:2])
        area = {f"stArea:{key}": f"{value:.6f}" for key, value in zip("xywh", values, strict=True)}
        packet.append_item(
            packet.get_or_create_field(regions, "mwg-rs:RegionList"),
            {
                "mwg-rs:Name": label,
                "mwg-rs:Description": REGION_PREFIX + box.assessment,
                "mwg-rs:Area": area | {"stArea:unit": "normalized"},
            },
        )


def _read_area(region: Element) -> Floats:
    """Return a region's normalized corners (4,). Its x and y are the center."""
    area = find_field(region, "mwg-rs:Area")
    x, y, width, height = (float(get_field_text(area, f"stArea:{key}")) for key in "xywh")
    return np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])


def _read_orientation(item: DatasetItem) -> int:
    if not isinstance(item.image.source, Path):
        return 1
    with decoding.open_image_file(item.image.source, item.image.name) as image:
        return decoding.read_orientation(image)


def _map_to_stored_image(normalized_xyxy: Floats, orientation: int) -> Floats:
    """Undo the Exif orientation, because MWG regions refer to the pixels as they are stored."""
    corners = normalized_xyxy.reshape(2, 2)
    is_flipped = orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)
    corners = np.sort(np.where(is_flipped, 1 - corners, corners), axis=0)
    return corners[:, :: -1 if orientation >= 5 else 1].ravel()
