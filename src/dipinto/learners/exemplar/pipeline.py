"""From a training set to one validated model per target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dipinto.learners.exemplar.config import ExemplarConfig
from dipinto.learners.exemplar.detector import ExemplarDetector
from dipinto.learners.exemplar.feature_source import FeatureSource
from dipinto.learners.exemplar.training import ClassTrainer, LabeledBox
from dipinto.learners.exemplar.validation import validate_class
from dipinto.learners.protocol import BoxAnnotation, RawDetections, TrainingResult, TrainingSet

NO_EXAMPLE_REASON = "it has no example box: draw or accept one"


@dataclass(frozen=True)
class ExemplarResult(TrainingResult):
    """A `TrainingResult` whose scores need no calibration: slope 1 and offset 0.

    Every target with an accepted box has a model, even if it is in `failures`. Only the images
    with a reviewed box of a target have `out_of_fold_scores`.
    """

    # By target index, then by the index of an image with a reviewed box of that target: what a
    # model trained without that image detects there. A target's only example image is absent.
    held_out_detections: Mapping[int, Mapping[int, RawDetections]] = field(default_factory=dict)


def train_targets(training_set: TrainingSet, config: ExemplarConfig) -> ExemplarResult:
    """Train each target on its own, so that its model does not depend on the other targets."""
    images, project_config = training_set.images, training_set.config
    keys = [image.content_key for image in images]
    by_key = dict(zip(keys, images, strict=True))
    source = FeatureSource(by_key.keys(), by_key.__getitem__, training_set.cache, project_config)
    scores = np.full(training_set.image_labels.shape, np.nan, np.float32)
    models, choices, failures, box_probabilities, held_out = {}, {}, {}, {}, {}

    def select_boxes(annotations: Sequence[BoxAnnotation], target_index: int) -> list[LabeledBox]:
        return [
            LabeledBox(images[box.image_index], np.array(box.xyxy), box.is_positive)
            for box in annotations
            if box.target_index == target_index
        ]

    for target_index, labels in enumerate(training_set.image_labels.T):
        boxes = select_boxes(training_set.reviewed_boxes, target_index)
        if not any(box.is_positive for box in boxes):
            failures[target_index] = NO_EXAMPLE_REASON
            continue
        image_labels = dict(zip(keys, labels.tolist(), strict=True))
        pseudo_labels = select_boxes(training_set.pseudo_labels, target_index)
        trainer = ClassTrainer(source, boxes, image_labels, config, pseudo_labels)
        models[target_index], validation = trainer.fit_model(), validate_class(trainer, config)
        choices[target_index] = f"{trainer.patch_count} patches a picture, {validation.description}"
        box_probabilities[target_index] = validation.box_probability
        if validation.failure_reason:
            failures[target_index] = validation.failure_reason
        detections = {}
        for index in {
            b.image_index for b in training_set.reviewed_boxes if b.target_index == target_index
        }:
            if keys[index] in validation.detections:
                xyxy, logits = validation.detections[keys[index]]
                targets = np.full(len(logits), target_index)
                detections[index] = RawDetections(xyxy * images[index].box_scale, logits, targets)
                scores[index, target_index] = logits[0]
        held_out[target_index] = detections
    return ExemplarResult(
        ExemplarDetector(models, project_config, config) if models else None,
        scores,
        choices,
        failures,
        box_probabilities=box_probabilities,
        held_out_detections=held_out,
    )
