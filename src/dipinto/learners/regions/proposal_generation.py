"""Stage 3: proposals for a class's object in one positive image."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.images import LazyImage
from dipinto.features.masks import MASKS_PER_PROMPT
from dipinto.learners.regions import grid
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.cosaliency import LocalizationMaps
from dipinto.learners.regions.proposals import Proposals, Segmenter, segment_prompts

PEAK_ROW, COSALIENT_ROW = 0, 2  # in the result of `_propose_components`
PROMPTS_PER_CLASS = 3  # the length of the result of `_build_prompts`


def generate_proposals(
    image: LazyImage,
    class_maps: Sequence[LocalizationMaps],
    segmenter: Segmenter | None,
    config: RegionsConfig,
) -> list[Proposals]:
    """Return proposals for each of `class_maps`. The segmenter encodes the image once for all."""
    class_components = [_propose_components(maps, config) for maps in class_maps]
    if not segmenter:
        return class_components
    prompts = [
        prompt
        for maps, components in zip(class_maps, class_components, strict=True)
        for prompt in _build_prompts(maps, components, config)
    ]
    focus_boxes = np.vstack([table.xyxy[[PEAK_ROW, COSALIENT_ROW]] for table in class_components])
    masks = segment_prompts(image, class_maps[0].shape, prompts, focus_boxes, segmenter, config)
    map_indices, indices = np.divmod(masks.output_indices, PROMPTS_PER_CLASS * MASKS_PER_PROMPT)
    masks = replace(masks, output_indices=indices)
    return [
        Proposals.concatenate_rows([components, masks[map_indices == map_index]])
        for map_index, components in enumerate(class_components)
    ]


def _propose_components(maps: LocalizationMaps, config: RegionsConfig) -> Proposals:
    """Return the peak's connected component at two heatmap and two co-saliency thresholds."""
    masks = [
        maps.heatmap > config.peak_threshold,
        maps.heatmap > config.background_threshold,
        *(maps.cosaliency > threshold for threshold in config.cosaliency_thresholds),
    ]
    components = [grid.find_component(mask, maps.peak_index, maps.shape) for mask in masks]
    return Proposals.from_patch_masks(*map(np.array, zip(*components, strict=True)))


def _build_prompts(
    maps: LocalizationMaps, components: Proposals, config: RegionsConfig
) -> list[Floats]:
    """Return the peak, farthest-point samples of the co-salient component, and its box."""
    mask = components.masks[COSALIENT_ROW]
    centers = grid.compute_patch_centers(np.arange(len(mask)), maps.shape)
    priority = mask * (maps.cosaliency.clip(1e-3, 1) * maps.attention) ** 2
    positions = centers * maps.shape[::-1]  # in patches
    squared_radii = ((positions - priority @ positions / priority.sum()) ** 2).sum(1)
    central_index = int(np.argmax(priority * np.exp(-8 * squared_radii / mask.sum())))
    selected = [maps.peak_index, central_index]
    while len(selected) < config.prompt_point_count:
        distances = np.linalg.norm(positions[:, None] - positions[selected], axis=2).min(1)
        selected.append(int(np.argmax(priority * (distances + 1e-3))))
    return [centers[[maps.peak_index]], centers[selected], components.xyxy[COSALIENT_ROW]]
