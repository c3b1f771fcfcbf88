"""Import of review labels from a CSV file of boxes or from COCO detection JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from dipinto.core.collection import Entry
from dipinto.core.detections import CORNERS
from dipinto.core.plaintext import read_text
from dipinto.sources import delimited
from dipinto.sources.coco_boxes import read_coco_boxes
from dipinto.sources.columns import ColumnConfig
from dipinto.sources.detections import read_boxes
from dipinto.sources.path_matching import match_paths
from dipinto.sources.table import find_header
from dipinto.store.review_labels import ACCEPTED, MOVED, REJECTED
from dipinto.utils.errors import InputError

VERDICTS_BY_SPELLING = {
    **dict.fromkeys(("", ACCEPTED, "accept", "accepted", "yes", "true"), ACCEPTED),
    **dict.fromkeys((REJECTED, "reject", "rejected", "no", "false"), REJECTED),
    MOVED: MOVED,
}


@dataclass(frozen=True)
class LabelFile:
    """The result of `read_label_file`."""

    rows: list[dict[str, Any]]  # corners in pixels of the collection's image; canonical `verdict`
    unmatched_images: list[str]  # the sorted paths that have no unique match
    unchecked_count: int  # boxes with the origin "detector" and no verdict, which `rows` omits


class _CocoImage(BaseModel):
    id: int | str
    file_name: str


class _CocoCategory(BaseModel):
    id: int | str
    name: int | str


class _CocoAnnotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: Annotated[list[float], Field(min_length=4, max_length=4)]
    iscrowd: Any = 0
    attributes: dict[str, Any] | None = None
    verdict: Any = None


class _CocoDocument(BaseModel):
    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoAnnotation]


def read_label_file(path: Path, entries: Mapping[str, Entry]) -> LabelFile:
    """Read the boxes in `path` and match their images to `entries`, which is keyed by image name.

    Raises `InputError`, with the row or annotation, for any invalid box.
    """
    read_rows = _read_coco_rows if path.suffix.lower() == ".json" else _read_csv_rows
    all_rows = [row for row in read_rows(path) if row["label"]]
    if not all_rows:
        raise InputError(f"{path.name} contains no box")
    rows = [row for row in all_rows if row.get("verdict") or row.get("origin") != "detector"]
    if not rows:
        raise InputError(
            f"every box of {path.name} has the origin 'detector' and no verdict:"
            " give the checked ones a verdict, or the origin 'person'"
        )
    image_paths = {row["image"] for row in rows}
    image_names, matched_rows = match_paths(image_paths, entries).matches, []
    for row in rows:
        try:
            verdict = _parse_verdict(row.get("verdict", ""))
            if image_name := image_names.get(row["image"]):
                fields = {"image": image_name, "label": row["label"], "pose": row.get("pose", "")}
                corners = _convert_corners(row, entries[image_name])
                matched_rows.append(fields | corners | {"verdict": verdict})
            if not any(map(str.isalnum, row["label"])):
                raise InputError(f"label must contain a letter or a digit, got {row['label']!r}")
        except InputError as error:
            raise InputError(f"{path.name}, {row['position']}: {error}") from error
    if not matched_rows:
        raise InputError(
            f"no image of {path.name} is in the collection; the first is {rows[0]['image']!r}"
        )
    unmatched_images = sorted(image_paths - image_names.keys())
    return LabelFile(matched_rows, unmatched_images, len(all_rows) - len(rows))


def _read_csv_rows(path: Path) -> list[dict[str, Any]]:
    rows, grids = read_boxes(path).to_dicts(), delimited.read_grids(read_text(path), path)
    _, numbered_rows = find_header(grids, ColumnConfig("image", "label", "x0"), path)
    return [
        row | {"position": f"row {number}", "image_width": 0, "image_height": 0}
        for row, (number, _) in zip(rows, numbered_rows, strict=True)
    ]


def _read_coco_rows(path: Path) -> list[dict[str, Any]]:
    try:
        document = _CocoDocument.model_validate_json(read_text(path))
    except ValidationError as error:
        detail = error.errors()[0]
        position = " ".join(str(p + 1 if isinstance(p, int) else p) for p in detail["loc"][:3])
        raise InputError(
            f"{path.name} is not COCO detection JSON: {position or 'the file'}: {detail['msg']}"
        ) from error
    image_ids = {image.id for image in document.images}
    category_ids = {category.id for category in document.categories}
    extra_fields = []
    for number, annotation in enumerate(document.annotations, 1):
        if annotation.iscrowd:
            continue
        for key, known_ids in (("image_id", image_ids), ("category_id", category_ids)):
            if (value := getattr(annotation, key)) not in known_ids:
                raise InputError(f"{path.name}, annotation {number}: unknown {key} {value!r}")
        attributes = annotation.attributes or {}
        verdict = attributes.get("verdict", annotation.verdict)
        extra_fields.append(
            {
                "position": f"annotation {number}",
                "origin": attributes.get("origin"),
                "verdict": "" if verdict is None else str(verdict),
            }
        )
    rows = read_coco_boxes(path).to_dicts()
    return [row | fields for row, fields in zip(rows, extra_fields, strict=True)]


def _parse_verdict(text: str) -> str:
    if verdict := VERDICTS_BY_SPELLING.get(text.strip().lower()):
        return verdict
    raise InputError(f"verdict must be right, wrong or moved, got {text!r}")


def _convert_corners(row: Mapping[str, Any], entry: Entry) -> dict[str, float]:
    """Scale a box from the image size that its file states, if any, to the size of `entry`."""
    (width, height), xyxy = entry.size or (0, 0), [row[corner] for corner in CORNERS]
    if all(0 <= value <= 1.01 for value in xyxy):
        raise InputError(f"the box {xyxy} is in fractions of the image, and must be in pixels")
    scales = width / (row["image_width"] or width), height / (row["image_height"] or height)
    x0, y0, x1, y1 = (value * scale for value, scale in zip(xyxy, scales * 2, strict=True))
    if not (min(x1, width) - max(x0, 0) >= 1 and min(y1, height) - max(y0, 0) >= 1):
        raise InputError(f"the box {xyxy} has no area inside {entry.image} ({width} x {height})")
    return dict(zip(CORNERS, (x0, y0, x1, y1), strict=True))
