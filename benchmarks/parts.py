"""The `parts` learner through `dipinto.learn`: accuracy, time and memory.

usage: python benchmarks/parts.py [SET...] [--work DIR] [--seed N]

A set is one of ../shared/data, or `drawn`. Peak memory is the process's, so pass one set per run
to measure each set's.
"""

import argparse
import json
import resource
import tempfile
import time
from pathlib import Path

import polars as pl
from sets import DATA, score

import dipinto
from dipinto.drawn import draw_collection


def evaluate_detections(set_directory, split, detections, temporary_directory):
    """Return AP50, and precision and recall at a score of 0.5. `set_directory` is absolute."""
    path = temporary_directory / f"{set_directory.name}-{split}.csv"
    detections.table.filter(pl.col("score") >= 0.5).write_csv(path)
    thresholded = score(set_directory, split, path)
    detections.table.write_csv(path)
    return score(set_directory, split, path) | {
        key: thresholded[key] for key in ("precision", "recall")
    }


def run_benchmark(set_name, work_directory, seed):
    set_directory = work_directory / set_name if set_name == "drawn" else DATA / set_name
    if set_name == "drawn":
        draw_collection(set_directory, unseen=30, seed=seed)
    source, project_directory = (
        set_directory / "learn" / "captions.csv",
        work_directory / f"{set_name}-project",
    )
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    project = dipinto.learn(
        source,
        project_directory,
        names=set_directory / "names.txt",
        method="parts",
        seed=seed,
        force=True,
    )
    return {
        "set": set_name,
        "seconds": round(time.perf_counter() - wall_start),
        "cpu seconds": round(time.process_time() - cpu_start),
        "peak GB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2),
        "targets": len(project.outcomes),
        "learnt": sum(outcome.learnt for outcome in project.outcomes),
        "own": evaluate_detections(
            set_directory, "learn", project.annotate(min_score=0), work_directory
        ),
        "unseen": evaluate_detections(
            set_directory,
            "unseen",
            project.annotate(set_directory / "unseen", min_score=0),
            work_directory,
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["drawn", "logos", "vases"])
    parser.add_argument("--work", type=Path, help="keep the projects and detections here")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = (options.work or Path(temporary_directory)).resolve()
        for set_name in options.sets:
            print(json.dumps(run_benchmark(set_name, work_directory, options.seed)), flush=True)


if __name__ == "__main__":
    main()
