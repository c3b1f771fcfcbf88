"""Time and memory of `learn` as a collection grows.

usage: python benchmarks/scale.py WORK [--images COUNT...] [--names COUNT...]

The images are distinct shifted crops of the coco set, with its captions. The names are FIRST and
the most frequent other words. interfaces.py then times the rest on the projects that this leaves.
"""

import argparse
import csv
import os
import subprocess
import sys
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image
from sets import DATA

import dipinto

SOURCE = DATA / "coco" / "learn" / "captions.csv"
FIRST = "woman"  # in the first caption, so in a table of any length


def write_collection(directory, count):
    """Write `count` crops and their table. The crops of one photograph are one record."""
    captions = defaultdict(list)
    with SOURCE.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            captions[row["image"]].append(row["caption"])
    (directory / "images").mkdir(parents=True, exist_ok=True)
    rng, photos, table = np.random.default_rng(0), list(captions), [("image", "caption", "record")]
    for index in range(count):
        photo, name = photos[index % len(photos)], f"images/{index}.jpg"
        with Image.open(SOURCE.parent / photo) as image:
            box = (rng.uniform(0, 0.12, 4) + np.array([0, 0, 0.88, 0.88])) * (image.size * 2)
            image.crop(box.round().tolist()).save(directory / name, quality=85)
        table += [(name, caption, photo) for caption in captions[photo]]
    with (directory / f"{count}.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(table)
    return directory / f"{count}.csv"


def write_names_file(path, count):
    names = list(dict.fromkeys([FIRST, *dipinto.words(SOURCE)["name"]]))
    path.write_text("\n".join(names[:count]), encoding="utf-8")
    return path


def run_benchmark(work_directory, image_count, class_count):
    project = work_directory / f"project-{image_count}-{class_count}"
    if project.exists():
        sys.exit(f"{project} exists, and its cache would invalidate the timing")
    table, names_path = (
        write_collection(work_directory, image_count),
        write_names_file(work_directory / f"{class_count}.txt", class_count),
    )
    command = [
        sys.executable,
        "-m",
        "dipinto",
        "learn",
        table,
        "--names",
        names_path,
        "-o",
        project,
    ]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit("learn failed")
    disk_bytes = sum(path.stat().st_size for path in project.rglob("*") if path.is_file())
    learned_count = sum(
        result.learnt for result in dipinto.open(project).outcomes if not result.pose
    )
    print(
        f"{image_count} images, {class_count} names ({learned_count} learnt): {seconds:.0f} s, "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
        f"{usage.ru_maxrss / 2**20:.2f} GB of memory, "
        f"{disk_bytes / image_count / 1e3:.0f} KB an image",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--images", type=int, nargs="+", default=[1, 400, 4000])
    parser.add_argument("--names", type=int, nargs="+", default=[1, 100])
    arguments = parser.parse_args()
    for image_count, class_count in product(arguments.images, arguments.names):
        run_benchmark(arguments.work, image_count, class_count)
