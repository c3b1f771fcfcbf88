"""Section 6: annotation of a new image with the trained models.

Departures: instances are scored against the model's background strength instead of being cut at
twice the training threshold, and each gets a box.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dipinto.core.arrays import Array, Ints
from dipinto.core.boxes import apply_nms, clip_boxes
from dipinto.core.images import LazyImage
from dipinto.features.keypoints import (
    SPARSE_KEYPOINTS,
    KeypointDensity,
    Keypoints,
    extract_keypoints,
)
from dipinto.learners.graph.appearance_model import AppearanceModel, Graph
from dipinto.learners.graph.codebook import Codebook
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.energy import EnergyParameters
from dipinto.learners.graph.image_representation import build_points
from dipinto.learners.graph.instance_detection import detect_instances
from dipinto.learners.graph.validation import validate_graph_tensors
from dipinto.learners.protocol import RawDetections
from dipinto.store.cache import Cache
from dipinto.store.schema import graph as schema


@dataclass(frozen=True)
class GraphDetector:
    """The appearance models of all targets. `codebook` may be None only if there are none."""

    config: GraphConfig
    models: Sequence[AppearanceModel] = ()
    codebook: Codebook | None = None
    energy: EnergyParameters = EnergyParameters()  # noqa: RUF009

    def detect(self, image: LazyImage, cache: Cache) -> RawDetections:
        """Return the boxes in descending score order, with no threshold."""
        if not self.models:
            return RawDetections(np.empty((0, 4)), np.empty(0), np.empty(0, np.int64))
        keypoints = extract_keypoints(image, cache, self.config.keypoint_density)
        return self.match_keypoints(keypoints, image)

    def match_keypoints(self, keypoints: Keypoints, image: LazyImage) -> RawDetections:
        """`detect`, given the image's SIFT keypoints."""
        assert self.codebook is not None
        points = build_points(keypoints, self.codebook, self.config.neighbor_count)
        image_indices, rows = np.zeros(1, np.int64), [np.empty((0, 6))]
        for model in self.models:
            instances = detect_instances(
                model.graph, points, image_indices, self.energy, self.config.max_instances
            )
            if len(instances):
                xyxy = model.compute_boxes(instances, points)
                scores = instances.compute_scores(model.background_strength)
                rows.append(np.column_stack([xyxy, scores, np.full(len(xyxy), model.target_index)]))
        table = np.concatenate(rows)
        xyxy, scores = clip_boxes(table[:, :4], image.width, image.height), table[:, 4]
        # A coordinate offset per target restricts NMS to the boxes of one target.
        offsets = table[:, 5:] * (image.width + 1)
        kept = apply_nms(xyxy + offsets, scores, self.config.nms_iou_threshold)
        return RawDetections(xyxy[kept], scores[kept], table[kept, 5].astype(np.int64))

    def get_target_indices(self) -> Mapping[str, Ints]:
        """Return each model's target index, under the key of the tensor that stores them."""
        target_indices = [model.target_index for model in self.models]
        return {schema.TARGET_INDICES_KEY: np.array(target_indices, np.int64)}

    def to_tensors(self) -> Mapping[str, Array]:
        """Return the trained parameters as contiguous arrays. Of the config, only the density."""
        if not self.models or self.codebook is None:
            return self.get_target_indices()
        outlines = np.array([model.outline for model in self.models], np.complex128)
        background_strengths = [model.background_strength for model in self.models]
        tensors: dict[str, Array] = {
            **self.get_target_indices(),
            schema.BACKGROUND_STRENGTHS_KEY: np.array(background_strengths),
            schema.OUTLINES_KEY: outlines.view(float),
            schema.ENERGY_KEY: np.array([getattr(self.energy, a) for a in schema.ENERGY_LAYOUT]),
            schema.CODEBOOK_MEAN_KEY: self.codebook.mean,
            schema.CODEBOOK_AXES_KEY: self.codebook.axes,
            schema.CODEBOOK_CENTERS_KEY: self.codebook.centers,
            schema.KEYPOINT_DENSITY_KEY: np.array(self.config.keypoint_density, np.int64),
        }
        for index, model in enumerate(self.models):
            for attribute, value in model.graph._asdict().items():
                tensors[schema.format_graph_key(index, attribute)] = np.ascontiguousarray(value)
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array], config: GraphConfig) -> Self:
        """Invert `to_tensors`. Raises `ValueError` that names an invalid tensor."""
        validate_graph_tensors(tensors)
        models = [
            AppearanceModel(
                target_index,
                _read_graph(tensors, index),
                float(tensors[schema.BACKGROUND_STRENGTHS_KEY][index]),
                tensors[schema.OUTLINES_KEY][index].view(np.complex128),
            )
            for index, target_index in enumerate(tensors[schema.TARGET_INDICES_KEY].tolist())
        ]
        if not models:
            return cls(config)
        codebook = Codebook(
            tensors[schema.CODEBOOK_MEAN_KEY],
            tensors[schema.CODEBOOK_AXES_KEY],
            tensors[schema.CODEBOOK_CENTERS_KEY],
        )
        energy = zip(schema.ENERGY_LAYOUT, tensors[schema.ENERGY_KEY].tolist(), strict=True)
        density = tensors.get(schema.KEYPOINT_DENSITY_KEY, SPARSE_KEYPOINTS)
        config = replace(config, keypoint_density=KeypointDensity(*map(int, density)))
        return cls(config, models, codebook, EnergyParameters(**dict(energy)))


def _read_graph(tensors: Mapping[str, Array], model_index: int) -> Graph:
    # Copy, because Numba would compile every kernel a second time for read-only arrays.
    *arrays, alpha_color = (
        np.array(tensors[schema.format_graph_key(model_index, field)]) for field in Graph._fields
    )
    return Graph._make([*arrays, alpha_color.item()])
