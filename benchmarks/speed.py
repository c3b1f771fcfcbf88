"""Speed relative to the baseline T: python benchmarks/speed.py WORK

T is the time that stock transformers takes, on all cores, for only the fp32 forward pass of
DINOv2-small at 448 x 336 over the same images. WORK/snacks must not exist yet.
"""

import shutil
import statistics
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from accuracy import command
from sets import DATA
from transformers import AutoModel

import dipinto
from dipinto.core.config import ProjectConfig
from dipinto.core.images import list_image_files, open_image
from dipinto.features.patches import load_backbone
from dipinto.learners.regions.patch_classifier import PatchClassifier
from dipinto.models.preprocessing import normalize_pixels
from dipinto.store.cache import Cache
from dipinto.utils.parallel import count_workers, map_threaded

WIDTH, HEIGHT, SAMPLE_SIZE = 448, 336, 40
set_directory, work = DATA / "snacks", Path(sys.argv[1])
project, detections_path = work / "snacks", work / "found.csv"
if project.exists():
    sys.exit(f"{project} exists, and its cache would invalidate the timing")
unseen_paths, training_paths = (
    list_image_files(set_directory / part) for part in ("unseen", "learn")
)
images = [open_image(path, path.name) for path in unseen_paths[:SAMPLE_SIZE]]


def time_per_image(function):
    """Return the seconds per image of the faster of two passes over the sample."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times) / SAMPLE_SIZE


def resize_class_count(detector, count):
    """Return the `regions` detector with its classes truncated or repeated to `count`."""
    indices = np.resize(np.arange(len(detector.target_indices)), count)
    classifier, box_head = detector.patch_classifier, detector.box_head
    return replace(
        detector,
        target_indices=np.arange(count),
        segmented_classes=np.flatnonzero(np.isin(indices, detector.segmented_classes)),
        patch_classifier=PatchClassifier(
            classifier.weights[:, indices], classifier.bias[:, indices]
        ),
        box_head=replace(box_head, class_bias=box_head.class_bias[indices]),
    )


torch.set_num_threads(count_workers())
reference_model, backbone = (
    AutoModel.from_pretrained(ProjectConfig.backbone).eval(),
    load_backbone(ProjectConfig()),
)
pixels = [torch.from_numpy(normalize_pixels(p.load(WIDTH, HEIGHT))) for p in images]
with torch.inference_mode():
    baseline_seconds = time_per_image(
        lambda: [reference_model(image.permute(2, 0, 1)[None]) for image in pixels]
    )
feature_seconds = time_per_image(
    lambda: list(map_threaded(lambda p: backbone.encode_image(p.load(WIDTH, HEIGHT)), images, ""))
)
print(f"T: {baseline_seconds * 1e3:.0f} ms an image on {count_workers()} cores")
speedup = baseline_seconds / feature_seconds
print(f"features, decoding included: {feature_seconds * 1e3:.0f} ms, {speedup:.2f}x as fast")

table, names = set_directory / "learn" / "captions.csv", set_directory / "names.txt"
seconds = command("learn", table, "--names", names, "-o", project, "--force")
print(f"learn: {seconds:.0f} s, {seconds / baseline_seconds / len(training_paths):.2f} T")
for kind in sorted((project / "cache").iterdir()):
    size = sum(path.stat().st_size for path in kind.rglob("*.npy"))
    print(f"cache, {kind.name.split('-')[0]}: {size / len(training_paths) / 1e3:.0f} KB an image")
shutil.copytree(project, regions_project := work / "snacks-regions")
command("learn", table, "--names", names, "-o", regions_project, "--method", "regions", "--force")
for title, path in (("annotate", project), ("annotate, each find segmented", regions_project)):
    seconds = command("annotate", path, set_directory / "unseen", "-o", detections_path)
    print(f"{title}: {seconds:.1f} s, {seconds / baseline_seconds / len(unseen_paths):.2f} T")
    seconds = statistics.median(
        command("annotate", path, unseen_paths[0], "-o", detections_path) for _ in range(3)
    )
    print(f"{title}, one image: {seconds:.2f} s")
print(f"--help: {statistics.median(command('--help') for _ in range(5)):.2f} s")

for title, detector in (
    ("stage 4", dipinto.open(project)._annotator.detectors[0].detector.members["regions"].detector),
    ("stage 5", dipinto.open(regions_project)._annotator.detectors[0].detector),
):
    times = []
    for count in (1, 100):
        detect = partial(resize_class_count(detector, count).detect, cache=Cache())
        times.append(time_per_image(lambda detect=detect: list(map_threaded(detect, images, ""))))
    print(f"regions to {title}, 100 names: {times[1] / times[0]:.2f}x the time of 1")
