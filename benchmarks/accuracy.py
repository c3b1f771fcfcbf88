"""The accuracy of `learn` and `annotate` on the benchmark sets, with the default settings.

usage: python benchmarks/accuracy.py WORK [SET...] [--captions shuffled|wrong] [--method METHOD]

WORK/SET is the set's project, so a second run finds its features cached. `shuffled` permutes all
captions, and `wrong` gives a third of the images another image's caption.
"""

import argparse
import csv
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from sets import DATA, SETS, score

import dipinto


def write_corrupted_captions(table, mode, path):
    """Copy a caption table, permuting the captions of all or a third of its images."""
    captions, records = {}, {}
    with table.open(encoding="utf-8-sig", newline="") as file:
        for entry in csv.DictReader(file):
            captions.setdefault(entry["image"], []).append(entry["caption"])
            records[entry["image"]] = entry.get("record", "")
    images = list(captions)
    order = np.random.default_rng(0).permutation(len(images))
    order = order if mode == "shuffled" else order[: len(images) // 3]
    source_indices = dict(zip(order.tolist(), np.roll(order, 1).tolist(), strict=True))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "caption", "record"])
        for index, image in enumerate(images):
            for caption in captions[images[source_indices.get(index, index)]]:
                writer.writerow([table.parent / image, caption, records[image]])
    return path


def command(*arguments):
    """Run dipinto, and return the elapsed seconds."""
    start = time.perf_counter()
    process = subprocess.run([sys.executable, "-m", "dipinto", *arguments], capture_output=True)
    if process.returncode:
        sys.exit(process.stderr.decode())
    return time.perf_counter() - start


def run_benchmark(name, work_directory, captions, method):
    data_directory, project = DATA / name, work_directory / name
    table = data_directory / "learn" / "captions.csv"
    if captions:
        table = write_corrupted_captions(table, captions, work_directory / f"{name}-{captions}.csv")
    names = data_directory / "names.txt"
    seconds = command(
        "learn", table, "--names", names, "-o", project, "--method", method, "--force"
    )
    class_results = [
        result for result in dipinto.open(project).outcomes if not result.pose and not result.style
    ]
    learned_count = sum(result.learnt for result in class_results)
    line = f"{name}: {learned_count} of {len(class_results)} learnt in {seconds:.0f} s"
    if captions == "shuffled":
        return line
    own, unseen, thresholded = (
        work_directory / f"{name}-{part}.csv" for part in ("own", "unseen", "trusted")
    )
    command("annotate", project, "-o", own, "--min-score", "0")
    command("annotate", project, data_directory / "unseen", "-o", unseen, "--min-score", "0")
    # The same rows as the default threshold gives, without a second pass over the images.
    with unseen.open(newline="") as input_file, thresholded.open("w", newline="") as output_file:
        header, *rows = csv.reader(input_file)
        csv.writer(output_file).writerows([header, *(r for r in rows if float(r[2]) >= 0.5)])
    for title, split, path, keys in (
        ("unseen", "unseen", unseen, ("ap50", "point", "tag")),
        (
            "default threshold",
            "unseen",
            thresholded,
            ("precision", "recall", "box_precision", "box_recall"),
        ),
        ("own", "learn", own, ("ap50", "point")),
    ):
        if not (data_directory / f"truth-{split}.csv").exists():
            continue
        metrics = score(name, split, path, "--boxes")
        line += f"; {title} " + ", ".join(f"{key} {metrics[key]}" for key in keys)
    return line


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--captions", choices=["shuffled", "wrong"])
    parser.add_argument("--method", default="auto")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for name in arguments.sets:
        print(run_benchmark(name, arguments.work, arguments.captions, arguments.method), flush=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"peak memory {peak / (2**30 if sys.platform == 'darwin' else 2**20):.2f} GB")
