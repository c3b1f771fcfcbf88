"""A class's own extent. The box head favors object outlines, and a user may draw otherwise."""

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.boxes import compute_iou
from dipinto.learners.exemplar.box_head import get_delta_units
from dipinto.learners.exemplar.config import ExemplarConfig


def measure_deltas(detected: Floats, accepted: Floats, config: ExemplarConfig) -> Floats:
    """Return the box deltas (n, 4) to each accepted box from its best overlapping detection.

    `detected` is sorted by descending score. An accepted box that none overlaps has no row.
    """
    overlaps = compute_iou(accepted, detected) >= config.same_object_iou_threshold
    matched = detected[overlaps.argmax(1)]
    return np.asarray((accepted - matched) / get_delta_units(matched))[overlaps.any(1)]


def estimate_extent_deltas(deltas: Floats, config: ExemplarConfig) -> Floats:
    """Return the mean (4,) of `deltas` (n, 4), less its standard error and a tolerance."""
    if len(deltas) < 2:
        return np.zeros(4)
    deltas = deltas.copy()
    deltas[:, ::2] = (deltas[:, 2:3] - deltas[:, :1]) * [-0.5, 0.5]  # the same for either facing
    mean, error = deltas.mean(0), deltas.std(0, ddof=1) / np.sqrt(len(deltas))
    return np.asarray(np.sign(mean) * np.maximum(np.abs(mean) - error - config.extent_tolerance, 0))
