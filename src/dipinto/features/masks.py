"""Object masks from SAM 2, prompted with points and boxes."""

import zlib
from collections.abc import Sequence

import numpy as np

from dipinto.core.arrays import Array, Floats
from dipinto.core.config import ProjectConfig
from dipinto.core.images import LazyImage
from dipinto.models.protocol import get_model_identity, load_model
from dipinto.models.sam2 import Sam2
from dipinto.models.sam2.interface import INPUT_SIZE
from dipinto.models.weights import get_segmenter_pin
from dipinto.store.cache import Cache, compute_cache_key

MASK_SIZE = INPUT_SIZE // 4
MASKS_PER_PROMPT = 3  # roughly the whole object, a part and a subpart
STABILITY_LOGIT_OFFSET = 1.0

MASK_DTYPE = np.dtype(
    [
        ("bits", np.uint8, (MASK_SIZE, MASK_SIZE // 8)),  # the mask, bit-packed along its rows
        ("quality", np.float32),  # the model's predicted IoU, in [0, 1]
        ("stability", np.float32),  # the IoU of the masks at logits of +offset and -offset
    ]
)


def predict_masks(
    image: LazyImage, prompts: Sequence[Floats], cache: Cache, config: ProjectConfig
) -> Array:
    """Return `MASK_DTYPE` records (prompts, MASKS_PER_PROMPT). A cache hit loads no model.

    Args:
        prompts: Each is a box (4,) or points inside one object (n, 2), normalized to [0, 1].
    """
    pin, prompts = get_segmenter_pin(config), [np.round(p * INPUT_SIZE) for p in prompts]
    compressed = cache.get_array(
        f"masks-{get_model_identity(Sam2, pin)}",
        compute_cache_key((image.content_key, [prompt.tolist() for prompt in prompts])),
        lambda: _compute_masks(image, prompts, load_model(Sam2, pin, config.device)),
    )
    records = np.frombuffer(zlib.decompress(compressed.tobytes()), MASK_DTYPE)
    return records.reshape(-1, MASKS_PER_PROMPT)


def _compute_masks(image: LazyImage, prompts: Sequence[Floats], model: Sam2) -> Array:
    """Return the zlib-compressed records, as uint8."""
    records = np.empty((len(prompts), MASKS_PER_PROMPT), MASK_DTYPE)
    predictions = model.segment_image(image.load(INPUT_SIZE, INPUT_SIZE), prompts)
    for record, (logits, predicted_ious) in zip(records, predictions, strict=True):
        inner_areas = (logits > STABILITY_LOGIT_OFFSET).sum((1, 2))
        outer_areas = (logits > -STABILITY_LOGIT_OFFSET).sum((1, 2))
        record["bits"] = np.packbits(logits > 0, axis=-1)
        record["quality"] = predicted_ious
        record["stability"] = inner_areas / outer_areas.clip(1)
    return np.frombuffer(zlib.compress(records.tobytes(), 1), np.uint8)
