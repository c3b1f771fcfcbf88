"""SAM 2 from transformers: executed on an accelerator, or exported as two graphs for the CPU."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from dipinto.core.arrays import Floats
from dipinto.models.accelerator import ACCELERATOR_LOCK
from dipinto.models.checkpoint import Checkpoint
from dipinto.models.library_output import suppress_library_output
from dipinto.models.sam2.interface import (
    FOREGROUND_LABEL,
    INPUT_SIZE,
    MaskPredictions,
    Predictor,
    Prompt,
)
from dipinto.utils.errors import InputError


class _Encoder(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.model.get_image_embeddings(pixels))


class _Decoder(_Encoder):
    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        *embeddings, points, labels = inputs
        output = self.model(
            image_embeddings=embeddings,
            input_points=points[None, None],
            input_labels=labels[None, None],
        )
        return output.pred_masks[0, 0], output.iou_scores[0, 0]


def load_predictor(directory: Path, device: str) -> Predictor:
    """Load the model on a PyTorch device. Prompts with equal point counts form one batch."""
    with ACCELERATOR_LOCK:
        model = _load_pretrained(directory).to(device)
    to_tensor = partial(torch.tensor, device=device)

    def decode_batch(embeddings: Any, prompts: Iterable[Prompt]) -> Iterator[Sequence[Floats]]:
        points, labels = (to_tensor(np.stack(field)[None]) for field in zip(*prompts, strict=True))
        output = model(image_embeddings=embeddings, input_points=points, input_labels=labels)
        logits, predicted_ious = output.pred_masks[0], output.iou_scores[0]
        return zip(logits.cpu().numpy(), predicted_ious.cpu().numpy(), strict=True)

    def predict_masks(pixels: Floats, prompts: Sequence[Prompt]) -> MaskPredictions:
        point_counts = [len(labels) for _, labels in prompts]
        with torch.inference_mode():
            embeddings = model.get_image_embeddings(to_tensor(pixels))
            batches = {
                count: decode_batch(embeddings, (p for p in prompts if len(p[1]) == count))
                for count in set(point_counts)
            }
        return [next(batches[count]) for count in point_counts]

    def predict_locked(pixels: Floats, prompts: Sequence[Prompt]) -> MaskPredictions:
        with ACCELERATOR_LOCK:  # around the call, so that its tensors are also freed under the lock
            return predict_masks(pixels, prompts)

    return predict_locked


@suppress_library_output()
def export_template(checkpoint: Checkpoint, *, is_decoder: bool) -> bytes:
    """Return the image encoder or the mask decoder as an ONNX model without weights."""
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    from onnxscript import optimizer

    inputs: tuple[torch.Tensor, ...] = (torch.zeros(1, 3, INPUT_SIZE, INPUT_SIZE),)
    module, shapes = _Encoder(_load_pretrained(checkpoint.directory)), None
    if is_decoder:
        with torch.no_grad():
            embeddings = module(*inputs)
        module, point_axis = _Decoder(module.model), {0: torch.export.Dim.DYNAMIC}
        labels = torch.full((4,), FOREGROUND_LABEL, dtype=torch.int32)
        inputs = (*embeddings, torch.zeros(4, 2), labels)
        shapes = ((*[None] * len(embeddings), point_axis, point_axis),)
    program: Any = torch.onnx.export(
        module.eval(), inputs, dynamic_shapes=shapes, optimize=False, verbose=False
    )
    model, graph = program.model, program.model.graph
    for name in list(graph.initializers):
        weight = graph.initializers.pop(name)
        weight.name, weight.const_value = name.removeprefix("model."), None
        if weight.name not in checkpoint.tensor_names:
            raise InputError(f"the model {checkpoint.name} has no weight {weight.name}")
        graph.inputs.append(weight)
    # The weights are inputs at this point, so no folded constant depends on them.
    optimizer.fold_constants(model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(model)
    ClearMetadataAndDocStringPass()(model)  # stack traces, with this machine's paths
    proto = program.model_proto
    proto.graph.ClearField("value_info")
    return bytes(proto.SerializeToString())


# The published checkpoint is the video model's, and transformers warns about its unused weights.
@suppress_library_output()
def _load_pretrained(directory: Path) -> Any:
    config = transformers.Sam2Config.from_pretrained(directory)
    config.prompt_encoder_config.image_size = INPUT_SIZE
    feature_sizes = [[INPUT_SIZE // stride] * 2 for stride in (4, 8, 16)]
    config.vision_config.backbone_feature_sizes = feature_sizes
    model = transformers.Sam2Model.from_pretrained(directory, config=config, use_safetensors=True)
    return model.eval()
