"""The accuracy and speed of the exemplar learner, from each set's examples.csv and no caption.

usage: python benchmarks/exemplar.py CACHE [SET...] [--split learn|unseen] [--examples COUNT]

CACHE is a directory for patch features. The CPU times are those of training and scanning alone
only in a second run, when the features are cached. On `learn`, the examples' images count too.
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.special import expit
from sets import DATA, score

from dipinto.core.detections import CORNERS
from dipinto.core.images import list_image_files, open_image
from dipinto.learners import exemplar
from dipinto.learners.protocol import BoxAnnotation, Target, TrainingSet
from dipinto.store.cache import Cache
from dipinto.utils.parallel import map_threaded


def open_images(directory):
    return [open_image(path, path.name) for path in list_image_files(directory)]


def build_training_set(set_name, example_count, cache):
    images = open_images(DATA / set_name / "learn")
    image_indices, rows_by_label = {image.name: i for i, image in enumerate(images)}, {}
    with (DATA / set_name / "examples.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            rows_by_label.setdefault(row["label"], []).append(row)
    boxes = [
        BoxAnnotation(
            image_indices[Path(row["image"]).name], index, [float(row[c]) for c in CORNERS]
        )
        for index, rows in enumerate(rows_by_label.values())
        for row in rows[:example_count]
    ]
    targets, indices = list(map(Target, rows_by_label)), np.arange(len(images))
    labels = np.full((len(images), len(targets)), np.nan)
    return TrainingSet(images, targets, labels, indices, indices, cache=cache, reviewed_boxes=boxes)


def score_rows(set_name, split, rows):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "detections.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([["image", "label", "score", *CORNERS], *rows])
        return score(set_name, split, path, "--boxes")


def run_benchmark(set_name, split, example_count, cache):
    training_set = build_training_set(set_name, example_count, cache)
    images, targets = open_images(DATA / set_name / split), training_set.targets
    start = time.process_time()
    result = exemplar.learn(training_set)
    trained = time.process_time()
    detections = list(map_threaded(lambda i: result.detector.detect(i, cache), images, "Scanning"))
    scan_seconds = time.process_time() - trained
    rows = [
        (image.name, targets[index].name, probability, *xyxy)
        for image, raw in zip(images, detections, strict=True)
        for index, probability, xyxy in zip(
            raw.target_index, expit(raw.score), raw.xyxy, strict=True
        )
    ]
    ranked = score_rows(set_name, split, rows)
    confident = score_rows(set_name, split, [row for row in rows if row[2] >= 0.5])
    return (
        f"{set_name}: AP50 {ranked['ap50']}, image-level AP {ranked['tag']}; at 0.5, precision "
        f"{confident['box_precision']} and recall {confident['box_recall']}; "
        f"{len(result.failures)} of {len(targets)} names fail validation; CPU per name: "
        f"{(trained - start) / len(targets):.2f} s to train, "
        f"{1000 * scan_seconds / len(targets) / len(images):.1f} ms an image"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("sets", nargs="*", default=["thangka", "logos", "voc"])
    parser.add_argument("--split", choices=["learn", "unseen"], default="unseen")
    parser.add_argument("--examples", type=int, default=5, help="the maximum for each name")
    arguments = parser.parse_args()
    for name in arguments.sets:
        line = run_benchmark(name, arguments.split, arguments.examples, Cache(arguments.cache))
        print(line, flush=True)
