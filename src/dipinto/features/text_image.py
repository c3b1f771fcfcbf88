"""Embeddings of texts and image crops in one space, from SigLIP 2. A cache hit loads no model."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.config import ProjectConfig
from dipinto.core.images import LazyImage, Region
from dipinto.models.checkpoint import Checkpoint
from dipinto.models.protocol import get_model_identity, load_model
from dipinto.models.siglip2 import ImageTower, TextTower, read_logit_parameters
from dipinto.models.weights import get_text_model_pin
from dipinto.store.cache import Cache, compute_cache_key

WHOLE_IMAGE = (0.0, 0.0, 1.0, 1.0)


def embed_texts(texts: Sequence[str], cache: Cache, config: ProjectConfig) -> Floats:
    """Return unit vectors (texts, channels) for one or more texts."""
    pin = get_text_model_pin(config)

    def compute_embedding(text: str) -> Floats:
        return load_model(TextTower, pin, "cpu").embed_text(text)

    kind = f"crop-text-{get_model_identity(TextTower, pin)}"
    return np.stack(
        [
            cache.get_array(kind, compute_cache_key(text), partial(compute_embedding, text))
            for text in texts
        ]
    )


def embed_crop(
    image: LazyImage, xyxy_normalized: Region, cache: Cache, config: ProjectConfig
) -> Floats:
    """Return the unit vector (channels,) of exactly this box, resized to the model's square input.

    The box may extend beyond the image, where it is padded with gray.
    """
    pin, corners = get_text_model_pin(config), [round(float(edge), 4) for edge in xyxy_normalized]

    def compute_embedding() -> Floats:
        tower = load_model(ImageTower, pin, config.device)
        size = tower.input_size
        return tower.embed_image(image.load_region(corners * image.box_scale, size, size))

    kind = f"crop-{get_model_identity(ImageTower, pin)}"
    return cache.get_array(kind, compute_cache_key(image.content_key, corners), compute_embedding)


def get_logit_parameters(cache: Cache, config: ProjectConfig) -> tuple[float, float]:
    """Return (scale, bias): scale * cosine + bias is the logit that a text describes a crop."""
    pin = get_text_model_pin(config)
    kind = f"crop-text-{get_model_identity(TextTower, pin)}"
    scale, bias = cache.get_array(kind, "logit", lambda: read_logit_parameters(Checkpoint(pin)))
    return float(scale), float(bias)
