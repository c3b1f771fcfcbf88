"""Reviewed boxes define a class's extent, such as the face rather than the whole figure."""

from collections import Counter, defaultdict

import numpy as np

from dipinto.core import boxes
from dipinto.learners.regions.box_detection import detect_boxes
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.detector import RegionsDetector
from dipinto.learners.regions.detector_training import train_box_detector
from dipinto.learners.regions.feature_dataset import FeatureDataset
from dipinto.learners.regions.instance_labels import InstanceLabels, LabelKey, LabelSet
from dipinto.learners.regions.instances import select_instances
from dipinto.learners.regions.roi import ScoreMaps
from dipinto.store.cache import Cache
from dipinto.utils.parallel import map_threaded


def drop_conflicting_classes(
    dataset: FeatureDataset,
    pseudo_labels: LabelSet,
    reviewed: LabelSet,
    seed: int,
    config: RegionsConfig,
) -> LabelSet:
    """Drop a class's pseudo-labels if most disagree with a detector trained on `reviewed` alone."""
    image_counts = Counter(index for (_, index), labels in reviewed.items() if len(labels.xyxy))
    keys = [key for key in pseudo_labels if image_counts[key[1]] >= config.min_reviewed_images]
    if not keys:
        return pseudo_labels
    classifier, head = train_box_detector(dataset, reviewed, seed, config)

    def check_agreement(key: LabelKey) -> bool:
        image_index, class_index = key
        feature_map = dataset.get_feature_map(image_index)
        maps = ScoreMaps(feature_map, classifier.compute_logits(feature_map))
        detections = detect_boxes(maps, head, np.array([class_index]), config)
        iou = boxes.compute_iou(detections.select_top_per_class().xyxy, pseudo_labels[key].xyxy)
        return bool(iou.max() > config.agreement_iou_threshold)

    votes: Counter[int] = Counter()
    agreements = map_threaded(check_agreement, keys, "Comparing with verdicts")
    for (_, class_index), is_consistent in zip(keys, agreements, strict=True):
        votes[class_index] += 1 if is_consistent else -1
    return {key: labels for key, labels in pseudo_labels.items() if votes[key[1]] >= 0}


def merge_reviewed_labels(
    pseudo_labels: LabelSet, reviewed: LabelSet, config: RegionsConfig
) -> LabelSet:
    """Overlay `reviewed`. An image with only rejections keeps the pseudo-labels that they miss."""
    merged = pseudo_labels | reviewed
    for key in pseudo_labels.keys() & reviewed.keys():
        labels, review = pseudo_labels[key], reviewed[key]
        rejection_iou = boxes.compute_iou(labels.xyxy, review.rejected_xyxy).max(1, initial=0)
        is_kept = rejection_iou <= config.rejection_iou_threshold
        if is_kept.any() and not len(review.xyxy):
            negative_weights = np.maximum(labels.negative_weights, review.negative_weights)
            merged[key] = InstanceLabels(
                labels.xyxy[is_kept], labels.masks[is_kept], negative_weights, labels.sample_weight
            )
    return merged


def find_degraded_classes(
    dataset: FeatureDataset, detector: RegionsDetector, label_set: LabelSet, cache: Cache
) -> list[int]:
    """Return the classes whose IoU with `label_set` is lower after stage 5 than before it.

    The segmenter is biased towards whole objects, which may not be the class's extent.
    """
    config = detector.config
    keys_by_class: dict[int, list[LabelKey]] = {index: [] for index in detector.segmented_classes}
    for key, labels in label_set.items():
        if key[1] in keys_by_class and len(labels.xyxy):
            keys_by_class[key[1]].append(key)
    keys = [
        key
        for class_keys in keys_by_class.values()
        if len(class_keys) >= config.min_reviewed_images
        for key in class_keys[: config.max_segmenter_validation_images]
    ]

    def compute_iou_gain(key: LabelKey) -> float:
        image_index, class_index = key
        image, fold = dataset.images[image_index], dataset.fold_indices[image_index]
        maps, detections, segmenter_output = detector.compute_instance_inputs(image, cache, fold)
        instances = select_instances(maps, detections, segmenter_output, detector.box_head, config)
        top_boxes = (t.select_top_per_class().xyxy[[class_index]] for t in (detections, instances))
        before, after = (boxes.compute_iou(box, label_set[key].xyxy).max() for box in top_boxes)
        return float(after - before)

    total_gains: dict[int, float] = defaultdict(float)
    gains = map_threaded(compute_iou_gain, keys, "Trying the segmenter")
    for (_, class_index), gain in zip(keys, gains, strict=True):
        total_gains[class_index] += gain
    return [class_index for class_index, gain in total_gains.items() if gain < 0]
