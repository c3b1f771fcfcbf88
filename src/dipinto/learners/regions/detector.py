"""Inference with the trained stages, and their serialization."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from dipinto.core.arrays import Array, Ints
from dipinto.core.config import ProjectConfig
from dipinto.core.images import LazyImage
from dipinto.features.patches import extract_patches
from dipinto.features.whitening import Whitening
from dipinto.learners.protocol import RawDetections
from dipinto.learners.regions.box_detection import RoiDetections, detect_boxes
from dipinto.learners.regions.box_head import OUTPUT_SIZE, BoxRegressionHead
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.feature_map import FeatureMap, whiten_patches
from dipinto.learners.regions.instances import select_instances
from dipinto.learners.regions.patch_classifier import PatchClassifier
from dipinto.learners.regions.poses import PoseClassifier
from dipinto.learners.regions.prompting import SegmenterOutput, prompt_segmenter
from dipinto.learners.regions.proposals import make_segmenter
from dipinto.learners.regions.roi import ROI_FEATURE_COUNT, ScoreMaps
from dipinto.learners.tensors import FLOAT, INTEGER, TensorSpec, require_tensor, validate_tensors
from dipinto.store.cache import Cache
from dipinto.store.schema.regions import (
    BOX_HEAD_KEYS,
    PATCH_CLASSIFIER_KEYS,
    PATCH_COUNT_KEY,
    POSE_CLASSIFIER_KEYS,
    SEGMENTED_CLASSES_KEY,
    TARGET_INDICES_KEY,
    WHITENING_KEYS,
)

TENSOR_SPECS = {
    TARGET_INDICES_KEY: TensorSpec(INTEGER, ("classes",), minimum=0),
    PATCH_COUNT_KEY: TensorSpec(INTEGER, (1,), minimum=16, maximum=10_000),
    SEGMENTED_CLASSES_KEY: TensorSpec(
        INTEGER, ("segmented",), index_into="classes", allow_empty=True
    ),
    # The mean of unit vectors.
    WHITENING_KEYS["mean"]: TensorSpec(FLOAT, ("channels",), minimum=-1, maximum=1),
    WHITENING_KEYS["matrix"]: TensorSpec(FLOAT, ("channels", "channels")),
    PATCH_CLASSIFIER_KEYS["weights"]: TensorSpec(FLOAT, ("models", "classes", "channels")),
    PATCH_CLASSIFIER_KEYS["bias"]: TensorSpec(FLOAT, ("models", "classes")),
    BOX_HEAD_KEYS["input_weights"]: TensorSpec(FLOAT, (ROI_FEATURE_COUNT, "hidden")),
    BOX_HEAD_KEYS["class_bias"]: TensorSpec(FLOAT, ("classes", "hidden")),
    BOX_HEAD_KEYS["hidden_weights"]: TensorSpec(FLOAT, ("hidden", "hidden")),
    BOX_HEAD_KEYS["hidden_bias"]: TensorSpec(FLOAT, ("hidden",)),
    BOX_HEAD_KEYS["output_weights"]: TensorSpec(FLOAT, ("hidden", OUTPUT_SIZE)),
    BOX_HEAD_KEYS["output_bias"]: TensorSpec(FLOAT, (OUTPUT_SIZE,)),
    POSE_CLASSIFIER_KEYS["target_indices"]: TensorSpec(
        INTEGER, ("poses",), minimum=0, allow_empty=True
    ),
    POSE_CLASSIFIER_KEYS["class_indices"]: TensorSpec(
        INTEGER, ("poses",), index_into="classes", allow_empty=True
    ),
    POSE_CLASSIFIER_KEYS["weights"]: TensorSpec(FLOAT, ("poses", "channels + 1"), allow_empty=True),
}


@dataclass(frozen=True)
class RegionsDetector:
    """The `protocol.Detector` of this learner."""

    target_indices: Ints  # (classes,)
    patch_count: int  # per image
    segmented_classes: Ints  # the class indices that stage 5 runs for
    whitening: Whitening
    patch_classifier: PatchClassifier
    box_head: BoxRegressionHead
    pose_classifier: PoseClassifier
    project_config: ProjectConfig
    config: RegionsConfig

    def detect(self, image: LazyImage, cache: Cache) -> RawDetections:
        """Return the boxes of every class and pose, in pixels."""
        detections = self.detect_classes(image, cache)
        pose_rows, pose_targets = self.pose_classifier.predict_poses(detections)
        rows = np.concatenate([np.arange(len(detections)), pose_rows])
        targets = np.concatenate([self.target_indices[detections.class_indices], pose_targets])
        return RawDetections(
            detections.xyxy[rows] * image.box_scale, detections.scores[rows], targets
        )

    def detect_classes(
        self, image: LazyImage, cache: Cache, model_index: int = -1
    ) -> RoiDetections:
        """Run stages 4 and 5. A fold index as `model_index` gives out-of-fold patch logits."""
        inputs = self.compute_instance_inputs(image, cache, model_index)
        return select_instances(*inputs, self.box_head, self.config)

    def compute_instance_inputs(
        self, image: LazyImage, cache: Cache, model_index: int
    ) -> tuple[ScoreMaps, RoiDetections, SegmenterOutput | None]:
        """Run stage 4 and the segmenter, which gives the first arguments of `select_instances`.

        The prompts always come from the last model, so that all models share the cached masks.
        """
        patches = extract_patches(image, cache, self.project_config, self.patch_count)
        feature_map = whiten_patches(patches, self.whitening)
        outputs = self._detect_boxes(feature_map, model_index)
        if not len(self.segmented_classes):
            return *outputs, None
        segmenter = make_segmenter(cache, self.project_config)
        final_outputs = outputs if model_index == -1 else self._detect_boxes(feature_map, -1)
        return *outputs, prompt_segmenter(
            image, *final_outputs, self.segmented_classes, segmenter, self.config
        )

    def _detect_boxes(
        self, feature_map: FeatureMap, model_index: int
    ) -> tuple[ScoreMaps, RoiDetections]:
        maps = ScoreMaps(
            feature_map, self.patch_classifier.compute_logits(feature_map, model_index)
        )
        class_indices = np.arange(len(self.target_indices))
        return maps, detect_boxes(maps, self.box_head, class_indices, self.config)

    def get_target_indices(self) -> Mapping[str, Ints]:
        """Return the target indices of the classes and of the poses, by tensor key."""
        return {
            TARGET_INDICES_KEY: self.target_indices,
            POSE_CLASSIFIER_KEYS["target_indices"]: self.pose_classifier.target_indices,
        }

    def to_tensors(self) -> Mapping[str, Array]:
        """Return the arrays to store, by tensor key."""
        tensors: dict[str, Array] = {
            TARGET_INDICES_KEY: self.target_indices,
            PATCH_COUNT_KEY: np.array([self.patch_count]),
            SEGMENTED_CLASSES_KEY: self.segmented_classes,
        }
        for component, keys in (
            (self.whitening, WHITENING_KEYS),
            (self.patch_classifier, PATCH_CLASSIFIER_KEYS),
            (self.box_head, BOX_HEAD_KEYS),
            (self.pose_classifier, POSE_CLASSIFIER_KEYS),
        ):
            tensors |= {key: getattr(component, attribute) for attribute, key in keys.items()}
        return {key: np.ascontiguousarray(array) for key, array in tensors.items()}

    @classmethod
    def from_tensors(
        cls, tensors: Mapping[str, Array], project_config: ProjectConfig, config: RegionsConfig
    ) -> Self:
        """Invert `to_tensors`. Raises `ValueError` that names an invalid tensor."""
        validate_tensors(tensors, TENSOR_SPECS)
        pose_key = POSE_CLASSIFIER_KEYS["weights"]
        column_count = len(tensors[WHITENING_KEYS["mean"]]) + 1
        is_valid = tensors[pose_key].shape[1] == column_count
        require_tensor(is_valid, pose_key, f"must have {column_count} columns")

        def read_attributes(keys: Mapping[str, str]) -> dict[str, Array]:
            return {attribute: tensors[key] for attribute, key in keys.items()}

        return cls(
            tensors[TARGET_INDICES_KEY],
            int(tensors[PATCH_COUNT_KEY][0]),
            tensors[SEGMENTED_CLASSES_KEY],
            Whitening(**read_attributes(WHITENING_KEYS)),
            PatchClassifier(**read_attributes(PATCH_CLASSIFIER_KEYS)),
            BoxRegressionHead(**read_attributes(BOX_HEAD_KEYS)),
            PoseClassifier(**read_attributes(POSE_CLASSIFIER_KEYS)),
            project_config,
            config,
        )
