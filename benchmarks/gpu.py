"""An accelerator against the CPU of the same machine: output agreement and throughput.

usage: python benchmarks/gpu.py WORK [SET] [--device cuda|mps]

WORK must be new, since a cache would invalidate the timing. The set is voc unless given.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from accuracy import command
from sets import DATA, score

from dipinto.core.config import ProjectConfig
from dipinto.core.images import list_image_files, open_image
from dipinto.features.masks import predict_masks
from dipinto.features.patches import extract_patches
from dipinto.store.cache import Cache
from dipinto.utils.parallel import count_workers, map_threaded

# About as many boxes and points as `regions` gives for a cluttered image.
BOXES = [np.array([x, y, x + 0.5, y + 0.5]) for x in (0.1, 0.4) for y in (0.1, 0.4)]
POINTS = [np.array([[x, y]]) for x in (0.2, 0.4, 0.6, 0.8) for y in (0.2, 0.4, 0.6, 0.8)]


def compute_features(image, config):
    return extract_patches(image, Cache(), config).features


def compute_masks(image, config):
    return predict_masks(image, BOXES + POINTS, Cache(), config)["bits"]


def compute_cosines(a, b):
    return (a * b).sum(-1)


def compute_mask_ious(a, b):
    intersections, unions = (np.bitwise_count(bits).sum((-2, -1)) for bits in (a & b, a | b))
    return intersections[unions > 0] / unions[unions > 0]


def compare_devices(function, compute_agreement, images, devices):
    results = []
    for device in devices:
        process_image = partial(function, config=ProjectConfig(device=device))
        for _ in range(2):  # the first pass loads the model and warms up every input shape
            start = time.perf_counter()
            result = list(map_threaded(process_image, images, ""))
        rate = len(images) / (time.perf_counter() - start)
        print(f"{function.__name__} on {device}: {rate:.0f} images a second", flush=True)
        results.append(result)
    values = np.concatenate(
        [compute_agreement(*pair).ravel() for pair in zip(*results, strict=True)]
    )
    print(f"{compute_agreement.__name__}: mean {values.mean():.3f}, median {np.median(values):.3f}")


def time_commands(set_name, work, device):
    set_directory, project, detections_path = DATA / set_name, work / device, work / f"{device}.csv"
    table, names = set_directory / "learn" / "captions.csv", set_directory / "names.txt"
    learn_seconds = command(
        "learn", table, "--names", names, "-o", project, "--device", device, "--force"
    )
    annotate_seconds = command(
        "annotate", project, set_directory / "unseen", "-o", detections_path, "--min-score", "0"
    )
    ap50 = score(set_name, "unseen", detections_path)["ap50"]
    print(
        f"on {device}: learn {learn_seconds:.0f} s, annotate {annotate_seconds:.1f} s, AP50 {ap50}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("set", nargs="?", default="voc")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True)
    devices = arguments.device, "cpu"
    unseen = [open_image(p, p.name) for p in list_image_files(DATA / arguments.set / "unseen")]
    print(f"{len(unseen)} images, {count_workers()} cores")
    compare_devices(compute_features, compute_cosines, unseen, devices)
    compare_devices(compute_masks, compute_mask_ious, unseen, devices)
    for device in devices:
        time_commands(arguments.set, arguments.work, device)
