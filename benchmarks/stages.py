"""What each stage of `regions` adds, as AP50 on the unseen images.

usage: python benchmarks/stages.py WORK [SET...]

Run accuracy.py first: the projects in WORK hold the cached features.
"""

import csv
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import sets

import dipinto
from dipinto.core.images import list_image_files, open_image
from dipinto.features.patches import extract_patches
from dipinto.learners.protocol import BoxAnnotation, RawDetections
from dipinto.learners.regions import grid, mil
from dipinto.learners.regions.config import DEFAULT_CONFIG
from dipinto.learners.regions.feature_map import whiten_patches
from dipinto.learners.regions.localization import localize_classes
from dipinto.learners.regions.training import collect_labels, train_detector
from dipinto.utils.parallel import map_threaded
from dipinto.workflow.image_scan import scan_images
from dipinto.workflow.training.inputs import build_training_set

PEAK_BOXES_PER_CLASS = 30


class PeakDetector:
    """Stages 1 and 2 alone: the box of each class's peak region."""

    def __init__(self, project_config, localization):
        self.project_config, self.localization = project_config, localization

    def detect(self, image, cache):
        dataset, config = self.localization.dataset, self.localization.config
        weights = self.localization.classifier.weights
        patches = extract_patches(image, cache, self.project_config, dataset.patch_count)
        feature_map = whiten_patches(patches, dataset.whitening)
        heatmaps = [mil.compute_heatmap(feature_map, scorer, config) for scorer in weights]
        xyxy = [
            grid.find_component(
                heatmap > config.peak_threshold, heatmap.argmax(), feature_map.shape
            )[0]
            for heatmap in heatmaps
        ]
        scores = np.sort(mil.score_patches(feature_map, weights, config))[:, -config.mil_top_k :]
        targets = np.array(dataset.target_indices)
        return RawDetections(np.array(xyxy) * image.box_scale, scores.mean(1), targets)


def load_true_boxes(set_name, training_set):
    image_indices = {Path(image.name).name: i for i, image in enumerate(training_set.images)}
    targets = {t.name: index for index, t in enumerate(training_set.targets) if t.is_base_class}
    with (sets.DATA / set_name / "truth-learn.csv").open(encoding="utf-8-sig", newline="") as file:
        return [
            BoxAnnotation(image_indices[image], targets[label], tuple(map(float, values[:4])))
            for image, label, *values in list(csv.reader(file))[1:]
            if label
        ]


def iterate_ablations(set_name, training_set):
    """Yield a title and a detector for each cumulative set of stages."""
    localization = localize_classes(training_set, DEFAULT_CONFIG)

    def train_ablation(pseudo_labels=(), *, segment_labels=True, segment_instances=False):
        # Only significant classes are segmented, so an empty `normalized_aps` disables that.
        source = localization if segment_labels else replace(localization, normalized_aps={})
        labeled_set = replace(training_set, pseudo_labels=pseudo_labels)
        unsegmented_targets = () if segment_instances else source.target_indices
        label_set = collect_labels(labeled_set, source)
        return train_detector(labeled_set, source, label_set, unsegmented_targets).detector

    peak_boxes = [
        box
        for class_index in range(len(localization.target_indices))
        for box in localization.compute_peak_boxes(class_index, PEAK_BOXES_PER_CLASS)
    ]
    yield "peaks", PeakDetector(training_set.config, localization)
    yield "+ detector", train_ablation(peak_boxes)
    yield "+ co-saliency", train_ablation(segment_labels=False)
    yield "+ SAM pseudo-labels", train_ablation()
    yield "+ SAM instances", train_ablation(segment_instances=True)
    yield "true boxes, stage 4", train_ablation(load_true_boxes(set_name, training_set))


def load_training_set(set_name, work_directory):
    """Return the training set of the project that accuracy.py made, with that project's cache."""
    project = dipinto.open(work_directory / set_name)
    scan, summary = scan_images(project.collection, project.store.cache), project.summary
    return build_training_set(scan, summary.categories, summary.config, project.store)


def compute_unseen_ap50(set_name, work_directory, training_set, detector):
    paths = list_image_files(sets.DATA / set_name / "unseen")
    images = [open_image(path, path.name) for path in paths]
    results = map_threaded(
        lambda image: detector.detect(image, training_set.cache), images, set_name
    )
    output_path = work_directory / f"{set_name}-stage.csv"
    with output_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "label", "score", "x0", "y0", "x1", "y1"])
        for image, result in zip(images, results, strict=True):
            for box, score, index in zip(
                result.xyxy, result.score, result.target_index, strict=True
            ):
                if training_set.targets[index].is_base_class:
                    writer.writerow([image.name, training_set.targets[index].name, score, *box])
    return sets.score(set_name, "unseen", output_path)["ap50"]


def main():
    work_directory = Path(sys.argv[1])
    for set_name in sys.argv[2:] or ("voc", "logos"):
        training_set = load_training_set(set_name, work_directory)
        ap50_by_stage = {
            title: compute_unseen_ap50(set_name, work_directory, training_set, detector)
            for title, detector in iterate_ablations(set_name, training_set)
        }
        print(set_name, ap50_by_stage, flush=True)


if __name__ == "__main__":
    main()
