"""Regression checks: what a new training would lose, compared with the current one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dipinto.core.categories import Category
from dipinto.core.class_results import ClassResult
from dipinto.core.collection import Entry
from dipinto.learners.protocol import TrainingSet
from dipinto.store.project import ProjectStore
from dipinto.store.training import DamagedFileError
from dipinto.utils.errors import InputError
from dipinto.workflow.labels import LabelResolver

MIN_RETAINED_FRACTION = 0.5  # of the current training's images


class TrainingLossError(InputError):
    """A training would lose learned classes or most of the images, and `force` is false."""

    def __init__(self, losses: Sequence[str]) -> None:
        super().__init__(losses)
        self.losses = losses

    def __str__(self) -> str:
        return (
            "this training would lose\n"
            + "".join(f"  {loss}\n" for loss in self.losses)
            + "The project is unchanged. To accept the loss, pass --force (Python: force=True);"
            " `dipinto rollback` reverts it."
        )


@dataclass(frozen=True)
class Baseline:
    """The current training's classes and images. The default instance passes every check."""

    categories: Sequence[Category] = ()
    learned_labels: Sequence[str] = ()
    entries: Sequence[Entry] = ()

    @classmethod
    def load(cls, store: ProjectStore) -> Self:
        """Read the current training. An absent or damaged one gives the default instance."""
        if not store.has_intact_training():
            return cls()
        try:
            summary = store.load_summary()
            learned_labels = _list_learned_labels(summary.class_results)
            return cls(summary.categories, learned_labels, store.load_collection().entries)
        except DamagedFileError:
            return cls()

    def check_inputs(self, categories: Sequence[Category], training_set: TrainingSet) -> None:
        """Raise `TrainingLossError` for the regressions that are certain before training."""
        losses = self._list_image_losses(training_set)
        resolver = LabelResolver(categories)
        target_indices = np.flatnonzero((training_set.image_labels > 0).any(0)).tolist()
        target_indices += [b.target_index for b in training_set.reviewed_boxes if b.is_positive]
        trainable_labels = {training_set.targets[index].name for index in target_indices}
        for label in self.learned_labels:
            if (new_label := resolver.find_label(label)) is None:
                losses.append(f"the learnt name {label!r}: not among the names")
            elif new_label not in trainable_labels:
                losses.append(f"the learnt name {label!r}: no readable image's caption mentions it")
        _raise_losses(losses)

    def check_class_results(
        self, categories: Sequence[Category], class_results: Sequence[ClassResult]
    ) -> None:
        """Raise `TrainingLossError` if a learned class is not learned in `class_results`."""
        resolver, relearned_labels = LabelResolver(categories), _list_learned_labels(class_results)
        reasons = {r.name: r.reason for r in class_results if not r.pose and not r.style}
        new_labels = {label: resolver.resolve_label(label) for label in self.learned_labels}
        _raise_losses(
            [
                f"the learnt name {label!r}: {reasons.get(new_label, 'not among the names')}"
                for label, new_label in new_labels.items()
                if new_label not in relearned_labels
            ]
        )

    def check_images(self, training_set: TrainingSet) -> None:
        """Raise `TrainingLossError` if most of the images are gone."""
        _raise_losses(self._list_image_losses(training_set))

    def _list_image_losses(self, training_set: TrainingSet) -> list[str]:
        # A moved image keeps its content key, and an edited one keeps its path.
        content_keys = {image.content_key for image in training_set.images}
        paths = {image.name for image in training_set.images}
        retained_count = sum(
            entry.content_key in content_keys or entry.image in paths for entry in self.entries
        )
        if retained_count >= MIN_RETAINED_FRACTION * len(self.entries):
            return []
        lost_count = len(self.entries) - retained_count
        return [f"{lost_count} of the {len(self.entries)} images: unreadable or unlisted"]


def _list_learned_labels(class_results: Iterable[ClassResult]) -> list[str]:
    return list(dict.fromkeys(result.name for result in class_results if result.learnt))


def _raise_losses(losses: Sequence[str]) -> None:
    if losses:
        raise TrainingLossError(losses)
