"""Boxes on one class's objects, across images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dipinto.core.array_table import ArrayTable
from dipinto.core.arrays import Floats, Ints, Mask
from dipinto.core.boxes import compute_iou
from dipinto.learners.parts.sliding_window import Shape
from dipinto.learners.protocol import BoxAnnotation

MATCH_IOU_THRESHOLD = 0.5


@dataclass(frozen=True)
class Examples(ArrayTable):
    """One box per row, with the flip that gives all rows the same orientation."""

    image_indices: Ints  # (n,)
    xyxy: Floats  # (n, 4), in pixels
    flipped: Mask  # (n,)

    @classmethod
    def from_annotations(cls, annotations: Sequence[BoxAnnotation]) -> Self:
        """Return the annotations' boxes, none of them flipped."""
        image_indices = np.array([box.image_index for box in annotations], np.int64)
        xyxy = np.array([box.xyxy for box in annotations], np.float64).reshape(-1, 4)
        return cls(image_indices, xyxy, np.zeros(len(xyxy), np.bool_))

    def iter_rows(self) -> Iterator[tuple[int, Floats, bool]]:
        """Yield each example's image index, box (4,) and flip."""
        return zip(self.image_indices.tolist(), self.xyxy, self.flipped.tolist(), strict=True)

    def contains_box(self, image_index: int, box: Floats) -> bool:
        """Return whether an example in that image matches `box` (4,)."""
        ious = compute_iou(box[None], self.xyxy[self.image_indices == image_index])
        return bool((ious > MATCH_IOU_THRESHOLD).any())

    def contains_boxes(self, others: Self) -> Mask:
        """Return `contains_box` for each row of `others`."""
        return np.array([self.contains_box(i, box) for i, box, _ in others.iter_rows()], np.bool_)

    def compute_root_shape(self, cell_count: int) -> Shape:
        """Return a shape of about `cell_count` cells, even width and the median aspect ratio."""
        sizes = self.xyxy[:, 2:] - self.xyxy[:, :2]
        aspect_ratio = float(np.clip(np.median(sizes[:, 0] / sizes[:, 1]), 1 / 5, 6))
        columns = max(4, 2 * round(np.sqrt(cell_count * aspect_ratio) / 2))
        return max(3, round(columns / aspect_ratio)), columns
