"""The part of a training that only `update` reads."""

import io
from dataclasses import dataclass
from functools import partial
from typing import Self

import polars as pl

from dipinto.core.detections import Detections
from dipinto.store.detections import parse_detections, serialize_detections
from dipinto.store.parquet import check_constraints, serialize_table
from dipinto.store.schema import layout
from dipinto.store.schema.update_state import APPLIED_REVIEW_LABEL_COLUMNS, MENTION_COLUMNS
from dipinto.store.training import TrainingFiles


@dataclass(frozen=True)
class UpdateState:
    """What the detectors were trained on, by content key, and their boxes before fusion."""

    mentions: pl.DataFrame  # each class's positive images at the time of its caption-trained run
    review_labels: pl.DataFrame  # those that the training has taken into account
    caption_detections: Detections  # only for the classes that have a `Fusion`

    def to_files(self) -> dict[str, bytes]:
        """Return the content of each file, by name."""
        return {
            layout.MENTIONS_FILE: serialize_table(self.mentions),
            layout.APPLIED_REVIEW_LABELS_FILE: serialize_table(self.review_labels),
            layout.CAPTION_DETECTIONS_FILE: serialize_detections(self.caption_detections),
        }

    @classmethod
    def from_files(cls, files: TrainingFiles) -> Self | None:
        """Invert `to_files`. Returns None for a training without them, as in format 1."""
        if layout.MENTIONS_FILE not in files:
            return None
        return cls(
            files.parse_file(layout.MENTIONS_FILE, partial(_parse_table, MENTION_COLUMNS)),
            files.parse_file(
                layout.APPLIED_REVIEW_LABELS_FILE,
                partial(_parse_table, APPLIED_REVIEW_LABEL_COLUMNS),
            ),
            files.parse_file(layout.CAPTION_DETECTIONS_FILE, parse_detections),
        )


def _parse_table(schema: pl.Schema, content: bytes) -> pl.DataFrame:
    table = pl.read_parquet(io.BytesIO(content)).select(schema.names()).cast(schema)
    check_constraints(table, {"no value may be null": pl.all().is_not_null()})
    return table
