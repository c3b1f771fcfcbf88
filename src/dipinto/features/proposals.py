"""Class-agnostic region proposals, by hierarchical clustering of the patch grid.

This is selective search (Uijlings et al. 2013) with Ward's criterion on backbone features.
"""

from dataclasses import dataclass

import numpy as np

from dipinto.core.array_table import ArrayTable
from dipinto.core.arrays import Floats, Mask
from dipinto.core.boxes import apply_nms
from dipinto.features.whitening import fit_pca, normalize_l2

MIN_REGION_PATCHES = 4
NMS_IOU_THRESHOLD = 0.75
PROJECTED_CHANNELS = 64


@dataclass(frozen=True)
class RegionProposals(ArrayTable):
    """An image's regions, ordered by the cost of merging each with its nearest neighbor."""

    xyxy: Floats  # (n, 4), normalized; the first is the whole image
    masks: Mask  # (n, patches)


def propose_regions(features: Floats, max_count: int) -> RegionProposals:
    """Return up to `max_count` regions of a patch grid `features` (rows, columns, channels)."""
    from sklearn.cluster import ward_tree  # slow to import, and annotating does not need it
    from sklearn.feature_extraction.image import grid_to_graph

    row_count, column_count, channel_count = features.shape
    patches = features.reshape(-1, channel_count)
    mean, axes, _ = fit_pca(patches, min(PROJECTED_CHANNELS, channel_count))
    children, _, leaf_count, _, distances = ward_tree(
        normalize_l2((patches - mean) @ axes),
        connectivity=grid_to_graph(row_count, column_count),
        return_distance=True,
    )
    rows, columns = np.divmod(np.arange(leaf_count), column_count)
    # The far corner is negated, so that the union of two boxes is their minimum.
    corners = np.empty((2 * leaf_count - 1, 4))
    corners[:leaf_count] = np.column_stack([columns, rows, -columns - 1, -rows - 1])
    masks, merge_costs = np.eye(len(corners), leaf_count, dtype=bool), np.full(len(corners), np.inf)
    for node, (left, right), distance in zip(
        range(leaf_count, len(corners)), children.tolist(), distances, strict=True
    ):
        corners[node] = np.minimum(corners[left], corners[right])
        masks[node] = masks[left] | masks[right]
        merge_costs[left] = merge_costs[right] = distance
    regions = RegionProposals(np.abs(corners) / ([column_count, row_count] * 2), masks)
    nodes = np.flatnonzero(masks.sum(1) >= MIN_REGION_PATCHES)
    nodes = nodes[np.argsort(-merge_costs[nodes], kind="stable")[: 3 * max_count]]
    kept = apply_nms(regions.xyxy[nodes], merge_costs[nodes], NMS_IOU_THRESHOLD)
    return regions[nodes[kept[:max_count]]]
