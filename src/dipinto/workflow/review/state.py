"""A snapshot of a project's detections: one training, and the review labels so far."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from dipinto.store.review_labels import ACCEPTED, MOVED
from dipinto.text.language import fold_text
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD
from dipinto.workflow.review.collection_index import CollectionIndex
from dipinto.workflow.review_labels import PERSON_ORIGIN, apply_review_labels, resolve_review_labels


@dataclass(frozen=True)
class DetectionCounts:
    """Counts of one class's detections at `DEFAULT_SCORE_THRESHOLD`."""

    box_count: int = 0
    image_count: int = 0
    accepted_count: int = 0


@dataclass(frozen=True, eq=False)
class ReviewState:
    """Immutable, so any number of threads can read it."""

    index: CollectionIndex
    history: pl.DataFrame  # from `ReviewLabelLog.read_history`

    @cached_property
    def review_labels(self) -> pl.DataFrame:
        """The review labels that no later one has replaced."""
        return resolve_review_labels(self.history, self.index.image_table, self.index.categories)

    @cached_property
    def detections(self) -> pl.DataFrame:
        """All detections with the review labels applied, grouped by image."""
        return apply_review_labels(self.index.stored_detections, self.review_labels)

    @cached_property
    def labels(self) -> list[str]:
        """The labels of the project's categories, then those that only accepted boxes have.

        A class that no caption mentions is omitted once all of its verdicts are withdrawn.
        """
        accepted_labels = self.review_labels.filter(verdict=ACCEPTED)["label"]
        active_labels = set(self.review_labels.filter(pl.col("verdict") != MOVED)["label"])
        active_labels |= {r.name for r in self.index.project.outcomes if r.image_count or r.learnt}
        removed_labels = set(self.review_labels["label"]) - active_labels
        categories = self.index.extend_categories(accepted_labels)
        return [category.label for category in categories if category.label not in removed_labels]

    @cached_property
    def poses_by_label(self) -> dict[str, list[str]]:
        """The sorted poses that are learnt, or that a box has."""
        pairs = set(self.detections.select("label", "pose").unique().rows())
        pairs |= {(r.name, r.pose) for r in self.index.project.outcomes if r.learnt}
        poses: dict[str, list[str]] = {}
        for label, pose in sorted(pair for pair in pairs if pair[1]):
            poses.setdefault(label, []).append(pose)
        return poses

    def get_version(self, image_name: str) -> list[int]:
        """Return the steps that affect an image, which identify the state of its boxes."""
        key = self.index.get_entry(image_name).content_key
        return sorted(set(self.history.filter(key=key)["step"]))

    def filter_detections(
        self, label: str | None, pose: str | None, min_score: float, where: Mapping[str, str]
    ) -> pl.DataFrame:
        """Return the detections that pass every filter, by descending score."""
        table = self._detections_by_score.filter(pl.col("score") >= min_score)
        if label is not None:
            table = table.filter(label=label)
        if pose is not None:
            table = table.filter(pose=pose)
        for column_name, text in where.items():
            column, value = self.index.get_column(column_name), fold_text(text.strip())
            column = column.replace({cell: fold_text(cell) for cell in column.unique()})
            # Exact matches take precedence over substrings, so "Attic" excludes "Proto-Attic".
            is_equal = column == value
            mask = is_equal if is_equal.any() else column.str.contains(value, literal=True)
            images = self.index.image_table.filter(mask)
            table = table.join(images, "image", "semi", maintain_order="left")
        return table

    def count_detections(self) -> dict[str, DetectionCounts]:
        """Return the counts of each label that has a box at `DEFAULT_SCORE_THRESHOLD`."""
        counts = (
            self.detections.filter(pl.col("score") >= DEFAULT_SCORE_THRESHOLD)
            .group_by("label")
            .agg(
                box_count=pl.len(),
                image_count=pl.col("image").n_unique(),
                accepted_count=(pl.col("origin") == PERSON_ORIGIN).sum(),
            )
        )
        return {row.pop("label"): DetectionCounts(**row) for row in counts.to_dicts()}

    def count_by_column(self, label: str, column_name: str) -> pl.DataFrame:
        """Count a class's confident detections for each value of a catalogue column.

        Returns:
            `value`, `records`, `records_with_name` and `boxes`, in order of value.
        """
        boxes = self.filter_detections(label, None, DEFAULT_SCORE_THRESHOLD, {})
        record = pl.col("record_index")
        return (
            self.index.image_table.with_columns(value=self.index.get_column(column_name))
            .join(boxes.group_by("image").len(), "image", "left")
            .group_by("value")
            .agg(
                records=record.n_unique(),
                records_with_name=record.filter(pl.col("len") > 0).n_unique(),
                boxes=pl.sum("len"),
            )
            .sort(pl.col("value").cast(pl.Float64, strict=False), "value", nulls_last=True)
        )

    @cached_property
    def _detections_by_score(self) -> pl.DataFrame:
        return self.detections.sort("score", descending=True, maintain_order=True)
