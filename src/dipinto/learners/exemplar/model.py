"""One class's trained model, and its responses in one image."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dipinto.core.arrays import Floats
from dipinto.learners.exemplar.feature_map import FeatureMap


@dataclass(frozen=True)
class ClassModel:
    """Linear filters on the backbone's features. The whitening is folded into them."""

    patch_count: int  # per image
    filters: Floats  # (channels, 1 + FILTER_COUNT): the patch classifier, then the template
    filter_bias: Floats  # (1 + FILTER_COUNT,)
    template_bias: float
    log_shape: Floats  # (2,): the examples' mean log size and log aspect ratio
    extent_deltas: Floats  # (4,): box deltas that every detection gets last
    # These tell the box head how far to trust the filters.
    example_count: int  # accepted boxes
    background_rms: float  # of the patch classifier's responses in background images
    background_peak: float  # the median of those images' highest responses


class ResponseMaps:
    """A model's filter responses in one image."""

    def __init__(self, model: ClassModel, feature_map: FeatureMap) -> None:
        self.model, self.feature_map, self.shape = model, feature_map, feature_map.shape
        responses = (feature_map.patches @ model.filters + model.filter_bias).T
        self.patch_scores: Floats = responses[0].reshape(self.shape)
        self.template: Floats = responses[1:].reshape(-1, *self.shape)
        self.peak = max(float(self.patch_scores.max()), 0.05)
        # Relative to the peak, because an unfamiliar instance responds weakly all over.
        self.mask: Floats = expit(12 * (self.patch_scores / np.float32(self.peak) - 0.5))
