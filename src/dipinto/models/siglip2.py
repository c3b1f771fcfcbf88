"""SigLIP 2 (Tschannen et al. 2025): images and texts to unit vectors in one space.

Each tower is a `PretrainedModel` of its own, so that it is loaded only when it is first used.
"""

import math
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax
from tokenizers import Tokenizer

from dipinto.core.arrays import Floats, Pixels
from dipinto.models.checkpoint import Checkpoint
from dipinto.models.compilation import compile_network
from dipinto.models.numpy_runtime import NumpyOperations
from dipinto.models.preprocessing import flatten_patch_kernel, split_patches
from dipinto.models.protocol import format_identity
from dipinto.models.transformer import Block, LayerWeights, Operations, Value, apply_block
from dipinto.models.weights import TOKENIZER_FILE
from dipinto.utils.errors import InputError

# The base model's sizes, which a configuration omits.
DEFAULT_TOWER_CONFIG = {"num_hidden_layers": 12, "num_attention_heads": 12}


class _Tower:
    """The transformer encoder that both towers have. `modality` is "vision" or "text"."""

    def __init__(self, checkpoint: Checkpoint, modality: str) -> None:
        if checkpoint.model_type != "siglip":
            raise InputError(f"{checkpoint.name} is not a SigLIP 2 model of fixed resolution")
        with checkpoint.translate_read_errors():
            config: dict[str, Any] = DEFAULT_TOWER_CONFIG | checkpoint.config[f"{modality}_config"]
            self._block_count = int(config["num_hidden_layers"])
            self._head_count = int(config["num_attention_heads"])
        self._checkpoint, self._prefix = checkpoint, f"{modality}_model"
        self._positions = self._read_tensor("embeddings.position_embedding.weight")

    def _read_tensor(self, tensor_name: str) -> Floats:
        return self._checkpoint.read_tensor(f"{self._prefix}.{tensor_name}")

    def _read_layer(self, *layer_names: str) -> LayerWeights:
        return self._checkpoint.read_layer(*(f"{self._prefix}.{name}" for name in layer_names))

    def _read_block(self, block_index: int) -> Block:
        prefix, read_layer = f"encoder.layers.{block_index}", self._read_layer
        return Block(
            attention_norm=read_layer(f"{prefix}.layer_norm1"),
            qkv_projection=read_layer(*(f"{prefix}.self_attn.{name}_proj" for name in "qkv")),
            attention_output=read_layer(f"{prefix}.self_attn.out_proj"),
            mlp_norm=read_layer(f"{prefix}.layer_norm2"),
            mlp_hidden=read_layer(f"{prefix}.mlp.fc1"),
            mlp_output=read_layer(f"{prefix}.mlp.fc2"),
            head_count=self._head_count,
            gelu_approximation="tanh",
        )


class ImageTower(_Tower):
    """The image encoder."""

    VERSION: ClassVar[int] = 1

    def __init__(self, checkpoint: Checkpoint, runtime: str) -> None:
        super().__init__(checkpoint, "vision")
        projection = self._read_layer("embeddings.patch_embedding")
        self._patch_size = projection.weight.shape[-1]
        self._patch_kernel = flatten_patch_kernel(projection.weight)
        self._positions = self._positions + projection.bias
        self.input_size = math.isqrt(len(self._positions)) * self._patch_size

        weights, biases = (
            self._read_tensor(f"head.attention.in_proj_{suffix}") for suffix in ("weight", "bias")
        )
        query_weight, key_weight, self._value_weight = weights.reshape(
            3, self._head_count, -1, weights.shape[1]
        )
        query_bias, _, self._value_bias = biases.reshape(3, self._head_count, -1)
        # The head's only query is constant, so it is folded into the key projection.
        query = query_weight @ self._read_tensor("head.probe").ravel() + query_bias
        self._pooling_filters = np.einsum("hd,hdc->hc", query, key_weight) / len(query[0]) ** 0.5
        self._head_layers = [
            self._read_layer(f"head.{name}")
            for name in ("attention.out_proj", "layernorm", "mlp.fc1", "mlp.fc2")
        ]

        identity = format_identity(checkpoint.digest, self.VERSION)
        self._run_network = compile_network(
            self._encode_tokens, runtime, identity, self._embed_pixels, self.input_size
        )

    def embed_image(self, pixels: Pixels) -> Floats:
        """Return the unit vector of RGB `pixels` (input_size, input_size, 3)."""
        (tokens,) = self._run_network(self._embed_pixels(pixels))
        pooled = softmax(self._pooling_filters @ tokens.T, axis=1) @ tokens
        values = np.einsum("hdc,hc->hd", self._value_weight, pooled) + self._value_bias
        ops, (attention_output, norm, mlp_hidden, mlp_output) = NumpyOperations(), self._head_layers
        embedding = ops.apply_linear(values.ravel(), attention_output)
        hidden = ops.apply_gelu(ops.apply_norm_linear(embedding, norm, mlp_hidden), "tanh")
        return _normalize_vector(embedding + ops.apply_linear(hidden, mlp_output))

    def _embed_pixels(self, pixels: Pixels) -> Floats:
        patches = split_patches(pixels / np.float32(127.5) - 1, self._patch_size)
        return patches @ self._patch_kernel + self._positions

    def _encode_tokens(self, ops: Operations[Value], tokens: Value) -> tuple[Value]:
        for block_index in range(self._block_count):
            tokens, _ = apply_block(ops, tokens, self._read_block(block_index))
        return (ops.apply_layer_norm(tokens, self._read_layer("post_layernorm")),)


class TextTower(_Tower):
    """The text encoder. Texts are few, so it runs in float32 on the CPU whatever `runtime` is."""

    VERSION: ClassVar[int] = 1

    def __init__(self, checkpoint: Checkpoint, runtime: str) -> None:
        super().__init__(checkpoint, "text")
        try:
            self._tokenizer = Tokenizer.from_file(str(checkpoint.directory / TOKENIZER_FILE))
        except Exception as error:  # the library has no exception class of its own
            message = f"the {TOKENIZER_FILE} of the model {checkpoint.name} can't be read: {error}"
            raise InputError(message) from error
        self._tokenizer.enable_truncation(len(self._positions))
        self._tokenizer.enable_padding(length=len(self._positions))
        self._blocks = [self._read_block(index) for index in range(self._block_count)]
        self._norm, self._head = self._read_layer("final_layer_norm"), self._read_layer("head")

    def embed_text(self, text: str) -> Floats:
        """Return the unit vector of `text`, which is truncated to the model's 64 tokens."""
        # As in training: lower case, and no attention mask on the padding.
        token_ids = self._tokenizer.encode(text.lower()).ids
        table_name = f"{self._prefix}.embeddings.token_embedding.weight"
        tokens: Floats = self._checkpoint.read_rows(table_name, token_ids) + self._positions
        ops = NumpyOperations()
        for block in self._blocks:
            tokens, _ = apply_block(ops, tokens, block)
        return _normalize_vector(ops.apply_norm_linear(tokens[-1], self._norm, self._head))


def read_logit_parameters(checkpoint: Checkpoint) -> Floats:
    """Return (scale, bias): scale * cosine + bias is the logit that a text describes an image."""
    log_scale, bias = map(checkpoint.read_tensor, ("logit_scale", "logit_bias"))
    return np.concatenate([np.exp(log_scale), bias])


def _normalize_vector(vector: Floats) -> Floats:
    return np.asarray(vector / np.linalg.norm(vector), np.float32)
