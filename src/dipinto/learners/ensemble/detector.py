"""Fusion of several learners' detections."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from dipinto.core import boxes
from dipinto.core.arrays import Array, Floats, Ints
from dipinto.core.config import ProjectConfig
from dipinto.core.images import LazyImage
from dipinto.learners import regions
from dipinto.learners.ensemble.config import EnsembleConfig
from dipinto.learners.protocol import Detector, RawDetections
from dipinto.learners.registry import get_learner
from dipinto.learners.tensors import FLOAT, INTEGER, TensorSpec, require_tensor, validate_tensors
from dipinto.store.cache import Cache
from dipinto.store.schema.ensemble import BASE_TARGETS_KEY, CALIBRATION_KEYS, MEMBER_PREFIXES

PRIMARY_METHOD = "regions"  # detects every target; a class has at most one secondary detector
SCORE, BOX_PROBABILITY = 4, 5  # the columns of a detection table, after xyxy


@dataclass(frozen=True)
class EnsembleMember:
    """A detector and its score calibration."""

    detector: Detector
    calibration: Floats  # (targets, 2): slope and offset to a logit; 0 for a target not fused


@dataclass(frozen=True)
class EnsembleDetector:
    """The `protocol.Detector` of `auto`."""

    members: Mapping[str, EnsembleMember]  # by method
    base_targets: Ints  # (targets,): the index of each target's base class, which may be itself
    config: EnsembleConfig

    def detect(self, image: LazyImage, cache: Cache) -> RawDetections:
        """Return the primary detections, fused with those of each class's secondary detector."""
        primary = self.members[PRIMARY_METHOD]
        detections = primary.detector.detect(image, cache)
        table, additions = _tabulate_detections(detections), []
        target_indices = [detections.target_index]
        for method in sorted(self.members.keys() - {PRIMARY_METHOD}):
            member = self.members[method]
            secondary = member.detector.detect(image, cache)
            secondary_table = _tabulate_detections(secondary)
            for target_index in np.flatnonzero(member.calibration[self.base_targets, 0]):
                base_target = self.base_targets[target_index]
                rows = detections.target_index == target_index
                secondary_rows = secondary_table[secondary.target_index == base_target]
                table[rows], unmatched = _fuse_boxes(
                    _calibrate_rows(table[rows], primary.calibration[base_target]),
                    _calibrate_rows(secondary_rows, member.calibration[base_target]),
                    self.config.box_fusion_weights[method],
                    self.config,
                )
                if target_index == base_target:  # only the primary detector predicts poses
                    additions.append(unmatched)
                    target_indices.append(np.full(len(unmatched), base_target))
        table = np.concatenate([table, *additions])
        return RawDetections(
            table[:, :4], table[:, SCORE], np.concatenate(target_indices), table[:, BOX_PROBABILITY]
        )

    def get_target_indices(self) -> Mapping[str, Ints]:
        """Return the members' target indices and the row indices of `base_targets`, by key."""
        return {BASE_TARGETS_KEY: np.arange(len(self.base_targets))} | {
            MEMBER_PREFIXES[method] + key: indices
            for method, member in self.members.items()
            for key, indices in member.detector.get_target_indices().items()
        }

    def to_tensors(self) -> Mapping[str, Array]:
        """Return the arrays to store, by tensor key."""
        tensors: dict[str, Array] = {BASE_TARGETS_KEY: self.base_targets}
        for method, member in self.members.items():
            tensors[CALIBRATION_KEYS[method]] = member.calibration
            for key, array in member.detector.to_tensors().items():
                tensors[MEMBER_PREFIXES[method] + key] = array
        return tensors

    @classmethod
    def from_tensors(
        cls, tensors: Mapping[str, Array], project_config: ProjectConfig, config: EnsembleConfig
    ) -> Self:
        """Invert `to_tensors`. Raises `ValueError` that names an invalid tensor."""
        prefixes = {
            method: prefix
            for method, prefix in MEMBER_PREFIXES.items()
            if method == PRIMARY_METHOD
            or CALIBRATION_KEYS[method] in tensors
            or any(key.startswith(prefix) for key in tensors)
        }
        validate_tensors(
            {
                key: array
                for key, array in tensors.items()
                if not key.startswith((*prefixes.values(),))
            },
            {BASE_TARGETS_KEY: TensorSpec(INTEGER, ("targets",), index_into="targets")}
            | {CALIBRATION_KEYS[method]: TensorSpec(FLOAT, ("targets", 2)) for method in prefixes},
        )
        base_targets = tensors[BASE_TARGETS_KEY]
        is_idempotent = np.array_equal(base_targets[base_targets], base_targets)
        require_tensor(is_idempotent, BASE_TARGETS_KEY, "maps a target to a pose or style")
        members = {}
        for method, prefix in prefixes.items():
            arrays = {k.removeprefix(prefix): a for k, a in tensors.items() if k.startswith(prefix)}
            try:
                detector = (
                    regions.load(arrays, project_config, config=config.regions)
                    if method == PRIMARY_METHOD
                    else get_learner(method).load(arrays, project_config)
                )
            except ValueError as error:
                raise ValueError(f"{method} detector: {error}") from error
            members[method] = EnsembleMember(detector, tensors[CALIBRATION_KEYS[method]])
        return cls(members, base_targets, config)


