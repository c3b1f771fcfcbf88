"""The supervision of stage 4: pseudo-labels and reviewed boxes, on the patch grid."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from dipinto.core import boxes
from dipinto.core.arrays import Floats
from dipinto.learners.protocol import BoxAnnotation
from dipinto.learners.regions import grid
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.feature_dataset import FeatureDataset


@dataclass(frozen=True)
class InstanceLabels:
    """The instances of one class in one image."""

    xyxy: Floats  # (n, 4), normalized
    masks: Floats  # (n, patches)
    negative_weights: Floats  # (patches,) in [0, 1]: the confidence that a patch is background
    sample_weight: float = 1.0
    rejected_xyxy: Floats = field(default_factory=lambda: np.zeros((0, 4)))


LabelKey: TypeAlias = tuple[int, int]  # image index in the `FeatureDataset`, class index
LabelSet: TypeAlias = dict[LabelKey, InstanceLabels]


def encode_annotations(
    dataset: FeatureDataset,
    annotations: Sequence[BoxAnnotation],
    sample_weight: float,
    config: RegionsConfig,
) -> LabelSet:
    """Convert the annotations of the dataset's images and classes, and skip the others."""
    image_indices = {source: index for index, source in enumerate(dataset.source_indices.tolist())}
    class_indices = {target: index for index, target in enumerate(dataset.target_indices)}
    grouped: dict[LabelKey, tuple[list[Floats], list[Floats]]] = defaultdict(lambda: ([], []))
    for box in annotations:
        if box.target_index in class_indices and box.image_index in image_indices:
            image_index = image_indices[box.image_index]
            xyxy = np.array(box.xyxy) / dataset.images[image_index].box_scale
            grouped[image_index, class_indices[box.target_index]][box.is_positive].append(xyxy)
    label_set = {}
    for key, groups in grouped.items():
        rejected, accepted = (np.reshape(group, (-1, 4)) for group in groups)
        shape = dataset.get_grid_shape(key[0])
        # The border of an accepted box is background. Beyond it there may be another instance.
        borders = boxes.expand_boxes(accepted, config.box_border_margin)
        background = grid.compute_coverage(np.vstack([borders, rejected]), shape).max(0, initial=0)
        background = np.maximum(background, config.distant_negative_weight * bool(len(accepted)))
        masks = grid.compute_soft_masks(accepted, shape)
        label_set[key] = InstanceLabels(accepted, masks, background, sample_weight, rejected)
    return label_set


def decode_annotations(dataset: FeatureDataset, label_set: LabelSet) -> list[BoxAnnotation]:
    """Invert `encode_annotations` for the positive boxes."""
    return [
        BoxAnnotation(
            int(dataset.source_indices[image_index]),
            dataset.target_indices[class_index],
            tuple(xyxy.tolist()),
        )
        for (image_index, class_index), labels in label_set.items()
        for xyxy in labels.xyxy * dataset.images[image_index].box_scale
    ]
