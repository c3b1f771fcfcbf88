"""DINOv2 (Oquab et al. 2024; with registers, Darcet et al. 2024): pixels to patch features."""

import math
from functools import cache
from typing import ClassVar

import numpy as np
from PIL import Image

from dipinto.core.arrays import Floats, Pixels
from dipinto.models.checkpoint import Checkpoint
from dipinto.models.compilation import compile_network
from dipinto.models.preprocessing import flatten_patch_kernel, normalize_pixels, split_patches
from dipinto.models.protocol import format_identity
from dipinto.models.transformer import Block, LayerWeights, Operations, Value, apply_block
from dipinto.utils.errors import InputError

CALIBRATION_GRID_SIZE = 24  # patches along each side of the calibration image
REGISTER_TOKENS = "embeddings.register_tokens"


class Dinov2:
    """The patch feature backbone, as a `PretrainedModel`."""

    VERSION: ClassVar[int] = 1

    def __init__(self, checkpoint: Checkpoint, runtime: str) -> None:
        config, self._checkpoint = checkpoint.config, checkpoint
        if not checkpoint.model_type.startswith("dinov2") or config.get("use_swiglu_ffn"):
            raise InputError(f"{checkpoint.name} is not a small, base or large DINOv2 model")
        with checkpoint.translate_read_errors():
            self.patch_size = int(config["patch_size"])
            self._block_count = int(config["num_hidden_layers"])
            self._head_count = int(config["num_attention_heads"])
        self.identity = format_identity(checkpoint.digest, self.VERSION)

        projection = checkpoint.read_layer("embeddings.patch_embeddings.projection")
        positions = checkpoint.read_tensor("embeddings.position_embeddings")[0]
        grid_size = round(np.sqrt(len(positions) - 1))
        self._patch_kernel = flatten_patch_kernel(projection.weight)
        self._patch_positions = (positions[1:] + projection.bias).reshape(grid_size, grid_size, -1)
        self._prefix_tokens = checkpoint.read_tensor("embeddings.cls_token")[0] + positions[:1]
        if REGISTER_TOKENS in checkpoint.tensor_names:
            registers = checkpoint.read_tensor(REGISTER_TOKENS)[0]
            self._prefix_tokens = np.concatenate([self._prefix_tokens, registers])

        calibration_size = CALIBRATION_GRID_SIZE * self.patch_size
        self._run_network = compile_network(
            self._encode_tokens, runtime, self.identity, self._embed_pixels, calibration_size
        )

    def encode_image(self, pixels: Pixels) -> tuple[Floats, Floats]:
        """Encode RGB `pixels` (height, width, 3), whose sides are multiples of `patch_size`.

        Returns:
            The features (rows, columns, channels), and the class token's attention to each patch
            in the last block (rows, columns), scaled to a mean of 1.
        """
        features, qkv = self._run_network(self._embed_pixels(pixels))
        prefix_count, row_count = len(self._prefix_tokens), pixels.shape[0] // self.patch_size
        queries, keys, _ = qkv.reshape(len(qkv), 3, self._head_count, -1).swapaxes(0, 1)
        logits = np.einsum("hd,nhd->nh", queries[0], keys[prefix_count:])
        logits /= math.sqrt(keys.shape[-1])
        attention = np.exp(logits - logits.max(0))
        attention = (attention / attention.mean(0)).mean(1).reshape(row_count, -1)
        return features[prefix_count:].reshape(*attention.shape, -1), attention

    def _embed_pixels(self, pixels: Pixels) -> Floats:
        """Return the class, register and patch tokens (tokens, channels)."""
        row_count, column_count = (side // self.patch_size for side in pixels.shape[:2])
        grid_size = len(self._patch_positions)
        positions = self._patch_positions.reshape(grid_size, -1)
        positions = _build_resampling_matrix(grid_size, row_count) @ positions
        positions = positions.reshape(row_count, grid_size, -1)
        positions = _build_resampling_matrix(grid_size, column_count) @ positions
        tokens = split_patches(normalize_pixels(pixels), self.patch_size) @ self._patch_kernel
        return np.concatenate([self._prefix_tokens, tokens + positions.reshape(tokens.shape)])

    def _encode_tokens(self, ops: Operations[Value], tokens: Value) -> tuple[Value, Value]:
        """Return the final features, and the last block's queries, keys and values."""
        for block_index in range(self._block_count):
            tokens, qkv = apply_block(ops, tokens, self._read_block(block_index))
        return ops.apply_layer_norm(tokens, self._checkpoint.read_layer("layernorm")), qkv

    def _read_block(self, block_index: int) -> Block:
        prefix, read_layer = f"encoder.layer.{block_index}", self._checkpoint.read_layer

        def read_scaled_layer(layer_name: str, scale_name: str) -> LayerWeights:
            """Fold LayerScale into the linear layer before it."""
            weight, bias = read_layer(f"{prefix}.{layer_name}")
            scale = self._checkpoint.read_tensor(f"{prefix}.{scale_name}.lambda1")
            return LayerWeights(weight * scale[:, None], bias * scale)

        qkv_names = (f"{prefix}.attention.attention.{name}" for name in ("query", "key", "value"))
        return Block(
            attention_norm=read_layer(f"{prefix}.norm1"),
            qkv_projection=read_layer(*qkv_names),
            attention_output=read_scaled_layer("attention.output.dense", "layer_scale1"),
            mlp_norm=read_layer(f"{prefix}.norm2"),
            mlp_hidden=read_layer(f"{prefix}.mlp.fc1"),
            mlp_output=read_scaled_layer("mlp.fc2", "layer_scale2"),
            head_count=self._head_count,
        )


@cache
def _build_resampling_matrix(source_size: int, target_size: int) -> Floats:
    """Return the antialiased bicubic resize (target, source) that the model was trained with."""
    identity = Image.fromarray(np.eye(source_size, dtype=np.float32))
    return np.array(identity.resize((source_size, target_size), Image.Resampling.BICUBIC))
