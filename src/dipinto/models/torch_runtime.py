"""Execution of a transformer network in PyTorch, for CUDA and MPS."""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from dipinto.core.arrays import Floats
from dipinto.models.accelerator import ACCELERATOR_LOCK
from dipinto.models.batching import Batcher
from dipinto.models.transformer import (
    LAYER_NORM_EPSILON,
    CompiledNetwork,
    GeluApproximation,
    LayerWeights,
    Network,
)

Step: TypeAlias = tuple[Callable[..., Tensor], tuple[int, ...]]  # a function and its input values


class _Tracer:
    """`Operations` that record steps, and move their weights to the device once.

    A value is the 1-based index of the step that computes it. Value 0 is the input.
    """

    def __init__(self, device: str) -> None:
        self.steps: list[Step] = []
        self._device, self._dtype = device, select_dtype(device)

    def to_tensor(self, array: Floats) -> Tensor:
        return torch.tensor(array, device=self._device, dtype=self._dtype)

    def add_step(self, function: Callable[..., Tensor], *inputs: int) -> int:
        self.steps.append((function, inputs))
        return len(self.steps)

    def apply_linear(self, x: int, layer: LayerWeights, *, has_outliers: bool = False) -> int:
        weight, bias = map(self.to_tensor, layer)
        return self.add_step(lambda x: functional.linear(x, weight, bias), x)

    def apply_layer_norm(self, x: int, norm: LayerWeights) -> int:
        weight, bias = map(self.to_tensor, norm)
        return self.add_step(
            lambda x: functional.layer_norm(x, weight.shape, weight, bias, LAYER_NORM_EPSILON), x
        )

    def apply_norm_linear(self, x: int, norm: LayerWeights, layer: LayerWeights) -> int:
        return self.apply_linear(self.apply_layer_norm(x, norm), layer)

    def apply_attention(self, qkv: int, head_count: int) -> int:
        def compute_attention(qkv: Tensor) -> Tensor:
            query, key, value = qkv.view(*qkv.shape[:2], 3, head_count, -1).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query, key, value)
            return attended.transpose(1, 2).flatten(2)

        return self.add_step(compute_attention, qkv)

    def apply_gelu(self, x: int, approximation: GeluApproximation) -> int:
        return self.add_step(lambda x: functional.gelu(x, approximate=approximation), x)

    def add_values(self, x: int, y: int) -> int:
        return self.add_step(torch.add, x, y)


def select_dtype(device: str) -> torch.dtype:
    """Return float16 for an accelerator, and float32 for the CPU, where float16 is slower."""
    return torch.float32 if device == "cpu" else torch.float16


def compile_for_device(network: Network, device: str) -> CompiledNetwork:
    """Return `network` as a thread-safe function that batches concurrent calls on `device`."""
    tracer = _Tracer(device)
    with ACCELERATOR_LOCK:
        outputs = network(tracer, 0)
    steps = list(enumerate(tracer.steps, 1))
    last_use = {value: step_index for step_index, (_, inputs) in steps for value in inputs}

    def run_steps(batch: Floats) -> list[Floats]:
        with torch.inference_mode():
            tensors = {0: tracer.to_tensor(batch)}
            for step_index, (function, inputs) in steps:
                tensors[step_index] = function(*(tensors[value] for value in inputs))
                for value in inputs:
                    if last_use[value] == step_index and value not in outputs:
                        del tensors[value]
            return [tensors[value].cpu().float().numpy() for value in outputs]

    def run_locked(batch: Floats) -> list[Floats]:
        with ACCELERATOR_LOCK:  # around the call, so that its tensors are also freed under the lock
            return run_steps(batch)

    return Batcher(run_locked)
