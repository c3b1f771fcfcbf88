"""The decision of which classes an update retrains."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from dipinto.core.categories import Category
from dipinto.store.review_labels import ACCEPTED
from dipinto.store.update_state import UpdateState
from dipinto.workflow.labels import LabelResolver
from dipinto.workflow.project import Project
from dipinto.workflow.training import change_detection
from dipinto.workflow.training.inputs import TrainingInputs
from dipinto.workflow.training.state import TrainingState


@dataclass(frozen=True)
class UpdatePlan:
    """The differences from the current training, and the work that they need."""

    image_changes: list[str]  # in words
    edited_labels: set[str]  # the categories that are new, or have other aliases
    caption_labels: list[str]  # get a new caption-trained run
    new_review_labels: pl.DataFrame
    removed_review_labels: pl.DataFrame  # undone, or replaced by a later one

    @property
    def reviewed_labels(self) -> set[str]:
        """The classes whose review labels changed."""
        return {*self.new_review_labels["label"], *self.removed_review_labels["label"]}

    @property
    def retracted_labels(self) -> set[str]:
        """The classes whose exemplar detector was trained on a box that is not accepted anymore."""
        return set(self.removed_review_labels.filter(verdict=ACCEPTED)["label"])

    @property
    def is_empty(self) -> bool:
        """Whether the current training is up to date."""
        labels = self.edited_labels or self.caption_labels or self.reviewed_labels
        return not (labels or self.image_changes)


def plan_update(
    previous: Project,
    stored: UpdateState,
    state: TrainingState,
    inputs: TrainingInputs,
    listed: Sequence[Category],
) -> UpdatePlan:
    """Compare `inputs` with the training of `previous`. `listed` are those of the names file."""
    added, removed = change_detection.compare_review_labels(stored.review_labels, inputs)
    resolver = LabelResolver(inputs.categories)
    listed_labels = {resolver.resolve_label(category.label) for category in listed}
    untrained_labels = {k for k in inputs.labels if not state.get_results(k, is_exemplar=False)}
    labels = change_detection.find_changed_mentions(stored.mentions, inputs)
    # A class made from boxes must be ready in seconds, so it uses captions only once it is listed.
    labels -= untrained_labels & inputs.accepted_labels
    labels |= untrained_labels & listed_labels & set(inputs.mentions["label"])
    if not inputs.uses_exemplars:
        labels |= {*added["label"], *removed["label"]}
    return UpdatePlan(
        change_detection.describe_image_changes(previous, inputs.scan),
        {c.label for c in set(inputs.categories) - set(previous.summary.categories)},
        [label for label in inputs.labels if label in labels and inputs.uses_captions],
        added,
        removed,
    )
