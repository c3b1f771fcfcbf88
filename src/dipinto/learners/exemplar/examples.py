"""The training input of one class."""

from collections.abc import Sequence
from dataclasses import dataclass

from dipinto.core.arrays import Floats
from dipinto.learners.exemplar.feature_map import FeatureMap


@dataclass(frozen=True)
class ExampleImage:
    """An image's patch features, and its labeled boxes for one class."""

    feature_map: FeatureMap
    accepted: Floats  # (n, 4)
    rejected: Floats  # (m, 4)


@dataclass(frozen=True)
class Background:
    """The collection's patch statistics, and unlabeled images that supply negatives."""

    mean: Floats  # (channels,)
    covariance: Floats  # (channels, channels), shrunk
    whitening: Floats  # (channels, k), for the template
    images: Sequence[FeatureMap]
    lacks_class: bool  # whether the captions of `images` are known not to mention the class
