"""An image as a grid of DINOv2 patch features."""

import math
from dataclasses import dataclass

import numpy as np

from dipinto.core.arrays import Array, Floats
from dipinto.core.config import ProjectConfig
from dipinto.core.images import LazyImage
from dipinto.models.dinov2 import Dinov2
from dipinto.models.protocol import load_model
from dipinto.models.weights import get_backbone_pin
from dipinto.store.cache import Cache

DEFAULT_PATCH_COUNT = 780
MIN_GRID_SIZE = 4  # patches across a very elongated image, even if that distorts its aspect ratio
LOG_ATTENTION_STEP = 1 / 16  # the quantization step in the cache


@dataclass(frozen=True)
class PatchFeatures:
    """A feature grid that covers the whole image, at approximately its aspect ratio."""

    features: Floats  # (rows, columns, channels), L2-normalized
    log_attention: Floats  # (rows, columns): the class token's attention; 0 is the average


def extract_patches(
    image: LazyImage, cache: Cache, config: ProjectConfig, patch_count: int = DEFAULT_PATCH_COUNT
) -> PatchFeatures:
    """Return the features of approximately `patch_count` patches, through the cache."""
    model = load_backbone(config)
    encoded = cache.get_array(
        f"patches-{patch_count}-{model.identity}",
        image.content_key,
        lambda: _encode_patches(image, model, patch_count),
    )
    features = _unpack_channels(encoded[..., :-1]).astype(np.float32)
    features /= np.sqrt(np.einsum("ijk,ijk->ij", features, features))[..., None]
    return PatchFeatures(features, encoded[..., -1] * np.float32(LOG_ATTENTION_STEP))


def load_backbone(config: ProjectConfig) -> Dinov2:
    """Return the model of `config.backbone`, loaded once per process."""
    return load_model(Dinov2, get_backbone_pin(config), config.device)


def _encode_patches(image: LazyImage, model: Dinov2, patch_count: int) -> Array:
    """Return int8 (rows, columns, bytes): 6 bits per channel, then one byte of log attention.

    The quantization costs about 0.001 of cosine similarity.
    """

    def count_patches(side: int, other_side: int) -> int:
        count = round(math.sqrt(patch_count * side / other_side))
        return min(max(count, MIN_GRID_SIZE), patch_count // MIN_GRID_SIZE)

    width = count_patches(image.width, image.height) * model.patch_size
    height = count_patches(image.height, image.width) * model.patch_size
    features, attention = model.encode_image(image.load(width, height))
    quantized = np.rint(features * (31 / np.abs(features).max(-1, keepdims=True))).astype(np.int8)
    log_attention = np.clip(np.log(attention + 1e-9) / LOG_ATTENTION_STEP, -127, 127)
    return np.dstack([_pack_channels(quantized), np.rint(log_attention).astype(np.int8)])


def _pack_channels(quantized: Array) -> Array:
    """Store the last quarter of the 6-bit channels in the two low bits of the other three."""
    *quarters, last = np.split(quantized, 4, axis=-1)
    packed = [quarter << 2 | last >> 2 * index & 3 for index, quarter in enumerate(quarters)]
    return np.concatenate(packed, axis=-1)


def _unpack_channels(packed: Array) -> Array:
    """Invert `_pack_channels`, up to a factor of 4."""
    low, middle, high = np.split(packed & 3, 3, axis=-1)
    return np.concatenate([packed & -4, low << 2 | middle << 4 | high << 6], axis=-1)
