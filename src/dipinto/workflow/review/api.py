"""`Review`: the Python API behind the web app."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from dipinto.core.detections import CORNERS, Detections
from dipinto.core.images import ImageLike, LazyImage, open_image
from dipinto.exports.csv import write_annotations
from dipinto.store.manifest import MANIFEST_FILE
from dipinto.store.project import ProjectStore
from dipinto.store.review_labels import ACCEPTED, MOVED, REJECTED, LogTransaction, ReviewLabelLog
from dipinto.utils.errors import InputError
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD
from dipinto.workflow.project import Project
from dipinto.workflow.review.caption_mismatches import (
    find_undetected_mentions,
    find_unmentioned_detections,
)
from dipinto.workflow.review.collection_index import CollectionIndex
from dipinto.workflow.review.image_search import search_collection_images
from dipinto.workflow.review.label_import import read_label_file
from dipinto.workflow.review.label_steps import (
    add_step,
    build_log_rows,
    clip_to_image,
    redo_step,
    to_corner_dict,
    undo_step,
)
from dipinto.workflow.review.queue import rank_for_review, select_unreviewed
from dipinto.workflow.review.state import ReviewState
from dipinto.workflow.review_labels import drop_covered_boxes

# Keys: image, label, x0, y0, x1, y1 (pixels) and optionally pose. With the optional key `version`,
# from `ReviewState.get_version`, an action on a box that has changed since raises `ConflictError`.
DetectionRow: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class ImportResult:
    """The result of `Review.import_verdicts`."""

    box_count: int
    unmatched_images: list[str]  # paths with no unique match in the collection; not imported
    unchecked_count: int  # a detector's boxes without a verdict; not imported
    step: int


class Review:
    """A project under review. Each call sees the latest training and labels of any process."""

    def __init__(self, path: Path) -> None:
        self.path, self._label_log = path, ReviewLabelLog(path)
        self._index_lock, self._state_lock = threading.Lock(), threading.RLock()
        # The manifest and the log version are only cache keys.
        self._load_index = lru_cache(1)(
            lambda _manifest: CollectionIndex(Project(ProjectStore.open(path)))
        )
        self._load_state = lru_cache(1)(
            lambda index, _version: ReviewState(index, self._label_log.read_history())
        )
        self.annotations_error = ""  # why the last write of annotations.csv failed, if it did
        self._rank_for_review = lru_cache(1)(rank_for_review)
        ProjectStore.open(path).load_summary()  # fail early unless `path` is a trained project

    def get_index(self) -> CollectionIndex:
        """Return the index of the latest training's collection and categories."""
        with self._index_lock:
            return self._load_index((self.path / MANIFEST_FILE).read_bytes())

    def get_state(self) -> ReviewState:
        """Return a snapshot of the current detections and review labels."""
        with self._state_lock:
            return self._load_state(self.get_index(), self._label_log.get_version())

    def finds(
        self,
        name: str | None = None,
        *,
        pose: str | None = None,
        min_score: float = DEFAULT_SCORE_THRESHOLD,
        where: Mapping[str, str] | None = None,
    ) -> pl.DataFrame:
        """Return detections by descending score. `where` maps catalogue columns to values."""
        label = self._resolve_existing_label(name)
        return self.get_state().filter_detections(label, pose, min_score, where or {})

    def count_by_column(self, name: str, column: str) -> pl.DataFrame:
        """Return `value`, `records`, `records_with_name` and `boxes` for a catalogue column."""
        return self.get_state().count_by_column(self._resolve_existing_label(name) or "", column)

    def queue(self, name: str | None = None) -> pl.DataFrame:
        """Return the unreviewed detections, most informative first."""
        state, label = self.get_state(), self._resolve_existing_label(name)
        ranked = self._rank_for_review(state.index)
        ranked = ranked if label is None else ranked.filter(label=label)
        return select_unreviewed(state.index, ranked, state.review_labels)

    def search(
        self, shows: str = "", *, caption: str = "", min_score: float = DEFAULT_SCORE_THRESHOLD
    ) -> pl.DataFrame:
        """Search images by their detections ("athena and herakles") and by caption words."""
        return search_collection_images(self.get_state(), shows, caption, min_score).images

    def similar(self, image: ImageLike | LazyImage, xyxy: Sequence[float]) -> pl.DataFrame:
        """Return each collection image's best match for the box `xyxy`, in pixels of `image`.

        `image` is the name of a collection image, or any other image.
        """
        # Imported here because it loads the pretrained model's runtime.
        from dipinto.workflow.review.example_search import search_collection

        index = self.get_index()
        if isinstance(image, str) and image in index.entries:
            image = index.open_image(image)
        example = image if isinstance(image, LazyImage) else open_image(image, "the example")
        box = clip_to_image(xyxy, example.name, example.width, example.height)
        return search_collection(index, example, box)

    def unnamed(self) -> pl.DataFrame:
        """Return the detections whose label no caption of their record mentions, best first."""
        state = self.get_state()
        return find_unmentioned_detections(state.index, state.detections)

    def unfound(self) -> pl.DataFrame:
        """Return the records that mention a learnt class that is detected in no view."""
        state = self.get_state()
        return find_undetected_mentions(state.index, state.detections)

    def accept(self, detection: DetectionRow) -> int:
        """Mark the label, pose and box of `detection` as correct. Returns the step, for `undo`."""
        return self.store_labels([{**detection, "verdict": ACCEPTED}])

    def reject(self, detection: DetectionRow) -> int:
        """Mark `detection` as a false positive."""
        return self.store_labels([{**detection, "verdict": REJECTED}])

    def rename(self, detection: DetectionRow, name: str) -> int:
        """Reject `detection` and accept its box for `name`, which may be a new class."""
        return self.adjust(detection, [detection.get(corner, 0) for corner in CORNERS], name)

    def adjust(
        self,
        detection: DetectionRow,
        xyxy: Sequence[float],
        name: str | None = None,
        pose: str | None = None,
    ) -> int:
        """Replace the box of `detection` with `xyxy`, and its label and pose with those given."""
        resolve_label = self.get_index().resolve_label
        adjusted, verdict = {**detection, **to_corner_dict(xyxy), "verdict": ACCEPTED}, MOVED
        if name is not None and resolve_label(name) != resolve_label(detection.get("label", "")):
            adjusted, verdict = adjusted | {"label": name, "pose": ""}, REJECTED
        if pose is not None:
            adjusted["pose"] = pose
        return self.store_labels([{**detection, "verdict": verdict}, adjusted])

    def draw(self, image: str, name: str, xyxy: Sequence[float], pose: str = "") -> int:
        """Add an accepted box `xyxy`, in pixels, for an object that the detector missed."""
        return self.accept({"image": image, "label": name, "pose": pose, **to_corner_dict(xyxy)})

    def move_verdicts(self, name: str, new_name: str | None) -> int:
        """Give all verdicts of `name` to `new_name`, which may exist, or withdraw them if None."""
        with self._state_lock:
            state, label = self.get_state(), self._resolve_existing_label(name)
            rows = state.review_labels.filter(pl.col("verdict") != MOVED, label=label)
            if rows.is_empty():
                raise InputError(f"{name!r} has no verdicts")
            tables = [rows.with_columns(verdict=pl.lit(MOVED))]
            if new_name is not None:
                new_label = state.index.resolve_label(new_name)
                rows = rows.with_columns(label=pl.lit(new_label))
                # The verdicts that `new_name` already has take priority.
                existing = state.review_labels.filter(pl.col("verdict") != MOVED)
                tables.append(rows if new_label == label else drop_covered_boxes(rows, existing))
            return self.store_labels(pl.concat(tables).to_dicts())

    def import_verdicts(self, path: str | Path) -> ImportResult:
        """Import the boxes of a CSV or COCO file atomically, as one step of `undo`."""
        file = read_label_file(Path(path), self.get_index().entries)
        step = self.store_labels(file.rows)
        return ImportResult(len(file.rows), file.unmatched_images, file.unchecked_count, step)

    def store_labels(self, rows: Sequence[DetectionRow]) -> int:
        """Log detections that also have the key `verdict`, all or none. Returns their step."""
        versions = [row["version"] for row in rows if "version" in row]
        seen_steps = set().union(*versions) if versions else None
        with self._state_lock:
            log_rows = build_log_rows(self.get_state(), rows)
            with self._label_log.begin_writing() as transaction:
                state = ReviewState(self.get_index(), transaction.read_history())
                step = add_step(transaction, state, log_rows, seen_steps)
            self._write_annotations()
        return step

    def undo(self, step: int | None = None) -> pl.DataFrame:
        """Revert `step`, or else the last one, and return its rows (empty if there is none).

        Raises `ConflictError` if a later step has changed one of its boxes.
        """
        return self._change_step(lambda transaction: undo_step(transaction, step))

    def redo(self, step: int) -> pl.DataFrame:
        """Restore the undone `step`, unless one of its boxes has changed, and return its rows."""
        return self._change_step(lambda transaction: redo_step(transaction, step))

    def verdicts(self) -> pl.DataFrame:
        """Return the effective review labels, oldest first, in the columns that an import reads."""
        return self.get_state().review_labels

    def learn(self, *, force: bool = False) -> Project:
        """Run `dipinto.update`, which retrains the classes that have new review labels.

        `force` accepts a training that loses learnt classes or most of the images.
        """
        from dipinto.workflow.update import update

        return update(self.path, force=force)

    def _resolve_existing_label(self, name: str | None) -> str | None:
        state = self.get_state()
        label = None if name is None else state.index.resolve_label(name)
        if label is not None and label not in state.labels:
            raise InputError(f"{name!r} is not one of this project's names")
        return label

    def _change_step(self, change: Callable[[LogTransaction], pl.DataFrame]) -> pl.DataFrame:
        with self._state_lock:
            with self._label_log.begin_writing() as transaction:
                rows = self.get_index().resolver.resolve_table(change(transaction))
            self._write_annotations()
        return rows.select("image", "label", *CORNERS, "pose", "verdict")

    def _write_annotations(self) -> None:
        table = self.get_state().detections.filter(pl.col("score") >= DEFAULT_SCORE_THRESHOLD)
        try:
            write_annotations(Detections(table), self.path)
            self.annotations_error = ""
        except (OSError, InputError) as error:  # the step is stored, and must not seem to fail
            self.annotations_error = (
                f"annotations.csv is out of date, and the next verdict rewrites it: {error}"
            )
            logging.getLogger(__name__).warning("%s", self.annotations_error)


def review(project: Project | str | Path) -> Review:
    """Open `project` to browse its detections, correct them and retrain."""
    return Review(project.path if isinstance(project, Project) else Path(project))
