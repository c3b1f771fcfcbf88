"""Time reading and storing a large table and decoding a large image: python benchmarks/large.py"""

import csv
import hashlib
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from PIL import Image

from dipinto.core.config import ProjectConfig
from dipinto.core.detections import Detections
from dipinto.core.images import open_image
from dipinto.sources import read_source
from dipinto.store.project import ProjectStore, Summary

DATA_DIRECTORY = Path(__file__).parents[2] / "shared" / "data"
ROW_COUNT = 120_000


@contextmanager
def measure_time(description):
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    yield
    wall_seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    print(f"{description}: {wall_seconds:.2f} s ({cpu_seconds:.2f} s of CPU)")


with tempfile.TemporaryDirectory() as temp_name:
    temp_directory = Path(temp_name)
    with (DATA_DIRECTORY / "beazley-text" / "records.csv").open(encoding="utf-8") as file:
        header, *records = csv.reader(file)
    with (temp_directory / "table.csv").open("w", encoding="utf-8", newline="") as file:
        rows = ([f"images/{n}.jpg", *records[n % len(records)]] for n in range(ROW_COUNT))
        csv.writer(file).writerows([["image", *header], *rows])
    with measure_time(f"read {ROW_COUNT:,} rows of CSV"):
        collection = read_source(temp_directory / "table.csv")
    scanned_entries = [
        replace(e, content_key=hashlib.sha256(e.image.encode()).hexdigest()[:32], size=(800, 600))
        for e in collection.entries
    ]
    store = ProjectStore.create_or_open(temp_directory / "project")
    summary = Summary(ProjectConfig(), [], [], [])
    with measure_time("store the entries"):
        store.commit_training(
            summary, replace(collection, entries=scanned_entries), {}, Detections.create_empty()
        )
    with measure_time("load the entries"):
        store.load_collection()
    (parquet_path,) = store.path.rglob("collection.parquet")
    print(f"stored in {parquet_path.stat().st_size / 1e6:.1f} MB")

    source_image = Image.open(min(DATA_DIRECTORY.glob("getty/images/*")))
    source_image.resize((12_000, 8_400)).save(temp_directory / "scan.jpg")
    image = open_image(temp_directory / "scan.jpg", "scan")
    with measure_time("load a JPEG of 100 megapixels at 800 x 560"):
        image.load(800, 560)
