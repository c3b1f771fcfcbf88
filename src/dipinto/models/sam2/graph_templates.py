"""SAM 2's ONNX graphs without weights, and the binding of a checkpoint's weights to them.

In a template, each weight is a graph input with its name in the checkpoint. The package contains
the default model's templates, written by `scripts/export_sam2_templates.py`.
"""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from dipinto.core.arrays import Array, Floats
from dipinto.models.checkpoint import Checkpoint
from dipinto.store.cache import compute_cache_key
from dipinto.utils.errors import InputError

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
MAX_QUANTIZED_WEIGHT = 64  # 7 bits: without VNNI, x86 sums pairs of products in 16 bits


def get_template_path(checkpoint: Checkpoint, *, is_decoder: bool) -> Path:
    """Return the path of the packaged template. The configuration determines its name."""
    config = checkpoint.config | {"transformers_version": None}
    key = compute_cache_key(json.dumps(config, sort_keys=True))[:12]
    return TEMPLATE_DIRECTORY / f"{key}-{'decoder' if is_decoder else 'encoder'}.onnx"


def build_graph(checkpoint: Checkpoint, *, is_decoder: bool) -> bytes:
    """Return the image encoder or the mask decoder as an ONNX model with 8-bit products."""
    if (path := get_template_path(checkpoint, is_decoder=is_decoder)).is_file():
        return bind_weights(path.read_bytes(), checkpoint)
    if not all(map(find_spec, ("torch", "transformers", "onnxscript"))):
        raise InputError(
            f"the segmenter {checkpoint.name} does not have the default segmenter's architecture, "
            "and converting it needs PyTorch: install dipinto with the extra [gpu]"
        )
    from dipinto.models.sam2.torch_model import export_template

    return bind_weights(export_template(checkpoint, is_decoder=is_decoder), checkpoint)


def bind_weights(template: bytes, checkpoint: Checkpoint) -> bytes:
    """Replace the template's weight inputs with constants, and quantize its linear layers."""
    model = onnx.load_from_string(template)
    graph = model.graph
    constants: dict[str, Array] = {}
    for value in list(graph.input):
        if value.name in checkpoint.tensor_names:
            constants[value.name] = checkpoint.read_tensor(value.name)
            graph.input.remove(value)
    # A product that depends on no input stays in float32, and is folded when the graph is loaded.
    nodes, variable_names = [], {value.name for value in graph.input}
    for node in graph.node:
        if is_variable := not variable_names.isdisjoint(node.input):
            variable_names.update(node.output)
        if node.op_type == "Transpose" and node.input[0] in constants:
            axes = helper.get_node_attr_value(node, "perm")
            constants[node.output[0]] = constants[node.input[0]].transpose(axes)
        elif node.op_type == "MatMul" and is_variable and node.input[1] in constants:
            nodes += _quantize_product(node, constants[node.input[1]], constants)
        else:
            nodes.append(node)
    used_names = {name for node in nodes for name in node.input}
    graph.initializer.extend(
        numpy_helper.from_array(array, name)
        for name, array in constants.items()
        if name in used_names
    )
    graph.ClearField("node")
    graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def _quantize_product(
    node: NodeProto, weight: Floats, constants: dict[str, Array]
) -> list[NodeProto]:
    """Return the nodes that replace a MatMul, and add their weights to `constants`.

    ONNX Runtime fuses this pattern, and the addition of a bias after it, into one kernel.
    """
    weight_name, weight_scale, x, x_scale, x_zero, scale, product, float_product = (
        f"{node.output[0]}.{index}" for index in range(8)
    )
    scales = np.maximum(np.abs(weight).max(0), np.finfo(np.float32).tiny) / MAX_QUANTIZED_WEIGHT
    constants[weight_name] = np.rint(weight / scales).astype(np.int8)
    constants[weight_scale] = scales
    return [
        helper.make_node("DynamicQuantizeLinear", node.input[:1], [x, x_scale, x_zero]),
        helper.make_node("Mul", [x_scale, weight_scale], [scale]),
        helper.make_node("MatMulInteger", [x, weight_name, x_zero], [product]),
        helper.make_node("Cast", [product], [float_product], to=TensorProto.FLOAT),
        helper.make_node("Mul", [float_product, scale], node.output),
    ]
