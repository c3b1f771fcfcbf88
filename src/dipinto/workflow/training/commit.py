"""The last step of a training: rescoring with captions, and storage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from dipinto.core.collection import Entry
from dipinto.core.detections import Detections
from dipinto.exports.csv import write_annotations
from dipinto.learners.protocol import TrainingSet
from dipinto.store.project import ProjectStore, Summary
from dipinto.store.review_labels import ACCEPTED
from dipinto.store.schema.update_state import APPLIED_REVIEW_LABEL_COLUMNS
from dipinto.store.update_state import UpdateState
from dipinto.text.language import load_language
from dipinto.text.relations import extract_relations
from dipinto.workflow.annotate import sort_detections
from dipinto.workflow.caption_rescoring import rescore_with_captions
from dipinto.workflow.project import Project
from dipinto.workflow.training.inputs import TrainingInputs
from dipinto.workflow.training.state import TrainingState

# Of a class's examples. Below it, a caption that omits the class is no evidence against a box.
MIN_MENTIONED_FRACTION = 0.5


def rescore_collection(state: TrainingState, inputs: TrainingInputs) -> pl.DataFrame:
    """Return the fused boxes of all classes, with the captions as evidence."""
    if state.fused_table.is_empty():
        return state.fused_table
    language = load_language(inputs.training_set.config.language)
    relations = extract_relations(inputs.scan.collection, inputs.categories, language)
    training_set = _ignore_incomplete_captions(state, inputs)
    return rescore_with_captions(Detections(state.fused_table), training_set, relations).table


def commit_state(
    store: ProjectStore,
    state: TrainingState,
    inputs: TrainingInputs,
    summary: Summary,
    table: pl.DataFrame,
    mentions: pl.DataFrame,
    unreadable_entries: Sequence[Entry] = (),
) -> Project:
    """Store a new current training with the detections `table`, and write `annotations.csv`."""
    tensors = {
        run.name: detector.to_tensors()
        if (detector := state.detectors.get(run.name))
        else store.load_tensors(run.name, dict)
        for run in state.runs
        if run.has_detector
    }
    update_state = UpdateState(
        mentions,
        inputs.review_labels.select(APPLIED_REVIEW_LABEL_COLUMNS.names()),
        Detections(state.caption_table.filter(pl.col("label").is_in(list(state.fusions)))),
    )
    store.commit_training(
        replace(summary, runs=state.runs, fusions=tuple(state.fusions.values())),
        inputs.scan.collection,
        tensors,
        Detections(sort_detections(table, [image.name for image in inputs.scan.images])),
        unreadable_entries,
        update_state,
    )
    project = Project(store)
    write_annotations(project.annotate(), store.path)
    return project


def _ignore_incomplete_captions(state: TrainingState, inputs: TrainingInputs) -> TrainingSet:
    """Make the negative labels unknown for each class that captions usually omit."""
    image_labels = inputs.training_set.image_labels.copy()
    index_by_image = {image.name: index for index, image in enumerate(inputs.scan.images)}
    for label in state.fusions:
        if not state.is_learned_from_captions(label):
            column = image_labels[:, inputs.labels.index(label)]
            examples = inputs.review_labels.filter(label=label, verdict=ACCEPTED)
            values = column[[index_by_image[name] for name in examples["image"]]]
            if (values > 0).sum() <= MIN_MENTIONED_FRACTION * np.isfinite(values).sum():
                column[column == 0] = np.nan
    return replace(inputs.training_set, image_labels=image_labels)
