"""The pre-norm transformer block of a ViT, over the operations that each runtime implements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from dipinto.core.arrays import Floats

Value = TypeVar("Value")  # a runtime's handle to a tensor (images, tokens, channels)
GeluApproximation: TypeAlias = Literal["none", "tanh"]  # as in both ONNX and PyTorch

LAYER_NORM_EPSILON = 1e-6


class LayerWeights(NamedTuple):
    """The parameters of a linear layer or of a layer normalization."""

    weight: Floats  # (outputs, inputs), or (channels,) for a normalization
    bias: Floats  # (outputs,)


class Operations(Protocol[Value]):
    """The operations that a runtime implements. A network is written once against these."""

    def apply_linear(self, x: Value, layer: LayerWeights, *, has_outliers: bool = False) -> Value:
        """Return x @ weight.T + bias. With `has_outliers`, a few tokens of `x` dwarf the rest."""

    def apply_layer_norm(self, x: Value, norm: LayerWeights) -> Value:
        """Normalize each token."""

    def apply_norm_linear(self, x: Value, norm: LayerWeights, layer: LayerWeights) -> Value:
        """Apply `norm`, then `layer`: one operation, so that quantization can rescale both."""

    def apply_attention(self, qkv: Value, head_count: int) -> Value:
        """Return the self-attention of queries, keys and values concatenated along channels."""

    def apply_gelu(self, x: Value, approximation: GeluApproximation) -> Value:
        """Return the GELU of `x`."""

    def add_values(self, x: Value, y: Value) -> Value:
        """Return x + y."""


# Maps the input tokens to the outputs, through the operations of any runtime.
Network: TypeAlias = Callable[[Operations[Any], Any], Sequence[Any]]
# A network on one runtime. Its input and each output is one image's array (tokens, channels).
CompiledNetwork: TypeAlias = Callable[[Floats], list[Floats]]


@dataclass(frozen=True)
class Block:
    """One transformer block."""

    attention_norm: LayerWeights
    qkv_projection: LayerWeights
    attention_output: LayerWeights
    mlp_norm: LayerWeights
    mlp_hidden: LayerWeights
    mlp_output: LayerWeights
    head_count: int
    gelu_approximation: GeluApproximation = "none"


def apply_block(ops: Operations[Value], tokens: Value, block: Block) -> tuple[Value, Value]:
    """Return the block's output tokens, and its concatenated queries, keys and values."""
    qkv = ops.apply_norm_linear(tokens, block.attention_norm, block.qkv_projection)
    attended = ops.apply_attention(qkv, block.head_count)
    tokens = ops.add_values(tokens, ops.apply_linear(attended, block.attention_output))
    hidden = ops.apply_norm_linear(tokens, block.mlp_norm, block.mlp_hidden)
    hidden = ops.apply_gelu(hidden, block.gelu_approximation)
    residual = ops.apply_linear(hidden, block.mlp_output, has_outliers=True)
    return ops.add_values(tokens, residual), qkv
