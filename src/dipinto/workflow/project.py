"""The public handle of a trained project: its results, inference and export."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from dipinto.core.class_results import ClassResult
from dipinto.core.collection import Collection
from dipinto.core.detections import Detections
from dipinto.store.cache import Cache
from dipinto.store.project import ProjectStore
from dipinto.visualization.notebook import add_preview
from dipinto.workflow.annotate import Annotator
from dipinto.workflow.model_overrides import open_store
from dipinto.workflow.new_images import (
    Images,
    annotate_images,
    list_named_images,
    resolve_min_score,
)
from dipinto.workflow.review_labels import load_reviewed_detections
from dipinto.workflow.stored_detectors import load_detectors

if TYPE_CHECKING:
    # Imported on use, so that annotating new images loads no source reader or export format.
    from dipinto.workflow.export import ExportResult
    from dipinto.workflow.export_filters import Conditions
    from dipinto.workflow.incremental import IncrementalResult


class Project:
    """A project directory with a completed training. Get one from `learn` or `open`."""

    def __init__(self, store: ProjectStore) -> None:
        self.store = store
        self.summary = store.load_summary()
        self.changes: list[str] = []  # what `update` changed, if it returned this object

    @property
    def path(self) -> Path:
        """The project directory."""
        return self.store.path

    @property
    def outcomes(self) -> Sequence[ClassResult]:
        """The validation result of each class, pose and style."""
        return self.summary.class_results

    @cached_property
    def collection(self) -> Collection:
        """The training collection."""
        return self.store.load_collection()

    def annotate(
        self,
        images: Images | None = None,
        *,
        min_score: float | None = None,
        cluster: str | None = None,
    ) -> Detections:
        """Detect the learned classes in images.

        Args:
            images: Paths of images or directories, PIL images, or RGB arrays (height, width, 3).
                None returns the training collection's detections, with review labels applied.
            min_score: The score threshold, 0.5 by default. 0 gives the full ranked list,
                including the classes that failed validation.
            cluster: The address of a Ray cluster.
        """
        min_score = resolve_min_score(min_score)
        if images is None:
            from dipinto.workflow.export import make_image_loader

            detections = load_reviewed_detections(self.store)
            table = detections.table.filter(pl.col("score") >= min_score)
            return add_preview(replace(detections, table=table), make_image_loader(self))
        return annotate_images(self._annotator, list_named_images(images), min_score, cluster)

    def update(
        self,
        *,
        names: str | Path | Sequence[str] | None = None,
        examples: str | Path | None = None,
        force: bool = False,
        report: bool = False,
    ) -> "Project":
        """Run `dipinto.update`, and return the updated project. This object stays as it is."""
        from dipinto.workflow.update import update

        return update(self, names=names, examples=examples, force=force, report=report)

    def annotate_incrementally(
        self,
        images: Images,
        output: str | Path,
        *,
        min_score: float | None = None,
        cluster: str | None = None,
    ) -> "IncrementalResult":
        """Annotate the files that are new or changed since the last call with this `output` CSV.

        `output` also keeps the rows of earlier calls. The other arguments are as for `annotate`.
        """
        from dipinto.workflow.incremental import annotate_incrementally

        min_score = resolve_min_score(min_score)
        return annotate_incrementally(self, images, Path(output), min_score, cluster)

    def join_catalogue(self, detections: Detections | None = None) -> pl.DataFrame:
        """Return each box with its image's caption, record and catalogue columns, as text.

        Args:
            detections: Boxes in the training collection, `annotate()` by default.
        """
        from dipinto.workflow.catalog_join import join_catalog

        return join_catalog(self.annotate() if detections is None else detections, self.collection)

    def export(
        self,
        format: str,  # noqa: A002
        path: str | Path,
        min_score: float | None = None,
        *,
        images: Images | None = None,
        incremental: bool = False,
        names: str | Sequence[str] | None = None,
        where: "Conditions | None" = None,
        columns: str | Sequence[str] | None = None,
        base_url: str | None = None,
        flip: bool = False,
        size: int | str | None = None,
        masks: bool = False,
        split: bool = False,
    ) -> "ExportResult":
        """Write detections in another tool's format, as docs/exports.md describes.

        Args:
            format: coco, yolo, voc, iiif, label-studio, crops, drawn, xmp or site.
            path: A file for coco and label-studio, and for iiif if it ends in .json. Otherwise
                a directory.
            min_score: The score threshold, 0.5 by default.
            images: New images to annotate and export, instead of the training collection.
            incremental: Whether to reuse the results of the last such export to `path`.
            names: The labels or aliases of the classes to export, all by default.
            where: The required values of catalogue columns: {column: value or values}, or
                "COLUMN=VALUE" strings.
            columns: Catalogue columns to add to caption, record, rights and credit: a list of
                names, "A,B" or "all".
            base_url: The URL at which a IIIF export will be served.
            flip: Whether to mirror crops to face one direction.
            size: The maximum of a crop's longer side in pixels, or "original".
            masks: Whether to add each object's mask to a COCO export.
            split: Whether to write COCO as a directory with a training and a validation split.
        """
        from dipinto.workflow.export import export_detections

        return export_detections(
            self,
            format,
            path,
            min_score,
            images=images,
            incremental=incremental,
            names=names,
            where=where,
            columns=columns,
            base_url=base_url,
            flip=flip,
            size=size,
            masks=masks,
            split=split,
        )

    @cached_property
    def _annotator(self) -> Annotator:
        detectors = load_detectors(self.store, self.summary.list_runs())
        return Annotator(detectors, Cache(), self.summary.config, self.summary.fusions)


def open(  # noqa: A001
    project: str | Path,
    *,
    device: str | None = None,
    backbone: str | Path | None = None,
    segmenter: str | Path | None = None,
) -> Project:
    """Open a project directory that `learn` wrote.

    Args:
        device: Where the models run: auto, cpu, cuda or mps.
        backbone: A directory with the files of the project's backbone, to use it offline. The
            files must have the digest that the project stores.
        segmenter: The same for the project's segmenter.
    """
    return Project(open_store(Path(project), device, backbone=backbone, segmenter=segmenter))
