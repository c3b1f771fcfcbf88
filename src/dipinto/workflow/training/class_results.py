"""The result that a project reports for each class, from those of its two detectors."""

from dataclasses import replace

from dipinto.core.class_results import ClassResult
from dipinto.core.config import EXEMPLAR_METHOD
from dipinto.core.provenance import Fusion
from dipinto.workflow.training.inputs import TrainingInputs
from dipinto.workflow.training.state import TrainingState


def merge_class_results(state: TrainingState, inputs: TrainingInputs) -> list[ClassResult]:
    """Return one result per category, followed by those of the poses and styles."""
    mention_counts = dict(inputs.mentions["label"].value_counts().rows())
    base_results, variant_results = [], []
    for label in inputs.labels:
        is_unmentioned = inputs.uses_captions and label not in mention_counts
        reason = "no caption mentions it" if is_unmentioned else "it has no accepted box"
        caption_results = state.get_results(label, is_exemplar=False)
        result, *variants = caption_results or [create_untrained_result(label, reason)]
        for exemplar_result in state.get_results(label, is_exemplar=True):
            result = _merge_results(result, exemplar_result, state.fusions[label])
        base_results.append(replace(result, image_count=mention_counts.get(label, 0)))
        variant_results += variants
    return base_results + variant_results


def create_untrained_result(label: str, reason: str) -> ClassResult:
    """Return the result of a class that has no detector, with the identity calibration."""
    return ClassResult(
        name=label,
        pose="",
        style="",
        image_count=0,
        learnt=False,
        reason=reason,
        method="",
        choices="",
        image_level_ap=0.0,
        positive_rate=0.0,
        corr=0.0,
        p_value=1.0,
        slope=1.0,
        offset=0.0,
    )


def describe_fusion(fusion: Fusion | None) -> str:
    """Return, for a curator, what a class's boxes come from."""
    if fusion is None or fusion.caption_weight == 1:
        return "captions alone"
    if fusion.caption_weight:
        return "captions and examples"
    return "examples, in the pictures that captions pick" if fusion.presence_weight else "examples"


def _merge_results(caption: ClassResult, exemplar: ClassResult, fusion: Fusion) -> ClassResult:
    choices = f"{EXEMPLAR_METHOD}: {exemplar.choices}; boxes from {describe_fusion(fusion)}"
    if not caption.learnt and not fusion.presence_weight and fusion.caption_weight < 1:
        return replace(exemplar, choices=choices)
    is_learnt = caption.learnt or exemplar.learnt
    return replace(
        caption,
        learnt=is_learnt,
        reason="" if is_learnt else exemplar.reason,
        choices=f"{caption.choices}; {choices}",
        box_probability=fusion.caption_weight * caption.box_probability
        + (1 - fusion.caption_weight) * exemplar.box_probability,
        example_count=exemplar.example_count,
    )
