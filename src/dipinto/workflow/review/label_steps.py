"""Steps of the review log: validation, replacement of overlapping boxes, and conflict detection."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from dipinto.core.arrays import Floats
from dipinto.core.boxes import clip_boxes, compute_area
from dipinto.core.detections import CORNERS
from dipinto.store.review_labels import ACCEPTED, MOVED, SCHEMA, LogTransaction
from dipinto.utils.errors import InputError
from dipinto.workflow.box_joins import join_by_iou
from dipinto.workflow.review.state import ReviewState
from dipinto.workflow.review_labels import COVER_IOU_THRESHOLD


class ConflictError(InputError):
    """Another step has changed a box since the caller read it."""


def build_log_rows(state: ReviewState, rows: Iterable[Mapping[str, Any]]) -> pl.DataFrame:
    """Validate detections that also have the key `verdict`, and convert them to `SCHEMA`."""
    resolve_label, log_rows = cache(state.index.resolve_label), []
    labels_by_casefold = {label.casefold(): label for label in state.labels}
    for row in rows:
        if missing_keys := [key for key in ("image", "label", *CORNERS) if key not in row]:
            raise InputError(f"the detection lacks the keys {', '.join(missing_keys)}")
        entry, label = state.index.get_entry(row["image"]), resolve_label(row["label"])
        size = entry.size or (0, 0)
        box = clip_to_image([row[corner] for corner in CORNERS], entry.image, *size)
        if label not in state.labels:
            label = labels_by_casefold.setdefault(label.casefold(), label)
        pose = " ".join((row.get("pose") or "").split())
        log_rows.append((entry.image, entry.content_key, *size, label, *box, pose, row["verdict"]))
    return pl.DataFrame(log_rows, SCHEMA, orient="row")


def add_step(
    transaction: LogTransaction,
    state: ReviewState,
    rows: pl.DataFrame,
    seen_steps: Collection[int] | None = None,
) -> int:
    """Log `rows` as one step, which also removes the accepted boxes that they replace.

    Args:
        state: The state under the lock of `transaction`.
        rows: The result of `build_log_rows`.
        seen_steps: If given, any other step on these boxes raises `ConflictError`.
    """
    if seen_steps is not None and _find_overlapping_steps(state.history, rows) - set(seen_steps):
        raise ConflictError("this box has changed since it was shown, so nothing was stored")
    accepted = state.review_labels.filter(verdict=ACCEPTED).join(state.index.image_table, "image")
    accepted = accepted.select(SCHEMA.names()).unique(pl.exclude("image"), maintain_order=True)
    table = pl.concat([accepted, rows]).with_row_index("order")
    pairs = _join_overlapping(
        table.filter(verdict=ACCEPTED), table.slice(accepted.height), "label"
    ).filter(pl.col("order") < pl.col("order_other"), pl.col("verdict_other") != MOVED)
    is_replaced = pl.col("order").is_in(pairs["order"].implode())
    removed = table.head(accepted.height).filter(is_replaced).with_columns(verdict=pl.lit(MOVED))
    added = table.slice(accepted.height).filter(~is_replaced)
    return transaction.add_step(pl.concat([removed, added]))


def undo_step(transaction: LogTransaction, step: int | None) -> pl.DataFrame:
    """Undo `step`, or the last one if it is None, and return its rows."""
    history = transaction.read_history()
    if step is None:
        if history.is_empty():
            return history
        step = int(history["step"][-1])
    rows = history.filter(step=step)
    if rows.is_empty():
        raise ConflictError("this step is already undone")
    base_steps = _find_overlapping_steps(history, rows) - {step}
    if max(base_steps, default=0) > step:
        raise ConflictError("this box has changed since that step, so it was not undone")
    transaction.undo_step(step, base_steps)
    return rows


def redo_step(transaction: LogTransaction, step: int) -> pl.DataFrame:
    """Restore the undone `step`, and return its rows."""
    rows, base_steps = transaction.read_undone_step(step)
    if rows.is_empty():
        raise ConflictError("this step is not undone")
    if _find_overlapping_steps(transaction.read_history(), rows) != base_steps:
        raise ConflictError("this box has changed since that undo, so it was not redone")
    transaction.redo_step(step)
    return rows


def to_corner_dict(xyxy: Sequence[float]) -> dict[str, float]:
    """Key the four numbers of `xyxy` by `CORNERS`."""
    if len(xyxy) != len(CORNERS):
        raise InputError(f"xyxy must be four numbers (x0, y0, x1, y1), got {len(xyxy)}")
    return dict(zip(CORNERS, xyxy, strict=True))


def clip_to_image(xyxy: Sequence[float], image_name: str, width: int, height: int) -> Floats:
    """Clip `xyxy` (4,), in pixels, to its image. Raises `InputError` if no area remains."""
    box = np.array(list(to_corner_dict(xyxy).values()), np.float64)
    clipped = clip_boxes(box, width, height).round(2)
    if not np.isfinite(box).all() or compute_area(clipped) <= 0:
        raise InputError(
            f"the box {box.tolist()} has no area inside {image_name} ({width} x {height})"
        )
    return clipped


def _find_overlapping_steps(history: pl.DataFrame, rows: pl.DataFrame) -> set[int]:
    """Return the steps that have a box, of any class, on the same object as one of `rows`."""
    return set(_join_overlapping(history, rows)["step"])


def _join_overlapping(left: pl.DataFrame, right: pl.DataFrame, *keys: str) -> pl.DataFrame:
    # Images are identified by content key, because a row applies to every copy of its image.
    left, right = (table.with_columns(image=pl.col("key")) for table in (left, right))
    return join_by_iou(left, right, COVER_IOU_THRESHOLD, *keys)
