"""The input of a training: images, categories, image-level labels and review labels."""

from collections.abc import Collection as Labels
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from dipinto.core.arrays import Floats
from dipinto.core.categories import Category
from dipinto.core.collection import Collection
from dipinto.core.config import EXEMPLAR_METHOD, ProjectConfig
from dipinto.evaluation.splits import assign_folds
from dipinto.learners.protocol import TrainingSet
from dipinto.models.weights import METHODS_WITHOUT_MODELS
from dipinto.store.project import ProjectStore
from dipinto.store.review_labels import ACCEPTED, ReviewLabelLog
from dipinto.text.language import load_language
from dipinto.text.mentions import compute_image_labels
from dipinto.workflow.image_scan import ImageScan
from dipinto.workflow.review_labels import (
    build_image_table,
    load_reviewed_boxes,
    resolve_review_labels,
)
from dipinto.workflow.targets import build_targets


@dataclass(frozen=True)
class TrainingInputs:
    """Everything that the steps of one training read."""

    scan: ImageScan
    categories: list[Category]
    training_set: TrainingSet  # its first targets are the `categories`
    review_labels: pl.DataFrame  # the result of `resolve_review_labels`, with the column `key`

    @classmethod
    def build(
        cls, scan: ImageScan, categories: list[Category], config: ProjectConfig, store: ProjectStore
    ) -> Self:
        """Match the captions and the review labels to `categories`."""
        # Read before the reviewed boxes, so that the next update sees a label added in between.
        log, image_table = (
            ReviewLabelLog(store.path).read_rows(),
            build_image_table(scan.collection),
        )
        review_labels = resolve_review_labels(log, image_table, categories).join(
            image_table.select("image", "key"), "image", maintain_order="left"
        )
        is_category = pl.col("label").is_in([category.label for category in categories])
        training_set = build_training_set(scan, categories, config, store)
        return cls(scan, categories, training_set, review_labels.filter(is_category))

    @property
    def labels(self) -> list[str]:
        """The label of each category."""
        return [category.label for category in self.categories]

    @property
    def uses_captions(self) -> bool:
        """Whether the method has a caption-trained detector."""
        return self.training_set.config.method != EXEMPLAR_METHOD

    @property
    def uses_exemplars(self) -> bool:
        """Whether accepted boxes train exemplar detectors, which need the backbone."""
        return self.training_set.config.method not in METHODS_WITHOUT_MODELS

    @cached_property
    def accepted_labels(self) -> set[str]:
        """The labels that have an accepted box."""
        return set(self.review_labels.filter(verdict=ACCEPTED)["label"])

    @cached_property
    def mentions(self) -> pl.DataFrame:
        """The result of `find_mentions` for this input."""
        image_labels = self.training_set.image_labels[:, : len(self.categories)]
        return _build_mention_table(self.scan.collection, self.categories, image_labels)


def find_mentions(
    collection: Collection, categories: Sequence[Category], language: str
) -> pl.DataFrame:
    """Return a row of `key` and `label` for each image and each category that it mentions."""
    image_labels = compute_image_labels(collection, categories, load_language(language))
    return _build_mention_table(collection, categories, image_labels)


def build_training_set(
    scan: ImageScan, categories: list[Category], config: ProjectConfig, store: ProjectStore
) -> TrainingSet:
    """Assemble a learner's input: targets, image-level labels, folds and reviewed boxes."""
    targets, image_labels = build_targets(scan.collection, categories, config)
    return TrainingSet(
        images=scan.images,
        targets=targets,
        image_labels=image_labels,
        record_indices=np.array(scan.collection.get_record_indices()),
        fold_indices=assign_folds(scan.group_indices, image_labels, config.seed),
        config=config,
        cache=store.cache,
        reviewed_boxes=load_reviewed_boxes(store, scan.images, targets, image_labels, categories),
    )


def find_target_indices(training_set: TrainingSet, labels: Labels[str]) -> list[int]:
    """Return the indices of the targets of `labels`, with their poses and styles."""
    return [index for index, target in enumerate(training_set.targets) if target.name in labels]


def select_targets(training_set: TrainingSet, target_indices: Sequence[int]) -> TrainingSet:
    """Return the training set of these targets alone, renumbered from 0."""
    new_indices = {old_index: index for index, old_index in enumerate(target_indices)}
    return replace(
        training_set,
        targets=[training_set.targets[index] for index in target_indices],
        image_labels=np.ascontiguousarray(training_set.image_labels[:, target_indices]),
        reviewed_boxes=[
            replace(box, target_index=new_indices[box.target_index])
            for box in training_set.reviewed_boxes
            if box.target_index in new_indices
        ],
    )


def _build_mention_table(
    collection: Collection, categories: Sequence[Category], image_labels: Floats
) -> pl.DataFrame:
    image_indices, class_indices = np.nonzero(image_labels > 0)
    keys = pl.Series([entry.content_key for entry in collection.entries], dtype=pl.String)
    labels = pl.Series([category.label for category in categories], dtype=pl.String)
    return pl.DataFrame({"key": keys.gather(image_indices), "label": labels.gather(class_indices)})
