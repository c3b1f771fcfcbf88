from dataclasses import replace

import numpy as np

from dipinto.core.boxes import compute_iou, expand_boxes
from dipinto.learners.parts import pseudo_label_training


def test_noisy_pseudo_labels_are_aligned_to_one_shape(training_set, lion_boxes, fast_config):
    config, rng = replace(fast_config, min_examples_per_split=2), np.random.default_rng(0)
    true_boxes = {lion.image_index: np.array([lion.xyxy]) for lion in lion_boxes}
    pseudo_labels = []
    for lion, (box,) in zip(lion_boxes, true_boxes.values(), strict=True):
        shrunk = expand_boxes(box, -0.12)  # like a box around the most discriminative patches
        noise = rng.normal(0, 0.1, 4) * (box[2] - box[0])
        pseudo_labels.append(replace(lion, xyxy=tuple(shrunk + noise)))

    def compute_median_iou(boxes):
        ious = [compute_iou(np.array([box.xyxy]), true_boxes[box.image_index]) for box in boxes]
        return np.median(ious)

    training_set = replace(training_set, pseudo_labels=pseudo_labels)
    aligned = pseudo_label_training.learn(training_set, {0: 0.5}, config).training_boxes
    assert compute_median_iou(aligned) > compute_median_iou(pseudo_labels) + 0.05
    assert pseudo_label_training.learn(training_set, {0: 1.1}, config).detector is None
