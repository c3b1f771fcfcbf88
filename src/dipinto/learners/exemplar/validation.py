"""Leave-one-image-out validation of one class."""

from dataclasses import dataclass

from scipy.special import expit

from dipinto.core.arrays import Floats
from dipinto.core.boxes import compute_iou
from dipinto.evaluation.metrics import MATCH_IOU_THRESHOLD
from dipinto.learners.exemplar.config import ExemplarConfig
from dipinto.learners.exemplar.detection import detect_boxes
from dipinto.learners.exemplar.model import ResponseMaps
from dipinto.learners.exemplar.training import ClassTrainer
from dipinto.learners.exemplar.windows import compute_box_weights

UNRELATED_EXAMPLES_REASON = (
    "its examples resemble each other no more than the background: check that the boxes show "
    "the same thing, draw more, or give each variant a name of its own"
)


@dataclass(frozen=True)
class Validation:
    """What a class's models detect in the labeled images that they were trained without."""

    detections: dict[str, tuple[Floats, Floats]]  # boxes and logits, by content key
    box_probability: float  # see `ClassResult`
    description: str
    failure_reason: str  # empty unless the examples have nothing in common


def validate_class(trainer: ClassTrainer, config: ExemplarConfig) -> Validation:
    """Hold out each image in turn, except a class's only image with an accepted box."""
    positive_keys = [key for key, example in trainer.examples.items() if len(example.accepted)]
    detections, found_count, correct_count, margin = {}, 0, 0.0, 0.0
    for key, example in trainer.examples.items():
        if positive_keys == [key]:
            continue
        model = trainer.fit_model(key)
        xyxy, logits = detections[key] = detect_boxes(model, example.feature_map, config)
        if key in positive_keys:
            iou = float(compute_iou(xyxy[:1], example.accepted).max())
            found_count += iou >= MATCH_IOU_THRESHOLD
            # A top box away from every example may be an instance that has no label.
            is_elsewhere = iou < config.same_object_iou_threshold
            correct_count += expit(logits[0]) if is_elsewhere else iou >= MATCH_IOU_THRESHOLD
            maps = ResponseMaps(model, example.feature_map)
            responses = (
                compute_box_weights(example.accepted, maps.shape) @ maps.patch_scores.ravel()
            )
            margin += responses.max() - config.min_held_out_contrast * model.background_rms
    if len(positive_keys) == 1:
        return Validation(detections, 0.5, "not validated: its examples are in one image", "")
    return Validation(
        detections,
        float(correct_count + 1) / (len(positive_keys) + 2),  # Laplace's rule of succession
        f"the top box is the example in {found_count} of {len(positive_keys)} held-out images",
        UNRELATED_EXAMPLES_REASON if margin < 0 else "",
    )
