"""One run of the caption learner, for some or all of the classes."""

from collections.abc import Collection as Labels
from collections.abc import Sequence

import polars as pl

from dipinto.core.detections import Detections
from dipinto.core.provenance import Run
from dipinto.learners.protocol import Figure
from dipinto.learners.registry import get_learner
from dipinto.workflow.annotate import Annotator
from dipinto.workflow.calibrated_detector import CalibratedDetector
from dipinto.workflow.duplicate_classes import reject_duplicate_classes
from dipinto.workflow.training.inputs import TrainingInputs, find_target_indices, select_targets
from dipinto.workflow.training.state import TrainingState, drop_labels
from dipinto.workflow.validation import validate_classes


def train_on_captions(
    state: TrainingState, inputs: TrainingInputs, labels: Labels[str], *, force: bool = False
) -> tuple[set[str], Sequence[Figure]]:
    """Train, validate and apply a detector for `labels`, in place of their detectors in `state`.

    Returns:
        The labels that kept their previous detector, because it passed validation, the new one
        failed and `force` is false. Then the learner's figures, by the new run's target index.
    """
    protected_labels = {k for k in labels if state.is_learned_from_captions(k) and not force}
    target_indices = find_target_indices(inputs.training_set, labels)
    training_set = select_targets(inputs.training_set, target_indices)
    has_boxes = not inputs.uses_exemplars and not inputs.accepted_labels.isdisjoint(labels)
    if not inputs.uses_captions or not (has_boxes or (training_set.image_labels > 0).any()):
        state.remove_detectors(set(labels) - protected_labels)
        return protected_labels, ()
    method = training_set.config.method
    result = get_learner(method).learn(training_set)
    class_results = validate_classes(training_set, inputs.scan.group_indices, method, result)
    run = Run(method, method, tuple(class_results), tuple(labels))
    detectors = [CalibratedDetector(run, result.detector)] if result.detector else []
    annotator = Annotator(detectors, training_set.cache, training_set.config)
    detections = annotator.annotate_collection(training_set.images)

    # A new class can duplicate one of an earlier run, whose own result stays as it is.
    earlier_results = {
        index: results[0]
        for index, label in enumerate(inputs.labels)
        if label not in labels and (results := state.get_results(label, is_exemplar=False))
    }
    class_results, detections = reject_duplicate_classes(
        select_targets(inputs.training_set, [*target_indices, *earlier_results]),
        inputs.categories,
        [*class_results, *earlier_results.values()],
        Detections(pl.concat([detections.table, drop_labels(state.caption_table, labels)])),
    )
    class_results = class_results[: len(target_indices)]
    kept_labels = protected_labels - {r.name for r in class_results if r.learnt}
    if new_labels := tuple(label for label in labels if label not in kept_labels):
        table = detections.table.filter(pl.col("label").is_in(new_labels))
        state.remove_detectors(new_labels)
        state.add_run(Run(method, method, tuple(class_results), new_labels), result.detector)
        state.caption_table = pl.concat([state.caption_table, table])
        state.replace_boxes(new_labels, table)
    return kept_labels, result.figures
