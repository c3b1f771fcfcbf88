"""The `graph` learner: accuracy, the comparison of the paper's Figure 2, and speed.

usage: python benchmarks/graph.py [SET...] [--work DIR] [--reuse] [--shuffle] [--brief] [--seed N]

Training is timed on all cores, with whatever the project's cache contains. Matching is timed in
CPU time, on one thread.
"""

import argparse
import json
import resource
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import polars as pl
from sets import DATA, score
from threadpoolctl import threadpool_limits

import dipinto
from dipinto.core.images import list_image_files, open_image
from dipinto.evaluation.metrics import compute_average_precision
from dipinto.exports.csv import write_csv
from dipinto.features.keypoints import extract_keypoints
from dipinto.learners import graph
from dipinto.learners.graph.image_representation import build_points
from dipinto.store.cache import Cache
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD

TARGET_PRECISION = 0.92


def time_training(set_name, project_directory, seed, shuffle):
    source = DATA / set_name / "learn" / "captions.csv"
    if shuffle:
        table = pl.read_csv(source).with_columns(
            pl.col("caption").shuffle(seed), image=f"{source.parent}/" + pl.col("image")
        )
        source = project_directory.with_suffix(".csv")
        table.write_csv(source)
    names_file = DATA / set_name / "names.txt"
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    dipinto.learn(
        source, project_directory, names=names_file, method="graph", seed=seed, force=True
    )
    return {
        "seconds": round(time.perf_counter() - wall_start),
        "cpu seconds": round(time.process_time() - cpu_start),
        "peak GB so far": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2),
    }


def measure_accuracy(set_name, project):
    detections = project.annotate(DATA / set_name / "unseen", min_score=0)
    path = project.path.with_suffix(".unseen.csv")
    write_csv(detections, path)
    metrics = score(set_name, "unseen", path)
    path = project.path.with_suffix(".thresholded.csv")
    detections.table.filter(pl.col("score") >= DEFAULT_SCORE_THRESHOLD).write_csv(path)
    thresholded = score(set_name, "unseen", path)
    return metrics | {key: thresholded[key] for key in ("precision", "recall")}


def score_bag_of_features(model_graph, points, is_neighbor, energy):
    """Return the highest total vertex reward in one neighborhood, ignoring the graph's edges."""
    a, b = model_graph.features.astype(np.float32), points.features.astype(np.float32)
    squared_distances = (b**2).sum(1)[:, None] - 2 * b @ a.T + (a**2).sum(1)
    rewards = -energy.delta_v - energy.alpha_f * squared_distances
    m, i = np.nonzero(rewards > 0)
    is_indexed = (model_graph.cluster_indices[i] == points.cluster_indices[m, None]).any(1)
    m, i = m[is_indexed], i[is_indexed]
    color_errors = ((model_graph.colors[i] - points.colors[m]) ** 2).sum(1)
    match_rewards = rewards[m, i] - model_graph.alpha_color * color_errors
    match_indices, centers = np.nonzero(is_neighbor[m])
    best_rewards = np.zeros_like(rewards)
    np.maximum.at(best_rewards, (centers, i[match_indices]), match_rewards[match_indices])
    return best_rewards.sum(1).max(initial=0)


def count_ransac_inliers(template, scene):
    """Apply Lowe's ratio test and fit a similarity. Each argument is (positions, descriptors)."""
    if len(scene[1]) < 2:
        return 0
    pairs = cv2.BFMatcher().knnMatch(template[1], scene[1], k=2)
    matches = {a.trainIdx: a.queryIdx for a, b in pairs if a.distance < 0.8 * b.distance}
    if len(matches) < 3:
        return 0
    source, destination = template[0][list(matches.values())], scene[0][list(matches)]
    inliers = cv2.estimateAffinePartial2D(source, destination, ransacReprojThreshold=8)[1]
    return int(inliers.sum())


def build_templates(detector, images, image_labels, cache):
    """Return, per model, the keypoints of its top-scoring image: all, and those in its box."""
    image_templates, box_templates = [], []
    for model in detector.models:
        single_detector = replace(detector, models=[model])
        positives = [images[k] for k in np.flatnonzero(image_labels[:, model.target_index])[:30]]
        results = [(single_detector.detect(image, cache), image) for image in positives]
        detections, image = max(results, key=lambda pair: pair[0].score.max(initial=-np.inf))
        keypoints, box = (
            extract_keypoints(image, cache, detector.config.keypoint_density),
            detections.xyxy[detections.score.argmax()],
        )
        xy, descriptors = keypoints.xy, keypoints.compute_root_sift()
        is_inside = ((xy >= box[:2]) & (xy <= box[2:])).all(1)
        image_templates.append((xy, descriptors))
        box_templates.append((xy[is_inside], descriptors[is_inside]))
    return image_templates, box_templates


