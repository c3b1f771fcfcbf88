"""Export of a transformer network as an ONNX graph with 8-bit matrix products."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from dipinto.core.arrays import Array, Floats
from dipinto.models.onnx_runtime import load_graph
from dipinto.models.transformer import LAYER_NORM_EPSILON, GeluApproximation, LayerWeights, Network

INPUT_NAME = "tokens"
CONTRIB_DOMAIN = "com.microsoft"  # ONNX Runtime's fused operators
MIN_TOKEN_PEAK = 0.2  # about the magnitude of GELU's most negative output
MIN_CHANNEL_RANGE = 1e-6  # keeps the smoothing scale of a constant channel finite


def export_quantized_graph(network: Network, calibration_tokens: Floats) -> bytes:
    """Return the 8-bit ONNX model, calibrated on one image's tokens (tokens, channels)."""
    float_builder = GraphBuilder()
    network(float_builder, INPUT_NAME)
    run_float_graph = load_graph(float_builder.serialize_graph(float_builder.norm_outputs))
    builder = _QuantizedGraphBuilder(run_float_graph(calibration_tokens[None]))
    return builder.serialize_graph(network(builder, INPUT_NAME))


class GraphBuilder:
    """`Operations` that append float32 nodes. A value is the name of a node's output."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self.norm_outputs: list[str] = []  # one for each `apply_norm_linear`

    def add_node(
        self, operator: str, *inputs: str | Array, output_count: int = 1, **attributes: Any
    ) -> list[str]:
        """Append a node and return its output names. An array input becomes a constant."""
        input_names = []
        for value in inputs:
            if not isinstance(value, str):
                self._constants.append(numpy_helper.from_array(value, f"c{len(self._constants)}"))
            input_names.append(value if isinstance(value, str) else self._constants[-1].name)
        output_names = [f"n{len(self._nodes)}.{index}" for index in range(output_count)]
        self._nodes.append(helper.make_node(operator, input_names, output_names, **attributes))
        return output_names

    def serialize_graph(self, output_names: Sequence[str]) -> bytes:
        """Return the ONNX model from `INPUT_NAME` to these values."""
        shape = [1, None, None]
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names]
            for names in ([INPUT_NAME], output_names)
        )
        graph = helper.make_graph(self._nodes, "backbone", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIB_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return bytes(model.SerializeToString())

    def apply_linear(self, x: str, layer: LayerWeights, *, has_outliers: bool = False) -> str:
        return self.add_node("Add", *self.add_node("MatMul", x, layer.weight.T), layer.bias)[0]

    def apply_layer_norm(self, x: str, norm: LayerWeights) -> str:
        return self.add_node("LayerNormalization", x, *norm, epsilon=LAYER_NORM_EPSILON)[0]

    def apply_norm_linear(self, x: str, norm: LayerWeights, layer: LayerWeights) -> str:
        self.norm_outputs.append(self.apply_layer_norm(x, norm))
        return self.apply_linear(self.norm_outputs[-1], layer)

    def apply_attention(self, qkv: str, head_count: int) -> str:
        inputs = self.add_node("Split", qkv, output_count=3, axis=2, num_outputs=3)
        operator = "MultiHeadAttention"
        return self.add_node(operator, *inputs, domain=CONTRIB_DOMAIN, num_heads=head_count)[0]

    def apply_gelu(self, x: str, approximation: GeluApproximation) -> str:
        return self.add_node("Gelu", x, approximate=approximation)[0]

    def add_values(self, x: str, y: str) -> str:
        return self.add_node("Add", x, y)[0]


class _QuantizedGraphBuilder(GraphBuilder):
    """A builder with 8-bit products, given the float graph's `norm_outputs` for one image."""

    def __init__(self, calibration_activations: Sequence[Floats]) -> None:
        super().__init__()
        self._calibration_activations = iter(calibration_activations)

    def apply_linear(self, x: str, layer: LayerWeights, *, has_outliers: bool = False) -> str:
        weight, bias = layer
        # Without VNNI, x86 sums each pair of adjacent products in 16 bits, which must not overflow.
        pairs = weight.reshape(len(weight), -1, 2)
        max_magnitudes = np.maximum(np.abs(pairs).max(2), np.abs(pairs.sum(2))).max(1)
        scales = max_magnitudes / 127 + np.float32(1e-12)
        quantized = np.rint(weight / scales[:, None]).astype(np.int8).T
        operator = "DynamicQuantizeMatMul"
        if not has_outliers:
            return self.add_node(operator, x, quantized, scales, "", bias, domain=CONTRIB_DOMAIN)[0]
        # The operator uses one scale for all tokens, so each token is divided by its own peak.
        (peak,) = self.add_node("ReduceMax", x, np.array([2], np.int64))
        (peak,) = self.add_node("Max", peak, np.array(MIN_TOKEN_PEAK, np.float32))
        (y,) = self.add_node("Mul", x, *self.add_node("Reciprocal", peak))
        (y,) = self.add_node(operator, y, quantized, scales, domain=CONTRIB_DOMAIN)
        return self.add_node("Add", *self.add_node("Mul", y, peak), bias)[0]

    def apply_norm_linear(self, x: str, norm: LayerWeights, layer: LayerWeights) -> str:
        # Outlier channels would take the whole 8-bit range, so each channel is centered and part
        # of its range moves into the weights (Xiao et al. 2023, SmoothQuant). In float arithmetic
        # the result is the same.
        activations, (weight, bias) = next(self._calibration_activations)[0], layer
        center = (activations.max(0) + activations.min(0)) / 2
        activation_range = activations.max(0) - center + MIN_CHANNEL_RANGE
        scale = np.sqrt(activation_range / (np.abs(weight).max(0) + MIN_CHANNEL_RANGE))
        smoothed_norm = LayerWeights(norm.weight / scale, (norm.bias - center) / scale)
        smoothed_layer = LayerWeights(weight * scale, bias + weight @ center)
        return self.apply_linear(self.apply_layer_norm(x, smoothed_norm), smoothed_layer)
