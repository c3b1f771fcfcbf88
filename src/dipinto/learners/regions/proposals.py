"""Mask proposals on a patch grid, and the segmenter call that stages 3 and 5 share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import cv2
import numpy as np

from dipinto.core import boxes
from dipinto.core.array_table import ArrayTable
from dipinto.core.arrays import Array, Floats, Ints
from dipinto.core.config import ProjectConfig
from dipinto.core.images import LazyImage
from dipinto.features.masks import MASK_SIZE, predict_masks
from dipinto.learners.regions import grid
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.grid import GridShape
from dipinto.store.cache import Cache

Segmenter: TypeAlias = Callable[[LazyImage, Sequence[Floats]], Array]  # as `predict_masks`

FULL_IMAGE = np.array([0.0, 0.0, 1.0, 1.0])


@dataclass(frozen=True)
class Proposals(ArrayTable):
    """Candidate extents of an object."""

    xyxy: Floats  # (n, 4), normalized
    masks: Floats  # (n, patches): the fraction of each patch that is inside
    # (n,): MASKS_PER_PROMPT * prompt index + mask index, or -1 if not from the segmenter
    output_indices: Ints
    quality: Floats  # (n,): the segmenter's predicted IoU, or 0 if not from the segmenter
    stability: Floats  # (n,): likewise

    @classmethod
    def from_patch_masks(cls, xyxy: Floats, masks: Floats) -> Self:
        """Build proposals that do not come from the segmenter."""
        return cls(xyxy, masks, np.full(len(xyxy), -1), *np.zeros((2, len(xyxy))))


def score_proposals(features: Mapping[str, Floats], weights: Mapping[str, float]) -> Floats:
    """Return the weighted sum of proposal features, each (proposals,), as logits."""
    return np.asarray(np.sum([weight * features[key] for key, weight in weights.items()], axis=0))


def make_segmenter(cache: Cache, project_config: ProjectConfig) -> Segmenter:
    """Bind `predict_masks` to a project's cache and model."""
    return lambda image, prompts: predict_masks(image, prompts, cache, project_config)


def segment_prompts(
    image: LazyImage,
    shape: GridShape,
    prompts: Sequence[Floats],
    focus_boxes: Floats,
    segmenter: Segmenter,
    config: RegionsConfig,
) -> Proposals:
    """Return the non-empty masks for `prompts`, segmented in a crop around `focus_boxes` (n, 4).

    A prompt is a box (4,) or points (n, 2), normalized to the image.
    """
    crop = _select_crop(focus_boxes, shape, config)
    crop_prompts = [grid.map_points_to_crop(prompt, crop).clip(0, 1) for prompt in prompts]
    view = image if crop is FULL_IMAGE else image.crop_view(crop)
    outputs = segmenter(view, crop_prompts).ravel()
    indices = np.flatnonzero(outputs["bits"].any((1, 2)))
    xyxy = np.empty((len(indices), 4))
    masks = np.empty((len(indices), shape[0] * shape[1]), np.float32)
    for row, bits in enumerate(outputs["bits"][indices]):
        xyxy[row], masks[row] = _decode_mask(bits, crop, shape, config)
    scores = outputs["quality"][indices], outputs["stability"][indices]
    return Proposals(grid.map_boxes_from_crop(xyxy, crop), masks, indices, *scores)


def _select_crop(xyxy: Floats, shape: GridShape, config: RegionsConfig) -> Floats:
    """Zoom in on small objects. In the full image, the segmenter returns their carrier instead."""
    bounds = np.concatenate([xyxy[:, :2].min(0), xyxy[:, 2:].max(0)])
    longer_side = ((bounds[2:] - bounds[:2]) * shape[::-1]).max()
    min_side = np.sqrt(config.min_crop_area * shape[0] * shape[1])
    crop = grid.compute_square_crop(bounds, max(config.crop_scale, min_side / longer_side), shape)
    return crop if boxes.compute_area(crop) < config.max_crop_area else FULL_IMAGE


def _decode_mask(
    bits: Array, crop: Floats, shape: GridShape, config: RegionsConfig
) -> tuple[Floats, Floats]:
    """Return a packed mask's box, normalized to `crop`, and its coverage of the image's patches."""
    pixels = np.unpackbits(bits, axis=-1) > 0
    components, xyxy = grid.label_components(pixels, (MASK_SIZE, MASK_SIZE))
    areas = np.bincount(components + 1)[1:]
    is_kept = areas >= config.min_component_area * areas.max()
    mask = np.append(is_kept, 0).astype(np.float32)[components].reshape(MASK_SIZE, MASK_SIZE)
    canvas = np.zeros((4 * shape[0], 4 * shape[1]), np.float32)
    x0, y0, x1, y1 = np.rint(crop * (canvas.shape[::-1] * 2)).astype(int).tolist()
    canvas[y0:y1, x0:x1] = cv2.resize(mask, (x1 - x0, y1 - y0), interpolation=cv2.INTER_AREA)
    box = np.concatenate([xyxy[is_kept, :2].min(0), xyxy[is_kept, 2:].max(0)])
    coverage = cv2.resize(canvas, shape[::-1], interpolation=cv2.INTER_AREA)
    return box, np.asarray(coverage, np.float32).ravel()
