"""The input of every writer: the categories, and each image with its boxes and catalog text."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self, TypeAlias

from dipinto.core.categories import Category
from dipinto.core.collection import SERVICE_COLUMNS, Entry
from dipinto.core.detections import CORNERS, Detections
from dipinto.core.images import LazyImage
from dipinto.core.plaintext import sanitize_file_name
from dipinto.core.rights import classify_column, join_distinct

Polygon: TypeAlias = tuple[float, ...]  # x0, y0, x1, y1, x2, ... in pixels


@dataclass(frozen=True, slots=True)
class DetectionRow:
    """One row of a `Detections` table, joined to its category."""

    category: Category
    class_index: int  # into `Dataset.categories`
    score: float
    xyxy: tuple[float, float, float, float]  # pixels
    pose: str
    origin: str  # "detector" or "person"
    polygons: tuple[Polygon, ...] = ()  # the outlines of the object's mask, if one was requested

    @property
    def is_reviewed(self) -> bool:
        """Whether a person drew or accepted the box."""
        return self.origin == "person"

    @property
    def assessment(self) -> str:
        """The box's score, or its review, in words."""
        return "checked by a person" if self.is_reviewed else f"score {self.score:.2f}"


@dataclass(frozen=True, slots=True)
class DatasetItem:
    """One image and its boxes, by descending score."""

    entry: Entry
    image: LazyImage
    stem: str  # a safe file name without a suffix, unique in the dataset
    boxes: Sequence[DetectionRow]

    @property
    def catalog(self) -> dict[str, str]:
        """The caption, the record and the entry's non-empty columns."""
        return get_catalog_values(self.entry)

    @property
    def rights(self) -> str:
        """The catalog's license and copyright statements."""
        return self._join_columns("rights")

    @property
    def credit(self) -> str:
        """The catalog's credit line."""
        return self._join_columns("credit")

    @property
    def notice(self) -> str:
        """The credit line and the rights, to print with the image."""
        return join_distinct([self.credit, self.rights])

    def _join_columns(self, column_type: str) -> str:
        columns = self.entry.columns.items()
        return join_distinct(text for name, text in columns if classify_column(name) == column_type)


@dataclass(frozen=True)
class Dataset:
    """The content and the options of one export."""

    categories: Sequence[Category]
    items: Sequence[DatasetItem]
    base_url: str = "http://localhost:8000/"  # where the export will be served; ends in a slash
    flip: bool = False  # whether crops may be mirrored
    crop_size: int | None = None  # the maximum of a crop's longer side; None gives all one size
    title: str = ""
    root: Path | None = None  # the directory that the images' names are relative to, if any

    @classmethod
    def from_detections(
        cls,
        categories: Sequence[Category],
        images: Sequence[tuple[Entry, LazyImage]],
        detections: Detections,
    ) -> Self:
        """Join detections to their images. A category without boxes keeps its class index."""
        by_label = {category.label: category for category in categories}
        for label in detections.table["label"].unique().sort():
            by_label.setdefault(label, Category(label))
        class_indices = {label: index for index, label in enumerate(by_label)}
        boxes = defaultdict(list)
        table = detections.table.sort("score", descending=True, maintain_order=True)
        rows = table.select("image", "label", "score", "pose", "origin", *CORNERS).iter_rows()
        for image_name, label, score, pose, origin, *xyxy in rows:
            category, class_index = by_label[label], class_indices[label]
            box = DetectionRow(category, class_index, score, tuple(xyxy), pose, origin)
            boxes[image_name].append(box)
        paths = [entry.image for entry, _ in images]
        stems = make_unique_stems(paths, [p.removesuffix(PurePosixPath(p).suffix) for p in paths])
        items = [
            DatasetItem(entry, image, stem, boxes[entry.image])
            for (entry, image), stem in zip(images, stems, strict=True)
        ]
        return cls(list(by_label.values()), items)

    @property
    def annotated_items(self) -> list[DatasetItem]:
        """The items that have a box."""
        return [item for item in self.items if item.boxes]


def get_catalog_values(entry: Entry) -> dict[str, str]:
    """Return the caption, the record and the entry's non-empty columns."""
    standard = {"caption": " | ".join(entry.captions), "record": entry.record}
    return {name: value for name, value in standard.items() if value} | {
        f"{name} (catalogue)" if name in standard else name: value
        for name, value in entry.columns.items()
        if name not in SERVICE_COLUMNS.values()
    }


def make_unique_stems(keys: Sequence[str], display_names: Sequence[str] | None = None) -> list[str]:
    """Return a file stem for each distinct key, unique even when case is ignored.

    A stem is the sanitized display name, or else key, plus the key's hash if that collides.
    """
    stems = [sanitize_file_name(name.replace(".", "_")) for name in display_names or keys]
    counts = Counter(stem.casefold() for stem in stems)
    return [
        stem if counts[stem.casefold()] == 1 else f"{stem}-{hash_text(key)[:10]}"
        for stem, key in zip(stems, keys, strict=True)
    ]


def hash_text(text: str) -> str:
    """Return the SHA-256 of `text` in hexadecimal, which is stable across runs."""
    return hashlib.sha256(text.encode()).hexdigest()


def round_box(xyxy: Sequence[float], width: float, height: float) -> tuple[int, int, int, int]:
    """Return the nearest non-empty integer box inside an image of `width` and `height`."""
    right, bottom = max(1, int(width)), max(1, int(height))
    x0, y0 = min(max(round(xyxy[0]), 0), right - 1), min(max(round(xyxy[1]), 0), bottom - 1)
    x1, y1 = min(max(round(xyxy[2]), x0 + 1), right), min(max(round(xyxy[3]), y0 + 1), bottom)
    return x0, y0, x1, y1