def compare_matchers(set_name, project):
    """Return the image-level accuracy of the graphs and the baselines, and their times."""
    labels = [result.name for result in project.outcomes]
    detector = project.store.load_tensors(
        "graph", partial(graph.load, config=project.summary.config)
    )
    models, cache, root = detector.models, project.store.cache, DATA / set_name
    rows = pl.read_csv(root / "learn" / "captions.csv").rows()
    images = [open_image(root / "learn" / path, path) for path, _ in rows]
    image_labels = np.array([[label in text.split(", ") for label in labels] for _, text in rows])
    image_templates, box_templates = build_templates(detector, images, image_labels, cache)
    target_indices = np.array([model.target_index for model in models])

    def score_bags(keypoints):
        points = build_points(keypoints, detector.codebook, detector.config.neighbor_count)
        is_neighbor = np.eye(len(keypoints), dtype=bool)  # indexed by (point, neighborhood center)
        is_neighbor[points.neighbor_indices, np.arange(len(keypoints))[:, None]] = True
        return np.array(
            [score_bag_of_features(m.graph, points, is_neighbor, detector.energy) for m in models]
        )

    # Like a graph's score, a bag's is relative to its highest scores in negative images.
    bag_scores = np.array(
        [
            score_bags(extract_keypoints(image, cache, detector.config.keypoint_density))
            for image in images
        ]
    )
    negative_scores = np.sort(bag_scores * ~image_labels[:, target_indices], axis=0)[::-1]
    background = negative_scores[1 : 1 + detector.config.background_count].mean(0)
    files = list_image_files(root / "unseen")
    methods = ("graph", "bag", "ransac, whole image", "ransac, boxed")
    scores = {method: np.full((len(files), len(labels)), -np.inf) for method in methods}
    seconds = dict.fromkeys(("sift", "graph", "opencv"), 0.0)

    def time_call(step, function, *arguments):
        start = time.thread_time()
        result = function(*arguments)
        seconds[step] += time.thread_time() - start
        return result

    for row, file in enumerate(files):
        image = open_image(file, file.name)
        keypoints = time_call(
            "sift", extract_keypoints, image, Cache(), detector.config.keypoint_density
        )
        detections = time_call("graph", detector.match_keypoints, keypoints, image)
        np.maximum.at(scores["graph"][row], detections.target_index, detections.score)
        np.maximum.at(scores["bag"][row], target_indices, score_bags(keypoints) / background)
        scene = keypoints.xy, keypoints.compute_root_sift()
        inlier_counts = [count_ransac_inliers(template, scene) for template in image_templates]
        np.maximum.at(scores["ransac, whole image"][row], target_indices, inlier_counts)
        inlier_counts = [time_call("opencv", count_ransac_inliers, t, scene) for t in box_templates]
        np.maximum.at(scores["ransac, boxed"][row], target_indices, inlier_counts)
    truth = set(pl.read_csv(root / "truth-unseen.csv").select("image", "label").rows())
    is_present = np.array([[(file.name, label) in truth for label in labels] for file in files])
    return {
        "models": len(models),
        "figure 2": {method: evaluate_ranking(scores[method], is_present) for method in methods},
        "ms an image": {step: round(1000 * s / len(files), 1) for step, s in seconds.items()},
    }


def evaluate_ranking(scores, is_present):
    """Return the mean AP over classes, and the pooled recall at TARGET_PRECISION."""
    class_aps = [
        compute_average_precision(truth[np.argsort(-class_scores, kind="stable")], truth.sum())
        for class_scores, truth in zip(scores.T, is_present.T, strict=True)
    ]
    true_positives = np.cumsum(is_present.ravel()[np.argsort(-scores.ravel(), kind="stable")])
    is_precise = true_positives >= TARGET_PRECISION * np.arange(1, len(true_positives) + 1)
    recall = true_positives[is_precise].max(initial=0) / is_present.sum()
    return {"ap": round(100 * np.mean(class_aps), 1), "recall": round(100 * recall, 1)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["logos", "snacks"])
    parser.add_argument("--work", type=Path, help="keep the projects in this directory")
    parser.add_argument("--reuse", action="store_true", help="do not retrain the --work projects")
    parser.add_argument("--shuffle", action="store_true", help="permute the captions at random")
    parser.add_argument("--brief", action="store_true", help="skip the baselines")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for set_name in options.sets:
            directory = (options.work or Path(temporary_directory)) / set_name
            directory.parent.mkdir(parents=True, exist_ok=True)
            report = {"set": set_name}
            if not options.reuse:
                report["learning"] = time_training(
                    set_name, directory, options.seed, options.shuffle
                )
            project = dipinto.open(directory)
            report["names with a model"] = sum(bool(result.method) for result in project.outcomes)
            report["names learnt"] = sum(result.learnt for result in project.outcomes)
            if not options.shuffle:
                report["unseen"] = measure_accuracy(set_name, project)
            if not options.shuffle and not options.brief:
                with threadpool_limits(1):
                    report |= compare_matchers(set_name, project)
            print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
