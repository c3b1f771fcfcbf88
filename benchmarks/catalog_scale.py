"""CPU time of `words` and of the near-duplicate search, at a size and at ten times that size."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import dipinto
from dipinto.workflow.near_duplicates import group_images

NAMES = [f"thing{index}" for index in range(2000)]


def measure_words(row_count: int, path: Path) -> float:
    """Return the CPU seconds of `words` on a table whose captions are nearly all distinct."""
    with path.open("w") as file:
        file.write("image,caption\n")
        for row, (a, b) in enumerate(np.random.default_rng(0).choice(NAMES, (row_count, 2))):
            file.write(f"{row}/default.jpg,A {a} beside a {b}\n")
    start = time.process_time()
    dipinto.words(path, names=NAMES)
    return time.process_time() - start


def measure_near_duplicates(image_count: int) -> tuple[float, float]:
    """Return the CPU seconds, and the recall of the noisy copies that are a tenth of the images."""
    rng, copy_count = np.random.default_rng(0), image_count // 10
    # Smooth images: 4 x 4 random blocks.
    thumbnails = rng.normal(size=(image_count, 4, 4)).repeat(4, 1).repeat(4, 2).reshape(-1, 256)
    thumbnails[-copy_count:] = thumbnails[:copy_count] + rng.uniform(-0.3, 0.3, (copy_count, 256))
    start = time.process_time()
    groups = group_images(range(image_count), thumbnails.astype(np.float32))
    return time.process_time() - start, np.mean(groups[:copy_count] == groups[-copy_count:])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        table_path = Path(directory) / "table.csv"
        measure_words(10, table_path)  # loads the lemmatizer
        for count in (100_000, 1_000_000):
            print(f"words, {count:,} rows: {measure_words(count, table_path):.1f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
    for count in (12_000, 120_000):
        seconds, recall = measure_near_duplicates(count)
        print(f"near-duplicates, {count:,} images: {seconds:.1f} s, recall {recall:.4f}")
