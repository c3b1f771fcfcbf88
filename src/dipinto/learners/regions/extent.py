"""Stage 3: selection of the proposal that covers the whole object and nothing else.

The correct proposal contains the class's patches, leaves few of them just outside, is a stable
mask, and is not a part of a better proposal.
"""

import numpy as np
from scipy.special import softmax

from dipinto.core import boxes
from dipinto.core.arrays import Floats
from dipinto.learners.regions import grid
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.cosaliency import LocalizationMaps
from dipinto.learners.regions.proposals import Proposals, score_proposals


def select_extent(
    proposals: Proposals, maps: LocalizationMaps, foreground: Floats, config: RegionsConfig
) -> tuple[Floats, Floats]:
    """Return the box (4,) and mask (patches,) of the best proposal, averaged with similar ones.

    `foreground` (patches,) is each patch's probability of belonging to the object.
    """
    features = compute_extent_features(proposals, maps, foreground, config)
    probabilities = softmax(score_proposals(features, config.extent_weights))
    iou = boxes.compute_iou(proposals.xyxy, proposals.xyxy)
    best_index = np.argmax(iou @ probabilities)  # the highest expected IoU
    votes = probabilities * (iou[best_index] > config.extent_voting_iou_threshold)
    return votes @ proposals.xyxy / votes.sum(), votes @ proposals.masks / votes.sum()


def compute_extent_features(
    proposals: Proposals, maps: LocalizationMaps, foreground: Floats, config: RegionsConfig
) -> dict[str, Floats]:
    """Return a feature (proposals,) for each key of `config.extent_weights`."""
    xyxy, masks = proposals.xyxy, proposals.masks
    areas, box_masks = masks.sum(1) + 1e-3, grid.compute_coverage(xyxy, maps.shape)
    context_boxes = boxes.expand_boxes(xyxy, config.extent_context_margin)
    context = grid.compute_coverage(context_boxes, maps.shape)
    containment, confidence = (
        grid.compute_containment(xyxy),
        proposals.quality * proposals.stability,
    )
    purity = masks @ (maps.cosaliency > config.background_threshold) / areas
    return {
        "soft_iou": masks @ foreground / (areas + (context - masks).clip(0) @ foreground),
        "foreground_outside": (context - box_masks) @ foreground / (context @ foreground + 1e-3),
        "background_inside": 1 - purity,
        "stability": proposals.stability,
        "is_part": (containment * confidence * purity**2).max(1),
        "has_parts": (containment.T * confidence * (masks @ maps.heatmap.clip(0, 1)) / areas).max(
            1
        ),
        "box_fill": areas / (box_masks.sum(1) + 1e-3),
        "is_segmenter_mask": np.sign(proposals.quality),
        # The first of a prompt's masks is usually the largest. Here, of the peak prompt's only.
        "is_first_mask": (proposals.output_indices == 0).astype(float),
    }
