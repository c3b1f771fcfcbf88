"""Stage 4 training: the patch classifier, then the box regression head on jittered boxes."""

from collections import defaultdict
from itertools import chain

import numpy as np

from dipinto.core import boxes
from dipinto.core.arrays import Floats, Ints
from dipinto.learners.regions import grid
from dipinto.learners.regions.box_detection import propose_boxes
from dipinto.learners.regions.box_head import BoxRegressionHead, train_box_head
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.feature_dataset import FeatureDataset
from dipinto.learners.regions.instance_labels import LabelSet
from dipinto.learners.regions.patch_classifier import PatchClassifier, train_patch_classifier
from dipinto.learners.regions.roi import ScoreMaps
from dipinto.utils.parallel import map_threaded


def train_box_detector(
    dataset: FeatureDataset, label_set: LabelSet, seed: int, config: RegionsConfig
) -> tuple[PatchClassifier, BoxRegressionHead]:
    """Train both models of stage 4. `label_set` must contain at least one positive box."""
    classifier = train_patch_classifier(dataset, label_set, seed, config)
    classes_by_image: dict[int, list[int]] = defaultdict(list)
    for (image_index, class_index), labels in label_set.items():
        if len(labels.xyxy):
            classes_by_image[image_index].append(class_index)
    total_weight = sum(labels.sample_weight * len(labels.xyxy) for labels in label_set.values())

    def sample_rois(image_index: int) -> list[tuple[Floats, Ints, Floats]]:
        rng, samples = np.random.default_rng([seed, image_index]), []
        feature_map, fold = dataset.get_feature_map(image_index), dataset.fold_indices[image_index]
        # Out-of-fold logits have the distribution that the head will see on new images.
        maps = ScoreMaps(feature_map, classifier.compute_logits(feature_map, fold))
        for class_index in classes_by_image[image_index]:
            labels = label_set[image_index, class_index]
            jitter_count = config.head_sample_size / total_weight * labels.sample_weight
            jittered = _sample_jittered_boxes(labels.xyxy, jitter_count, rng, config)
            xyxy = np.concatenate([jittered, propose_boxes(maps, class_index, config)])
            xyxy = grid.clamp_boxes(xyxy, maps.shape)
            iou = boxes.compute_iou(xyxy, labels.xyxy)
            box_deltas = (labels.xyxy[iou.argmax(1)] - xyxy) / grid.compute_box_sizes(xyxy)
            regression_targets = np.column_stack([box_deltas, iou.max(1)]).astype(np.float32)
            class_indices, rows = np.full(len(xyxy), class_index), iou.max(1) > config.head_min_iou
            roi_features = maps.pool_rois(xyxy, class_indices)[0]
            samples.append((roi_features[rows], class_indices[rows], regression_targets[rows]))
        return samples

    samples = chain(*map_threaded(sample_rois, list(classes_by_image), "Cutting windows"))
    roi_features, class_indices, targets = map(np.concatenate, zip(*samples, strict=True))
    class_count = len(dataset.target_indices)
    head = train_box_head(roi_features, class_indices, targets, class_count, seed, config)
    return classifier, head


def _sample_jittered_boxes(
    xyxy: Floats, jitter_count: float, rng: np.random.Generator, config: RegionsConfig
) -> Floats:
    """Return about `jitter_count` noisy copies of each box, within the config's bounds."""
    copy_count = int(np.clip(jitter_count, config.min_jitter_count, config.max_jitter_count))
    copies = np.repeat(xyxy, copy_count, axis=0)
    noise = rng.normal(size=copies.shape) * rng.uniform(*config.jitter_std_range, (len(copies), 1))
    return copies + noise * grid.compute_box_sizes(copies)
