"""Gain in unseen AP50 from 5, 10 and 20 review labels per class, a quarter of them corrections.

usage: python benchmarks/review.py WORK [SET...]

A SET is one in ../shared/data, or the path of a directory in that layout (default: vases, icons).
WORK/SET is its project, which is trained if missing and never modified: the review labels go into
a copy, WORK/SET-reviewed. A simulated reviewer labels the review queue from truth-learn.csv.
"""

import argparse
import csv
import os
import shutil
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from sets import DATA, score

import dipinto
from dipinto.core.boxes import compute_area, compute_intersection, compute_iou
from dipinto.core.detections import CORNERS
from dipinto.core.images import list_image_files, open_image
from dipinto.exports.csv import write_csv
from dipinto.store.cache import Cache
from dipinto.workflow.annotate import Annotator
from dipinto.workflow.stored_detectors import load_detectors

LABEL_BUDGETS = 5, 10, 20  # per class, cumulative, with an update after each
CORRECTION_FRACTION = 0.25
ACCEPT_IOU_THRESHOLD = 0.5
CORRECTION_IOU_THRESHOLD = 0.7  # a box below it is corrected while the budget lasts
SAME_OBJECT_THRESHOLD = 0.5  # intersection over the smaller box's area


def read_ground_truth(path):
    """Return the annotated file names, and rows (x0, y0, x1, y1, difficult) by label and file."""
    file_names, ground_truth = set(), defaultdict(lambda: defaultdict(list))
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            file_names.add(row["image"])
            if row["label"]:
                box = [float(row[column]) for column in (*CORNERS, "difficult")]
                ground_truth[row["label"]][row["image"]].append(box)
    return file_names, ground_truth


def simulate_action(review, detection, true_boxes, action_counts, budget):
    """Review `detection` against `true_boxes` (n, 5), and return the name of the action.

    The action is "skipped" if the remaining budget allows no correct one.
    """
    max_corrections = int(CORRECTION_FRACTION * budget)
    correction_budget = max_corrections - action_counts["corrected"]
    binary_count = action_counts["accepted"] + action_counts["rejected"]
    binary_budget = budget - max_corrections - binary_count
    box, true_xyxy = np.array([[detection[corner] for corner in CORNERS]]), true_boxes[:, :4]
    ious = compute_iou(box, true_xyxy)[0]
    min_areas = compute_area(true_xyxy).clip(0, compute_area(box))
    is_same_object = compute_intersection(box, true_xyxy)[0] >= SAME_OBJECT_THRESHOLD * min_areas
    if not is_same_object.any():
        if not binary_budget:
            return "skipped"
        review.reject(detection)
        return "rejected"
    match_index = np.argmax(ious * is_same_object)
    if true_boxes[match_index, 4]:
        return "skipped"
    if correction_budget and (ious[match_index] < CORRECTION_IOU_THRESHOLD or not binary_budget):
        review.adjust(detection, true_xyxy[match_index].tolist())
        action = "corrected"
    elif binary_budget and ious[match_index] >= ACCEPT_IOU_THRESHOLD:
        review.accept(detection)
        action = "accepted"
    else:
        return "skipped"
    true_boxes[match_index, 4] = 1  # mark it as difficult, so that it is not reviewed twice
    return action


def simulate_review(review, label, true_boxes, action_counts, budget):
    """Review the head of the queue for `label`, as the page does, until the budget is spent."""
    visited = set()
    while action_counts.total() - action_counts["skipped"] < budget:
        for detection in review.queue(label).iter_rows(named=True):
            file_name, key = Path(detection["image"]).name, tuple(detection.values())
            if file_name in true_boxes and key not in visited:
                visited.add(key)
                action = simulate_action(
                    review, detection, true_boxes[file_name], action_counts, budget
                )
                action_counts[action] += 1
                if action != "skipped":
                    break
        else:
            break


def run_benchmark(data_directory, work_directory):
    set_name = data_directory.name
    base_path, reviewed_path = work_directory / set_name, work_directory / f"{set_name}-reviewed"
    if not (base_path / "annotations.csv").exists():
        captions_path = data_directory / "learn" / "captions.csv"
        dipinto.learn(captions_path, base_path, names=data_directory / "names.txt", force=True)
    shutil.rmtree(reviewed_path, ignore_errors=True)
    # Hard links are a safe copy, because project files are replaced and never modified in place.
    ignore_mutable = shutil.ignore_patterns("*.lock", "verdicts.sqlite")
    shutil.copytree(base_path, reviewed_path, ignore=ignore_mutable, copy_function=os.link)

    def compute_unseen_ap50(project, budget):
        # Unlike `Project.annotate`, this caches the features from one stage to the next.
        summary, cache = project.summary, Cache(work_directory / "cache")
        detectors = load_detectors(project.store, summary.list_runs())
        annotator = Annotator(detectors, cache, summary.config, summary.fusions)
        paths = list_image_files(data_directory / "unseen")
        path = work_directory / f"{set_name}-unseen-{budget}.csv"
        write_csv(annotator.annotate(paths, lambda p: open_image(p, p.name), 0), path)
        return score(str(data_directory), "unseen", path)["ap50"]

    ap_before = compute_unseen_ap50(dipinto.open(reviewed_path), 0)
    review, action_counts = dipinto.review(reviewed_path), defaultdict(Counter)
    file_names, ground_truth = read_ground_truth(data_directory / "truth-learn.csv")
    true_boxes = {
        label: {name: np.reshape(boxes.get(name, []), (-1, 5)) for name in file_names}
        for label, boxes in ground_truth.items()
    }
    for budget in LABEL_BUDGETS:
        for label in ground_truth:
            simulate_review(review, label, true_boxes[label], action_counts[label], budget)
        start = time.process_time()
        project = review.learn(force=True)
        cpu_time = time.process_time() - start
        ap = compute_unseen_ap50(project, budget)
        print(
            f"{set_name}, {budget} labels for each of {len(ground_truth)} classes: unseen AP50"
            f" {ap_before:.1f} -> {ap:.1f} ({ap - ap_before:+.1f}), in {cpu_time:.1f} s of CPU;"
            f" {dict(sum(action_counts.values(), Counter()))}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("sets", nargs="*", default=["vases", "icons"])
    arguments = parser.parse_args()
    for name in arguments.sets:
        directory = DATA / name if (DATA / name).is_dir() else Path(name).resolve()
        run_benchmark(directory, arguments.work)
