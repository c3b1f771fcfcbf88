"""Detection of one class in one image: proposals, the box head, NMS and box voting."""

import numpy as np
from scipy.special import expit

from dipinto.core.arrays import Floats
from dipinto.core.boxes import compute_iou
from dipinto.learners.exemplar.box_head import BoxHead, get_delta_units, load_box_head
from dipinto.learners.exemplar.config import ExemplarConfig
from dipinto.learners.exemplar.feature_map import FeatureMap
from dipinto.learners.exemplar.model import ClassModel, ResponseMaps
from dipinto.learners.exemplar.proposals import propose_boxes
from dipinto.learners.exemplar.roi import RoiPooler
from dipinto.learners.exemplar.windows import clamp_boxes


def detect_boxes(
    model: ClassModel, feature_map: FeatureMap, config: ExemplarConfig, head: BoxHead | None = None
) -> tuple[Floats, Floats]:
    """Return at least one box (n, 4), and the logits (n,) that each is right, best first."""
    maps = ResponseMaps(model, feature_map)
    xyxy = propose_boxes(maps, config)
    pooler = RoiPooler(maps, xyxy)
    for _ in range(config.refinement_steps):
        xyxy, logits = (head or load_box_head()).refine_boxes(pooler.pool_rois(xyxy), xyxy)
    order = np.argsort(-logits, kind="stable")
    xyxy, logits = xyxy[order], logits[order]
    iou, kept = compute_iou(xyxy, xyxy), [0]
    for index, row in enumerate(iou.tolist()):
        if max(row[other] for other in kept) <= config.nms_iou_threshold:
            kept.append(index)
    votes = (iou[kept] > config.voting_iou_threshold) * (expit(logits) + 1e-9)
    voted = votes @ xyxy / votes.sum(1, keepdims=True)
    return clamp_boxes(voted + model.extent_deltas * get_delta_units(voted)), logits[kept]


def locate_peak(model: ClassModel, feature_map: FeatureMap) -> tuple[Floats, float]:
    """Return a box (4,) of the examples' shape at the highest patch response, and that response.

    This costs about a tenth of `detect_boxes`.
    """
    responses = feature_map.patches @ np.ascontiguousarray(model.filters[:, 0])
    row_count, column_count = feature_map.shape
    row, column = divmod(int(responses.argmax()), column_count)
    center = np.array([(column + 0.5) / column_count, (row + 0.5) / row_count])
    size, aspect = model.log_shape - [0, np.log(column_count / row_count)]
    half_size = np.exp([size + aspect / 2, size - aspect / 2]) / 2
    xyxy = np.concatenate([center - half_size, center + half_size]).clip(0, 1)
    return xyxy, float(responses.max() + model.filter_bias[0])
