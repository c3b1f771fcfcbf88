"""Inference with every class's model, and their serialization."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dipinto.core.arrays import Array, Ints
from dipinto.core.config import ProjectConfig
from dipinto.core.images import LazyImage
from dipinto.features.patches import extract_patches
from dipinto.learners.exemplar.config import ExemplarConfig
from dipinto.learners.exemplar.detection import detect_boxes
from dipinto.learners.exemplar.feature_map import FeatureMap
from dipinto.learners.exemplar.model import ClassModel
from dipinto.learners.exemplar.windows import FILTER_COUNT
from dipinto.learners.protocol import RawDetections
from dipinto.learners.tensors import FLOAT, INTEGER, TensorSpec, validate_tensors
from dipinto.store.cache import Cache
from dipinto.store.schema.exemplar import MODEL_KEYS, TARGET_INDICES_KEY

TENSOR_SPECS = {
    TARGET_INDICES_KEY: TensorSpec(INTEGER, ("classes",), minimum=0),
    MODEL_KEYS["patch_count"]: TensorSpec(INTEGER, ("classes",), minimum=16, maximum=10_000),
    MODEL_KEYS["filters"]: TensorSpec(FLOAT, ("classes", "channels", 1 + FILTER_COUNT)),
    MODEL_KEYS["filter_bias"]: TensorSpec(FLOAT, ("classes", 1 + FILTER_COUNT)),
    MODEL_KEYS["template_bias"]: TensorSpec(FLOAT, ("classes",)),
    MODEL_KEYS["log_shape"]: TensorSpec(FLOAT, ("classes", 2), minimum=-20, maximum=20),
    MODEL_KEYS["extent_deltas"]: TensorSpec(FLOAT, ("classes", 4)),
    MODEL_KEYS["example_count"]: TensorSpec(INTEGER, ("classes",), minimum=1),
    MODEL_KEYS["background_rms"]: TensorSpec(FLOAT, ("classes",), minimum=0),
    MODEL_KEYS["background_peak"]: TensorSpec(FLOAT, ("classes",)),
}


@dataclass(frozen=True)
class ExemplarDetector:
    """The `protocol.Detector` of this learner. Its classes are independent of each other."""

    models: Mapping[int, ClassModel]  # by target index
    project_config: ProjectConfig
    config: ExemplarConfig

    def detect(self, image: LazyImage, cache: Cache) -> RawDetections:
        """Return the boxes of every class, in pixels. A score is the logit of a right box."""
        features = {
            count: FeatureMap.from_patches(
                extract_patches(image, cache, self.project_config, count)
            )
            for count in {model.patch_count for model in self.models.values()}
        }
        boxes, logits = zip(
            *(detect_boxes(m, features[m.patch_count], self.config) for m in self.models.values()),
            strict=True,
        )
        targets = np.repeat(list(self.models), list(map(len, logits)))
        return RawDetections(
            np.concatenate(boxes) * image.box_scale, np.concatenate(logits), targets
        )

    def get_target_indices(self) -> Mapping[str, Ints]:
        """Return the target indices of the classes, by tensor key."""
        return {TARGET_INDICES_KEY: np.array(list(self.models))}

    def to_tensors(self) -> Mapping[str, Array]:
        """Return the arrays to store, by tensor key."""
        return dict(self.get_target_indices()) | {
            key: np.array([getattr(model, attribute) for model in self.models.values()])
            for attribute, key in MODEL_KEYS.items()
        }

    @classmethod
    def from_tensors(
        cls, tensors: Mapping[str, Array], project_config: ProjectConfig, config: ExemplarConfig
    ) -> Self:
        """Invert `to_tensors`. Raises `ValueError` that names an invalid tensor."""
        validate_tensors(tensors, TENSOR_SPECS)

        def read_value(key: str, row: int) -> Any:
            return tensors[key][row] if tensors[key].ndim > 1 else tensors[key][row].item()

        models = {
            target_index: ClassModel(**{a: read_value(key, row) for a, key in MODEL_KEYS.items()})
            for row, target_index in enumerate(tensors[TARGET_INDICES_KEY].tolist())
        }
        return cls(models, project_config, config)