def average_probabilities(first: Floats | float, second: Floats | float) -> Floats:
    """Return the mean of two probabilities, clipped so that its logit is finite."""
    return np.asarray(np.clip((first + second) / 2, 1e-12, 1 - 1e-12))


def _tabulate_detections(detections: RawDetections) -> Floats:
    """Return a detection table (n, 6): xyxy, `SCORE` and `BOX_PROBABILITY`."""
    box_probabilities = np.broadcast_to(detections.box_probability, detections.score.shape)
    return np.column_stack([detections.xyxy, detections.score, box_probabilities])


def _calibrate_rows(table: Floats, calibration: Floats) -> Floats:
    """Return a copy of a detection table whose `SCORE` is a probability."""
    probabilities = expit(calibration[0] * table[:, SCORE] + calibration[1])
    return np.column_stack([table[:, :4], probabilities + 1e-12, table[:, BOX_PROBABILITY]])


def _fuse_boxes(
    primary: Floats, secondary: Floats, secondary_weight: float, config: EnsembleConfig
) -> tuple[Floats, Floats]:
    """Match two results of `_calibrate_rows` greedily, by the sum of their probabilities.

    Returns:
        The `primary` rows, each averaged with its match if any, and the unmatched `secondary` rows.
        Their `SCORE` is a logit.
    """
    matches, is_unmatched = np.zeros_like(primary), np.ones(len(secondary), np.bool_)
    ious = boxes.compute_iou(primary[:, :4], secondary[:, :4])
    priorities = primary[:, SCORE, None] + secondary[:, SCORE]
    priorities *= ious > config.fusion_iou_threshold
    while priorities.any():
        row, column = np.unravel_index(priorities.argmax(), priorities.shape)
        matches[row], is_unmatched[column] = secondary[column], False
        priorities[row], priorities[:, column] = 0, 0
    match_weights = secondary_weight * matches[:, SCORE]
    fractions = match_weights / (match_weights + primary[:, SCORE])
    fused, unmatched = primary.copy(), secondary[is_unmatched]
    fused[:, :4] += fractions[:, None] * (matches[:, :4] - primary[:, :4])
    fused[:, SCORE] = logit(average_probabilities(primary[:, SCORE], matches[:, SCORE]))
    unmatched[:, SCORE] = logit(average_probabilities(0.0, unmatched[:, SCORE]))
    # A match with a probability below 0.5 is weak evidence, and gives only part of the gain.
    gains = np.maximum(config.agreed_box_probability - primary[:, BOX_PROBABILITY], 0)
    fused[:, BOX_PROBABILITY] += gains * np.minimum(2 * matches[:, SCORE], 1)
    return fused, unmatched
