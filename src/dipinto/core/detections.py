"""Labeled, scored boxes: the value type that training, review and export exchange."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, overload

import numpy as np
import polars as pl

from dipinto.core.arrays import Array, Floats

CORNERS = ("x0", "y0", "x1", "y1")
SCHEMA = pl.Schema(
    {
        "image": pl.String(),
        "label": pl.String(),
        "score": pl.Float64(),
        **dict.fromkeys(CORNERS, pl.Float64()),
        "pose": pl.String(),
        "picture_score": pl.Float64(),  # the score before rescoring with captions
        "origin": pl.String(),  # "detector" or "person"
    }
)


class Detection(NamedTuple):
    """One row of `Detections`."""

    image: str
    label: str
    score: float
    x0: float
    y0: float
    x1: float
    y1: float
    pose: str
    picture_score: float
    origin: str

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        """The box, in pixels."""
        return self.x0, self.y0, self.x1, self.y1


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """A table with one row per box and the columns of `SCHEMA`."""

    table: pl.DataFrame
    skipped: tuple[tuple[str, str], ...] = ()  # (image, reason) for each unreadable image
    preview: Callable[["Detections"], bytes | None] | None = None  # renders a PNG

    def __post_init__(self) -> None:
        if self.table.schema != SCHEMA:
            raise ValueError(f"table must have the schema {SCHEMA}, got {self.table.schema}")

    @classmethod
    def from_dataframe(cls, table: pl.DataFrame) -> Self:
        """Build from the columns image, label, score and `CORNERS`. The others are optional."""
        defaults = {
            "pose": pl.lit(""),
            "picture_score": pl.col("score"),
            "origin": pl.lit("detector"),
        }
        complete_table = table.with_columns(
            **{k: v for k, v in defaults.items() if k not in table.columns}
        )
        return cls(complete_table.select(SCHEMA.names()).cast(SCHEMA))

    @classmethod
    def create_empty(cls) -> Self:
        """Return detections with no rows."""
        return cls(pl.DataFrame(schema=SCHEMA))

    def __len__(self) -> int:
        return self.table.height

    def __iter__(self) -> Iterator[Detection]:
        return map(Detection._make, self.table.iter_rows())

    @overload
    def __getitem__(self, key: int) -> Detection: ...
    @overload
    def __getitem__(self, key: slice | Array | pl.Series | list[int]) -> Self: ...
    def __getitem__(self, key: int | slice | Array | pl.Series | list[int]) -> Detection | Self:
        """Return one box by its index, or the boxes of a slice, of indices or of a boolean mask."""
        indices = np.arange(len(self))[key.to_numpy() if isinstance(key, pl.Series) else key]
        if indices.ndim == 0:
            return Detection._make(self.table.row(int(indices)))
        return replace(self, table=self.table[indices])

    def filter(
        self,
        *predicates: pl.Expr,
        label: str | Sequence[str] | None = None,
        image: str | Sequence[str] | None = None,
        min_score: float | None = None,
    ) -> Self:
        """Return the boxes that meet every given condition.

        Args:
            predicates: Polars expressions on the table's columns.
            label: One label or several.
            image: One image name or several.
            min_score: The score threshold.
        """
        conditions = [pl.lit(True) if min_score is None else pl.col("score") >= min_score]
        for column, values in ("label", label), ("image", image):
            if values is not None:
                allowed_values = [values] if isinstance(values, str) else list(values)
                conditions.append(pl.col(column).is_in(allowed_values))
        return replace(self, table=self.table.filter(*conditions, *predicates))

    @property
    def xyxy(self) -> Floats:
        """The boxes (n, 4), in pixels."""
        return self.table.select(CORNERS).to_numpy()

    def to_dataframe(self) -> pl.DataFrame:
        """Return the Polars table."""
        return self.table

    def to_supervision(self, image: str | None = None) -> Any:
        """The boxes of one image, or of all, as a `supervision.Detections`.

        Class ids number the labels of all images in sorted order. Its `data` has `class_name`,
        `image`, `pose` and `origin`. Needs the package `supervision`.
        """
        import supervision

        table = self.table.with_columns(class_id=pl.col("label").rank("dense") - 1)
        table = table if image is None else table.filter(pl.col("image") == image)
        text_columns = table.select("image", "pose", "origin", class_name="label")
        return supervision.Detections(
            xyxy=table.select(CORNERS).to_numpy(writable=True),
            confidence=table["score"].to_numpy(writable=True),
            class_id=table["class_id"].to_numpy().astype(int),
            data={column.name: np.array(column.to_list(), str) for column in text_columns},
        )

    def __repr__(self) -> str:
        return f"Detections: {self.table}"

    def __getstate__(self) -> dict[str, Any]:
        # `preview` references an open project, which cannot be pickled.
        return self.__dict__ | {"preview": None}

    def _repr_png_(self) -> bytes | None:
        """Render the preview for a notebook."""
        return self.preview(self) if self.preview else None
