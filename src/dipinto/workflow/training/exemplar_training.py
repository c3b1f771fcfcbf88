"""Training, validation and fusion of the exemplar detectors of some classes."""

from collections.abc import Collection as Labels
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import expit

from dipinto.core.class_results import ClassResult
from dipinto.core.config import EXEMPLAR_METHOD
from dipinto.core.detections import CORNERS, Detections
from dipinto.core.images import LazyImage
from dipinto.core.provenance import Run
from dipinto.learners import exemplar
from dipinto.learners.exemplar.detector import ExemplarDetector
from dipinto.learners.protocol import RawDetections
from dipinto.store.review_labels import ACCEPTED
from dipinto.workflow.annotate import UNLEARNED_SCORE_SCALE, Annotator
from dipinto.workflow.calibrated_detector import CalibratedDetector
from dipinto.workflow.fusion import fuse_detections
from dipinto.workflow.training.class_results import create_untrained_result
from dipinto.workflow.training.fusion_selection import (
    MIN_VALIDATION_IMAGES,
    compute_margin,
    compute_review_ap,
    select_fusion,
)
from dipinto.workflow.training.inputs import TrainingInputs, select_targets
from dipinto.workflow.training.pose_training import train_poses
from dipinto.workflow.training.state import TrainingState

MIN_HELD_OUT_AP = 0.1  # on the examples, for a class to be learned from them


def train_on_examples(
    state: TrainingState,
    inputs: TrainingInputs,
    labels: Labels[str],
    new_review_labels: pl.DataFrame,
) -> set[str]:
    """Give each of `labels` that has an accepted box a new exemplar detector and fusion.

    Args:
        new_review_labels: The rows that the exemplar detectors in `state` were not trained on.
            A class keeps its detector if that is clearly better on them than the new one.

    Returns:
        The labels that kept their previous exemplar detector.
    """
    labels = [k for k in inputs.labels if k in labels and k in inputs.accepted_labels]
    if not labels or not inputs.uses_exemplars:
        return set()

    training_set = select_targets(inputs.training_set, [inputs.labels.index(k) for k in labels])
    result = exemplar.learn(training_set)
    class_results, fusions = [], {}
    for index, label in enumerate(labels):
        review_labels = inputs.review_labels.filter(label=label)
        held_out = _build_table(result.held_out_detections[index], training_set.images, label)
        caption_results = state.get_results(label, is_exemplar=False)
        caption_table = state.caption_table.join(review_labels, ["image", "label"], "semi")
        fusion, table = select_fusion(
            label, caption_results, caption_table, held_out, review_labels
        )
        class_result = replace(
            _validate_class(label, table, review_labels),
            method=EXEMPLAR_METHOD * (fusion.caption_weight < 1),  # else it need not run
            choices=result.choices[index],
            box_probability=result.box_probabilities[index],
        )
        class_results.append(class_result)
        if not class_result.learnt and not state.is_learned_from_captions(label):
            fusion = replace(fusion, score_scale=UNLEARNED_SCORE_SCALE)
        previous_table, new_rows = (
            t.filter(label=label) for t in (state.fused_table, new_review_labels)
        )
        is_acceptable = class_result.learnt and not is_regression(previous_table, table, new_rows)
        if is_acceptable or not any(r.learnt for r in state.get_results(label, is_exemplar=True)):
            fusions[label] = fusion

    if fusions and result.detector:
        run = Run(EXEMPLAR_METHOD, EXEMPLAR_METHOD, tuple(class_results), tuple(fusions))
        detectors = [CalibratedDetector(run, result.detector)] if run.has_detector else []
        annotator = Annotator(detectors, training_set.cache, training_set.config)
        exemplar_table = annotator.annotate_collection(training_set.images).table
        state.remove_exemplar_detectors(fusions)
        state.add_run(run, result.detector)
        state.fusions |= fusions
        table = fuse_detections(state.caption_table, exemplar_table, [*fusions.values()])
        state.replace_boxes(fusions, table)
    if isinstance(result.detector, ExemplarDetector):
        for index, label in enumerate(labels):
            train_poses(state, inputs, label, result.detector.models[index].patch_count)
    return set(labels) - fusions.keys()


def _validate_class(label: str, held_out: pl.DataFrame, review_labels: pl.DataFrame) -> ClassResult:
    """Test the fused boxes `held_out`, whose exemplar part never saw the image that it boxes."""
    accepted = review_labels.filter(verdict=ACCEPTED)
    ap, reason = compute_review_ap(held_out, review_labels), ""
    if accepted["key"].n_unique() < MIN_VALIDATION_IMAGES:
        reason = "its examples are all in one image: accept or draw a box in another"
    elif ap < MIN_HELD_OUT_AP:
        reason = "its examples do not find each other: accept or draw more boxes"
    return replace(
        create_untrained_result(label, reason),
        learnt=not reason,
        image_level_ap=ap,
        example_count=len(accepted),
    )


def is_regression(
    previous: pl.DataFrame, held_out: pl.DataFrame, review_labels: pl.DataFrame
) -> bool:
    """Whether one class's `previous` boxes are clearly better than `held_out` on the labels."""
    previous_ap, ap = (compute_review_ap(table, review_labels) for table in (previous, held_out))
    return previous_ap > ap + compute_margin(review_labels)


def _build_table(
    detections: Mapping[int, RawDetections], images: Sequence[LazyImage], label: str
) -> pl.DataFrame:
    """Convert one class's detections, by image index, to a detections table."""
    rows = [
        (images[index].name, label, *values)
        for index, raw in detections.items()
        for values in np.column_stack([expit(raw.score) * raw.box_probability, raw.xyxy]).tolist()
    ]
    table = pl.DataFrame(rows, ["image", "label", "score", *CORNERS], orient="row")
    return Detections.from_dataframe(table).table
