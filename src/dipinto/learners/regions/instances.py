"""Stage 5: ranking of masks as whole instances of a class, which separates touching objects."""

import numpy as np
from scipy.special import expit

from dipinto.core import boxes
from dipinto.core.arrays import Floats
from dipinto.features.masks import MASKS_PER_PROMPT
from dipinto.learners.regions import grid
from dipinto.learners.regions.box_detection import RoiDetections, apply_box_voting
from dipinto.learners.regions.box_head import BoxRegressionHead
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.prompting import SegmenterOutput
from dipinto.learners.regions.proposals import Proposals, score_proposals
from dipinto.learners.regions.roi import ScoreMaps


def select_instances(
    maps: ScoreMaps,
    detections: RoiDetections,
    segmenter_output: SegmenterOutput | None,
    head: BoxRegressionHead,
    config: RegionsConfig,
) -> RoiDetections:
    """Replace each prompted class's detections with the best of them and of the masks."""
    if segmenter_output is None:
        return detections
    tables = [detections[~np.isin(detections.class_indices, segmenter_output.class_indices)]]
    for class_index in segmenter_output.class_indices:
        class_detections = detections[detections.class_indices == class_index]
        xyxy, embeddings, features = compute_instance_features(
            maps, class_detections, segmenter_output.proposals, head, config
        )
        logits = score_proposals(features, config.instance_weights)
        kept, voted_xyxy, is_nested = apply_box_voting(
            xyxy, logits, config.instance_nms_iou_threshold, config
        )
        offset = config.presence_weight * (class_detections.scores.max() - logits.max())
        scores = logits[kept] - config.instance_nested_penalty * is_nested + offset
        class_indices = np.full(len(kept), class_index)
        tables.append(RoiDetections(voted_xyxy, scores, class_indices, embeddings[kept]))
    return RoiDetections.concatenate_rows(tables)


def compute_instance_features(
    maps: ScoreMaps,
    detections: RoiDetections,
    segmented: Proposals,
    head: BoxRegressionHead,
    config: RegionsConfig,
) -> tuple[Floats, Floats, dict[str, Floats]]:
    """Describe one class's proposals: its `detections`, and the `segmented` masks that lie on it.

    Returns:
        Normalized boxes (n, 4), ROI embeddings (n, channels), and a feature (n,) for each key of
        `config.instance_weights`.
    """
    class_index = detections.class_indices[0]
    logits = maps.logits[class_index]
    foreground = expit(logits - min(0, logits.max() - 2))
    other_class = expit(np.delete(maps.logits, class_index, 0).max(0, initial=-9) - logits)
    box_masks = grid.compute_coverage(detections.xyxy, maps.shape) * np.minimum(2 * foreground, 1)
    is_pure = segmented.masks @ foreground > config.min_mask_purity * segmented.masks.sum(1) + 1e-3
    proposals = Proposals.concatenate_rows(
        [Proposals.from_patch_masks(detections.xyxy, box_masks), segmented[is_pure]]
    )
    xyxy, areas = grid.clamp_boxes(proposals.xyxy, maps.shape), proposals.masks.sum(1) + 1e-3
    class_indices = np.full(len(xyxy), class_index)
    roi_features, _, embeddings = maps.pool_rois(xyxy, class_indices)
    box_deltas, _ = head.predict_deltas(roi_features, class_indices)
    confidence = proposals.quality * proposals.stability
    purity = proposals.masks @ foreground / areas
    duplicates = np.clip((boxes.compute_iou(xyxy, xyxy) - 0.5) / 0.4, 0, 1) - np.eye(len(xyxy))
    detection_iou = boxes.compute_iou(xyxy, detections.xyxy)
    coverage = grid.compute_coverage(xyxy, maps.shape)
    features = {
        "intercept": np.ones(len(xyxy)),
        "detection_iou": (detection_iou * expit(detections.scores / 3)).max(1),
        "foreground_recall": coverage @ foreground / foreground.sum(),
        "other_class_probability": proposals.masks @ other_class / areas,
        "is_first_mask": 1.0 * (proposals.output_indices % MASKS_PER_PROMPT == 0),
        "duplicate_count": np.log1p(duplicates @ confidence),
        "is_part": (grid.compute_containment(xyxy) * confidence * purity**2).max(1),
        "box_delta_magnitude": 5 * np.abs(box_deltas).mean(1),
    }
    return xyxy, embeddings, features
