"""Stage 1: one image's patch features, whitened for the collection."""

from dataclasses import dataclass

from dipinto.core.arrays import Floats
from dipinto.features.patches import PatchFeatures
from dipinto.features.whitening import Whitening
from dipinto.learners.regions.grid import GridShape


@dataclass(frozen=True)
class FeatureMap:
    """An image's whitened patches, row by row."""

    shape: GridShape
    features: Floats  # (patches, channels), L2-normalized
    log_attention: Floats  # (patches,), 0 at the image's mean attention


def whiten_patches(patches: PatchFeatures, whitening: Whitening) -> FeatureMap:
    """Flatten and whiten the backbone's output."""
    row_count, column_count = patches.log_attention.shape
    features = whitening.whiten_features(patches.features.reshape(row_count * column_count, -1))
    return FeatureMap((row_count, column_count), features, patches.log_attention.ravel())
