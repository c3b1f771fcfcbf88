"""The trained models, as a `protocol.Detector`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dipinto.core.arrays import Array, Ints
from dipinto.core.boxes import apply_nms
from dipinto.core.config import ProjectConfig
from dipinto.core.images import LazyImage
from dipinto.features.hog import CHANNELS, build_image_pyramid
from dipinto.learners.parts import dpm
from dipinto.learners.protocol import RawDetections
from dipinto.learners.tensors import (
    FLOAT,
    INTEGER,
    MAX_MAGNITUDE,
    MIN_POSITIVE,
    TensorSpec,
    validate_range,
    validate_tensors,
)
from dipinto.store.cache import Cache
from dipinto.store.schema.parts import MODEL_KEYS, PYRAMID_KEY

# These also apply to stored detectors, which have no `PartsConfig`.
PEAK_COUNT = 24  # prefilter peaks per model and image
NMS_IOU_THRESHOLD = 0.25
MAX_DETECTIONS = 8  # per target and image


@dataclass(frozen=True)
class PartsDetector:
    """The models by target index, and the pyramid parameters that they were trained with."""

    models: Mapping[int, dpm.Model]
    image_area: int
    levels_per_octave: int

    def detect(self, image: LazyImage, cache: Cache) -> RawDetections:
        """Return the ranked boxes. A pyramid is 2 MB and cheap to compute, so it is not cached."""
        blocks = [np.empty((0, 6))]
        if self.models:
            pyramid = build_image_pyramid(image, self.image_area, self.levels_per_octave)
            for target_index, model in self.models.items():
                placements = dpm.detect_placements(model, pyramid, PEAK_COUNT)
                xyxy = pyramid.compute_boxes(placements.positions, model.shape)
                kept = apply_nms(xyxy, placements.scores, NMS_IOU_THRESHOLD)
                top = placements[kept].select_top(MAX_DETECTIONS)
                xyxy = pyramid.compute_boxes(top.positions, model.shape)
                blocks.append(np.column_stack([xyxy, top.scores, np.full(len(top), target_index)]))
        table = np.concatenate(blocks)
        return RawDetections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64))

    def to_tensors(self) -> Mapping[str, Array]:
        """Return the pyramid parameters and each model's arrays, by stored key."""
        return {PYRAMID_KEY: np.array([self.image_area, self.levels_per_octave])} | {
            key.format(target_index): np.array(getattr(model, attribute), order="C")
            for target_index, model in self.models.items()
            for attribute, key in MODEL_KEYS.items()
        }

    def get_target_indices(self) -> Mapping[str, Ints]:
        """Return each model's target index, which is stored in its tensors' keys."""
        return {MODEL_KEYS["root"].format(index): np.array([index]) for index in self.models}


def load(tensors: Mapping[str, Array], config: ProjectConfig) -> PartsDetector:
    """Rebuild a detector from `to_tensors`. Raises `ValueError` that names an invalid tensor."""
    prefixes = {key.partition(".")[0] for key in tensors}
    target_indices = sorted(int(prefix) for prefix in prefixes if prefix.isdecimal())
    validate_tensors(tensors, _build_specs(target_indices))
    models = {
        index: dpm.Model(**{name: tensors[key.format(index)] for name, key in MODEL_KEYS.items()})
        for index in target_indices
    }
    for index, model in models.items():
        # Each part must lie inside the root, at twice its resolution.
        max_anchor = tuple((2 * np.array(model.shape) - model.parts.shape[1:3]).tolist())
        validate_range(MODEL_KEYS["anchors"].format(index), model.anchors, 0, max_anchor)
    return PartsDetector(models, *tensors[PYRAMID_KEY].tolist())


def _build_specs(target_indices: list[int]) -> dict[str, TensorSpec]:
    specs = {PYRAMID_KEY: TensorSpec(INTEGER, (2,), minimum=(1000, 1), maximum=(10_000_000, 32))}
    # The distance transform divides by the quadratic costs.
    min_costs = (-MAX_MAGNITUDE, -MAX_MAGNITUDE, MIN_POSITIVE, MIN_POSITIVE)
    for index in target_indices:
        root_shape, part_count = (f"{index}.rows", f"{index}.columns", CHANNELS), f"{index}.parts"
        parts_shape = (part_count, f"{index}.part_rows", f"{index}.part_columns", CHANNELS)
        model_specs = {
            "prefilter": TensorSpec(FLOAT, root_shape),
            "root": TensorSpec(FLOAT, root_shape),
            "parts": TensorSpec(FLOAT, parts_shape, allow_empty=True),
            "anchors": TensorSpec(INTEGER, (part_count, 2), allow_empty=True),
            "deformation_costs": TensorSpec(
                FLOAT, (part_count, 4), minimum=min_costs, allow_empty=True
            ),
            "bias": TensorSpec(FLOAT, (1,)),
        }
        specs |= {key.format(index): model_specs[name] for name, key in MODEL_KEYS.items()}
    return specs
