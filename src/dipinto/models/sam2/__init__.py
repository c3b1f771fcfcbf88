"""SAM 2 (Ravi et al. 2024): pixels and prompts to object masks."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from dipinto.core.arrays import Floats, Pixels
from dipinto.models.checkpoint import Checkpoint
from dipinto.models.preprocessing import normalize_pixels
from dipinto.models.protocol import ONNX_RUNTIME, format_identity
from dipinto.models.sam2.interface import (
    BOX_CORNER_LABELS,
    FOREGROUND_LABEL,
    MaskPredictions,
    Predictor,
    Prompt,
)
from dipinto.utils.errors import InputError


class Sam2:
    """The promptable segmenter, as a `PretrainedModel`."""

    VERSION: ClassVar[int] = 1

    def __init__(self, checkpoint: Checkpoint, runtime: str) -> None:
        if not checkpoint.model_type.startswith("sam2"):
            raise InputError(f"{checkpoint.name} is not a SAM 2 model")
        if runtime == ONNX_RUNTIME:
            self._predictor = _load_onnx_predictor(checkpoint)
        else:
            from dipinto.models.sam2 import torch_model

            self._predictor = torch_model.load_predictor(checkpoint.directory, runtime)

    def segment_image(self, pixels: Pixels, prompts: Sequence[Floats]) -> MaskPredictions:
        """Predict the masks of each prompt.

        Args:
            pixels: RGB (INPUT_SIZE, INPUT_SIZE, 3).
            prompts: Each is a box (4,) or points inside one object (n, 2), in pixels.
        """
        batch = normalize_pixels(pixels).transpose(2, 0, 1)[None]
        return self._predictor(batch, [_label_prompt(prompt) for prompt in prompts])


def _label_prompt(prompt: Floats) -> Prompt:
    labels = BOX_CORNER_LABELS if prompt.ndim == 1 else [FOREGROUND_LABEL] * len(prompt)
    return prompt.reshape(-1, 2).astype(np.float32), np.array(labels, np.int32)


def _load_onnx_predictor(checkpoint: Checkpoint) -> Predictor:
    from dipinto.models.onnx_runtime import load_cached_graph

    def export_graph(is_decoder: bool) -> bytes:
        from dipinto.models.sam2 import graph_templates  # only a first run needs it

        return graph_templates.build_graph(checkpoint, is_decoder=is_decoder)

    identity = format_identity(checkpoint.digest, Sam2.VERSION)
    run_encoder = load_cached_graph(f"{identity}-0", partial(export_graph, is_decoder=False))
    run_decoder = load_cached_graph(f"{identity}-1", partial(export_graph, is_decoder=True))

    def predict_masks(pixels: Floats, prompts: Sequence[Prompt]) -> MaskPredictions:
        embeddings = run_encoder(pixels)
        return (run_decoder(*embeddings, *prompt) for prompt in prompts)

    return predict_masks
