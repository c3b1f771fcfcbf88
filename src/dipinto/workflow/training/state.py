"""The detectors of a training in progress, and their boxes in the collection."""

from collections.abc import Collection as Labels
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Self

import polars as pl

from dipinto.core.class_results import ClassResult
from dipinto.core.collection import Collection
from dipinto.core.config import EXEMPLAR_METHOD
from dipinto.core.detections import SCHEMA, Detections
from dipinto.core.images import LazyImage
from dipinto.core.provenance import Fusion, Run
from dipinto.learners.protocol import Detector
from dipinto.store.project import ProjectStore
from dipinto.workflow.annotate import Annotator, select_confident_boxes
from dipinto.workflow.fusion import fuse_detections
from dipinto.workflow.pose_assignment import assign_poses, score_poses
from dipinto.workflow.review_labels import build_image_table
from dipinto.workflow.stored_detectors import load_detectors


def _create_table() -> pl.DataFrame:
    return Detections.create_empty().table


@dataclass
class TrainingState:
    """Each class has at most one caption-trained run and one exemplar run."""

    runs: list[Run] = field(default_factory=list)
    # By run name, for the runs trained since loading. None if no target could be trained.
    detectors: dict[str, Detector | None] = field(default_factory=dict)
    fusions: dict[str, Fusion] = field(default_factory=dict)  # by label
    caption_table: pl.DataFrame = field(default_factory=_create_table)  # before fusion
    fused_table: pl.DataFrame = field(default_factory=_create_table)  # before caption rescoring

    @classmethod
    def load(cls, store: ProjectStore, caption_detections: Detections) -> Self:
        """Read the current training. `caption_detections` is that of its `UpdateState`."""
        summary = store.load_summary()
        fusions = {fusion.label: fusion for fusion in summary.fusions}
        fused_table = store.load_detections().table.with_columns(score="picture_score")
        caption_table = pl.concat([drop_labels(fused_table, fusions), caption_detections.table])
        return cls(list(summary.list_runs()), {}, fusions, caption_table, fused_table)

    def get_results(self, label: str, *, is_exemplar: bool) -> list[ClassResult]:
        """Return the results of a class and its variants in one of its runs, if it has that run."""
        return [
            result
            for run in self.runs
            if label in run.labels and (run.method == EXEMPLAR_METHOD) == is_exemplar
            for result in run.class_results
            if result.name == label
        ]

    def is_learned_from_captions(self, label: str) -> bool:
        """Whether the class, or one of its variants, passed validation in a caption-trained run."""
        return any(result.learnt for result in self.get_results(label, is_exemplar=False))

    def add_run(self, run: Run, detector: Detector | None) -> None:
        """Add `run` under an unused name. Its classes must have no other run of its kind."""
        used_names = {other.name for other in self.runs}
        names = (f"{run.method}-{number}" if number > 1 else run.method for number in count(1))
        name = next(name for name in names if name not in used_names)
        self.runs.append(replace(run, name=name))
        self.detectors[name] = detector

    def remove_exemplar_detectors(self, labels: Labels[str]) -> None:
        """Leave these classes with their caption-trained boxes."""
        self._detach_labels(labels, is_exemplar=True)
        self.fusions = {k: fusion for k, fusion in self.fusions.items() if k not in labels}
        self.replace_boxes(labels, self.caption_table)

    def remove_detectors(self, labels: Labels[str]) -> None:
        """Leave these classes with no detector and no box."""
        self._detach_labels(labels, is_exemplar=False)
        self.caption_table = drop_labels(self.caption_table, labels)
        self.remove_exemplar_detectors(labels)

    def replace_boxes(self, labels: Labels[str], table: pl.DataFrame) -> None:
        """Replace the rows of `labels` in `fused_table` with those in `table`."""
        new_rows = table.filter(pl.col("label").is_in(list(labels)))
        self.fused_table = pl.concat([drop_labels(self.fused_table, labels), new_rows])

    def map_images(self, previous: Collection, current: Collection) -> None:
        """Move the boxes to the images of `current` that have the same content."""
        previous_images = build_image_table(previous).unique("key", keep="first")
        names = previous_images.select("key", "image").join(
            build_image_table(current).select("key", new_image="image"), "key"
        )
        self.caption_table, self.fused_table = (
            table.join(names, "image", maintain_order="left")
            .with_columns(image="new_image")
            .select(SCHEMA.names())
            for table in (self.caption_table, self.fused_table)
        )

    def add_images(self, images: Sequence[LazyImage], store: ProjectStore) -> None:
        """Add the boxes that the detectors in `store` find in new `images`."""
        detectors, config = load_detectors(store, self.runs), store.load_summary().config
        caption_table, exemplar_table = (
            Annotator(selected, store.cache, config).annotate_collection(images).table
            for selected in (
                [d for d in detectors if d.run.method != EXEMPLAR_METHOD],
                [d for d in detectors if d.run.method == EXEMPLAR_METHOD],
            )
        )
        table = fuse_detections(caption_table, exemplar_table, [*self.fusions.values()])
        for label, fusion in self.fusions.items():
            if model := fusion.pose_model:
                grids = {i.name: score_poses(i, model, store.cache, config) for i in images}
                table = assign_poses(table, select_confident_boxes(label), model, grids)
        self.caption_table = pl.concat([self.caption_table, caption_table])
        self.fused_table = pl.concat([self.fused_table, table])

    def _detach_labels(self, labels: Labels[str], *, is_exemplar: bool) -> None:
        runs = [
            replace(run, labels=tuple(label for label in run.labels if label not in labels))
            if (run.method == EXEMPLAR_METHOD) == is_exemplar
            else run
            for run in self.runs
        ]
        self.runs = [run for run in runs if run.labels]


def drop_labels(table: pl.DataFrame, labels: Labels[str]) -> pl.DataFrame:
    """Return the rows whose `label` is not in `labels`."""
    return table.filter(~pl.col("label").is_in(list(labels)))
