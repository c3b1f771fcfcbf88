"""The hyperparameters of the ensemble."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dipinto.learners.regions.config import RegionsConfig

# A secondary detector's weight in a fused box, relative to `regions`. `parts` weighs more, because
# it is a member only if it supplied the pseudo-labels that `regions` was trained on.
BOX_FUSION_WEIGHTS = {"parts": 4.0, "graph": 1.5}


@dataclass(frozen=True)
class EnsembleConfig:
    """One set of defaults serves every collection."""

    regions: RegionsConfig = field(default_factory=RegionsConfig)

    # `graph` runs for a class whose top positives match each other keypoint for keypoint.
    match_test_box_count: int = 6
    min_match_rate: float = 0.5

    # `parts` is tried for a class whose MIL classifier is weak, and kept if nearly as good.
    parts_max_normalized_ap: float = 0.5
    parts_min_ap_ratio: float = 0.6  # of its normalized AP to the MIL classifier's
    parts_min_positives: int = 40
    parts_max_positives: int = 120
    parts_max_classes: int = 6

    # Fusion
    max_member_p_value: float = 0.001  # for a secondary detector to join
    fusion_iou_threshold: float = 0.35  # above it, two members have detected the same object
    agreed_box_probability: float = 0.9  # the minimum for a box that both members detect
    box_fusion_weights: Mapping[str, float] = field(default_factory=BOX_FUSION_WEIGHTS.copy)


DEFAULT_CONFIG = EnsembleConfig()
