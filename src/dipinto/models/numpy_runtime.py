"""Eager float32 execution of a transformer network, for small workloads that need no export."""

import math

import numpy as np
from scipy.special import erf, softmax

from dipinto.core.arrays import Floats
from dipinto.models.transformer import LAYER_NORM_EPSILON, GeluApproximation, LayerWeights


class NumpyOperations:
    """`Operations` whose values are arrays (tokens, channels)."""

    def apply_linear(self, x: Floats, layer: LayerWeights, *, has_outliers: bool = False) -> Floats:
        return x @ layer.weight.T + layer.bias

    def apply_layer_norm(self, x: Floats, norm: LayerWeights) -> Floats:
        deviation = np.sqrt(x.var(-1, keepdims=True) + LAYER_NORM_EPSILON)
        return np.asarray((x - x.mean(-1, keepdims=True)) / deviation * norm.weight + norm.bias)

    def apply_norm_linear(self, x: Floats, norm: LayerWeights, layer: LayerWeights) -> Floats:
        return self.apply_linear(self.apply_layer_norm(x, norm), layer)

    def apply_attention(self, qkv: Floats, head_count: int) -> Floats:
        queries, keys, values = qkv.reshape(len(qkv), 3, head_count, -1).transpose(1, 2, 0, 3)
        attention = softmax(queries @ keys.swapaxes(1, 2) / math.sqrt(keys.shape[-1]), axis=-1)
        return np.asarray(attention @ values).swapaxes(0, 1).reshape(len(qkv), -1)

    def apply_gelu(self, x: Floats, approximation: GeluApproximation) -> Floats:
        if approximation == "tanh":
            gate = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
        else:
            gate = erf(x / math.sqrt(2))
        return np.asarray(x / 2 * (1 + gate))

    def add_values(self, x: Floats, y: Floats) -> Floats:
        return x + y
