"""Inference: all of a project's detectors on a sequence of images."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

import polars as pl

from dipinto.core.config import EXEMPLAR_METHOD, ProjectConfig
from dipinto.core.detections import Detections
from dipinto.core.images import LazyImage
from dipinto.core.provenance import Fusion
from dipinto.store.cache import Cache, MemoryCache
from dipinto.utils.errors import UnreadableImageError
from dipinto.utils.parallel import map_distributed
from dipinto.workflow.calibrated_detector import DEFAULT_SCORE_THRESHOLD as DEFAULT_SCORE_THRESHOLD
from dipinto.workflow.calibrated_detector import UNLEARNED_SCORE_SCALE as UNLEARNED_SCORE_SCALE
from dipinto.workflow.calibrated_detector import CalibratedBoxes, CalibratedDetector
from dipinto.workflow.fusion import fuse_detections
from dipinto.workflow.pose_assignment import PatchGrid, assign_poses, score_poses

T = TypeVar("T")

LOW_SCORE_THRESHOLD = 0.1  # a box below it is only of use in the full ranked list
MAX_LOW_SCORE_BOXES = 1_000_000  # per project, divided evenly among its classes
IMAGES_PER_BATCH = 512


@dataclass(frozen=True)
class _ImageResult:
    name: str
    boxes: list[CalibratedBoxes]  # by detector
    pose_grids: dict[str, PatchGrid]  # by label


class Annotator:
    """Runs a project's detectors, and fuses the boxes of each class that has an exemplar detector.

    Args:
        detectors: One for each run.
        cache: Where the detectors store image features.
        config: Names the backbone of the pose models.
        fusions: Without any, the detectors' boxes are only concatenated.
    """

    def __init__(
        self,
        detectors: Sequence[CalibratedDetector],
        cache: Cache,
        config: ProjectConfig,
        fusions: Sequence[Fusion] = (),
    ) -> None:
        self.detectors, self._cache, self._fusions = detectors, cache, fusions
        self._config = config
        self._pose_models = {f.label: f.pose_model for f in fusions if f.pose_model}

    def annotate(
        self, items: Sequence[T], load_image: Callable[[T], LazyImage], min_score: float
    ) -> Detections:
        """Detect objects in the image `load_image(item)` of each item, without using captions."""
        return concatenate_detections(self.stream_detections(items, load_image, min_score))

    def stream_detections(
        self, items: Sequence[T], load_image: Callable[[T], LazyImage], min_score: float
    ) -> Iterator[Detections]:
        """Yield the result of `annotate` in batches of `IMAGES_PER_BATCH` images."""

        def annotate_item(item: T) -> _ImageResult | UnreadableImageError:
            try:
                return self._process_image(load_image(item))
            except UnreadableImageError as error:
                return error

        results = map_distributed(annotate_item, items, "Annotating")
        while batch := list(islice(results, IMAGES_PER_BATCH)):
            table = self._build_table([item for item in batch if isinstance(item, _ImageResult)])
            table = table.filter(pl.col("score") >= min_score)
            skipped = [(e.image, e.reason) for e in batch if isinstance(e, UnreadableImageError)]
            yield Detections(table, tuple(skipped))

    def annotate_collection(self, images: Sequence[LazyImage]) -> Detections:
        """Annotate with no score threshold, pruning each class's lowest scores to bound memory."""
        labels = {label for detector in self.detectors for label in detector.run.labels}
        max_rank = MAX_LOW_SCORE_BOXES // max(len(labels), 1)
        is_low = pl.col("score") < LOW_SCORE_THRESHOLD
        rank = pl.when(is_low).then(pl.col("score")).rank("ordinal", descending=True).over("label")
        detections, unpruned_count = Detections.create_empty(), 0
        for batch in self.stream_detections(images, lambda image: image, 0.0):
            detections = concatenate_detections([detections, batch])
            unpruned_count += len(batch)
            if unpruned_count > MAX_LOW_SCORE_BOXES:
                pruned_table = detections.table.filter(~is_low | (rank <= max_rank))
                detections, unpruned_count = replace(detections, table=pruned_table), 0
        return detections

    def _process_image(self, image: LazyImage) -> _ImageResult:
        cache = MemoryCache(self._cache.directory)
        return _ImageResult(
            image.name,
            [detector.detect_objects(image, cache) for detector in self.detectors],
            {k: score_poses(image, m, cache, self._config) for k, m in self._pose_models.items()},
        )

    def _build_table(self, results: Sequence[_ImageResult]) -> pl.DataFrame:
        """Fuse the boxes, assign the poses and return a table with the detections' schema."""
        caption_tables, exemplar_tables = ([Detections.create_empty().table] for _ in range(2))
        for index, detector in enumerate(self.detectors):
            is_fused = self._fusions and detector.run.method == EXEMPLAR_METHOD
            table = detector.build_table([(result.name, result.boxes[index]) for result in results])
            (exemplar_tables if is_fused else caption_tables).append(table)
        table = fuse_detections(
            pl.concat(caption_tables), pl.concat(exemplar_tables), self._fusions
        )
        for label, model in self._pose_models.items():
            grids = {result.name: result.pose_grids[label] for result in results}
            table = assign_poses(table, select_confident_boxes(label), model, grids)
        return sort_detections(table, [result.name for result in results])


def select_confident_boxes(label: str) -> pl.Expr:
    """Return the condition for a class's boxes at the default threshold, which can have a pose."""
    return (pl.col("label") == label) & (pl.col("score") >= DEFAULT_SCORE_THRESHOLD)


def sort_detections(table: pl.DataFrame, image_names: Sequence[str]) -> pl.DataFrame:
    """Order the rows as in `image_names`, then by descending `picture_score`."""
    images = pl.DataFrame({"image": image_names}, {"image": pl.String}).unique(maintain_order=True)
    ranked = table.sort("picture_score", "label", descending=[True, False], maintain_order=True)
    return images.join(ranked, "image", maintain_order="left_right")


def concatenate_detections(batches: Iterable[Detections]) -> Detections:
    """Join the boxes and the skipped images of zero or more batches, in order."""
    batches = [Detections.create_empty(), *batches]
    skipped = tuple(image for batch in batches for image in batch.skipped)
    return Detections(pl.concat([batch.table for batch in batches], rechunk=False), skipped)
