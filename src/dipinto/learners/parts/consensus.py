"""The boxes on which several runs agree. This step is not in the paper.

Each run converges to its own extent: one cuts off the head, another includes a neighbor. Their
mean has less variance, and the cross-validation runs are needed anyway, to validate the model.
"""

from collections.abc import Sequence

import numpy as np

from dipinto.core.boxes import compute_iou
from dipinto.learners.parts.examples import Examples


def compute_consensus(runs: Sequence[Examples], iou_threshold: float) -> Examples:
    """Return the mean box in each image where a majority of its boxes, at least two, overlap."""
    examples = Examples.concatenate_rows(runs)
    mean_boxes = {}
    for image_index in dict.fromkeys(examples.image_indices.tolist()):
        xyxy = examples.xyxy[examples.image_indices == image_index]
        ious = compute_iou(xyxy, xyxy)
        is_inlier = ious[ious.sum(1).argmax()] > iou_threshold
        if is_inlier.sum() > max(1, len(xyxy) / 2):
            mean_boxes[image_index] = xyxy[is_inlier].mean(0)
    xyxy = np.reshape(list(mean_boxes.values()), (-1, 4))
    return Examples(np.array(list(mean_boxes), np.int64), xyxy, np.zeros(len(xyxy), np.bool_))
