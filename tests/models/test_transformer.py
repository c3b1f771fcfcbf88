"""The generic transformer block, against SigLIP's encoder layer in transformers."""

import numpy as np
import pytest
import torch
from transformers import SiglipVisionConfig
from transformers.models.siglip.modeling_siglip import SiglipEncoderLayer

from dipinto.models.numpy_runtime import NumpyOperations
from dipinto.models.onnx_runtime import load_graph
from dipinto.models.quantization import INPUT_NAME, GraphBuilder, export_quantized_graph
from dipinto.models.torch_runtime import compile_for_device
from dipinto.models.transformer import Block, LayerWeights, apply_block

TOKENS = np.random.default_rng(0).normal(size=(20, 32)).astype(np.float32)


def run_torch(network):
    return compile_for_device(network, "cpu")(TOKENS)[0]


def run_numpy(network):
    return network(NumpyOperations(), TOKENS)[0]


def run_float_onnx(network):
    builder = GraphBuilder()
    return load_graph(builder.serialize_graph(network(builder, INPUT_NAME)))(TOKENS[None])[0][0]


def run_quantized_onnx(network):
    return load_graph(export_quantized_graph(network, TOKENS))(TOKENS[None])[0][0]


def read_layer(*modules):
    weight = torch.cat([module.weight for module in modules]).detach().numpy()
    return LayerWeights(weight, torch.cat([module.bias for module in modules]).detach().numpy())


# The two GELUs give outputs that differ by more than the float tolerance.
@pytest.mark.parametrize(
    ("run_network", "tolerance"),
    [(run_torch, 1e-5), (run_numpy, 1e-5), (run_float_onnx, 1e-5), (run_quantized_onnx, 0.03)],
)
@pytest.mark.parametrize(
    ("activation", "approximation"), [("gelu", "none"), ("gelu_pytorch_tanh", "tanh")]
)
def test_block_matches_transformers(run_network, tolerance, activation, approximation):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = SiglipVisionConfig(**sizes, hidden_act=activation, attn_implementation="eager")
    layer = SiglipEncoderLayer(config).eval()
    attention = layer.self_attn
    block = Block(
        attention_norm=read_layer(layer.layer_norm1),
        qkv_projection=read_layer(attention.q_proj, attention.k_proj, attention.v_proj),
        attention_output=read_layer(attention.out_proj),
        mlp_norm=read_layer(layer.layer_norm2),
        mlp_hidden=read_layer(layer.mlp.fc1),
        mlp_output=read_layer(layer.mlp.fc2),
        head_count=2,
        gelu_approximation=approximation,
    )
    expected = layer(torch.from_numpy(TOKENS)[None], None)[0].detach().numpy()
    actual = run_network(lambda ops, tokens: apply_block(ops, tokens, block))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
