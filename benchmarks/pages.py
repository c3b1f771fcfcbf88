"""Latency of `dipinto serve` with 100,000 detections: python benchmarks/pages.py

The project is synthetic: 25,000 entries that repeat the vase photographs, and four boxes in each,
all of one class and above the threshold. Latencies are medians, and no URL is requested twice.
The server's CPU time is a mean, read from /proc.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import polars as pl
from sets import DATA

from dipinto.core.categories import Category
from dipinto.core.collection import Collection, Entry
from dipinto.core.config import ProjectConfig
from dipinto.core.detections import CORNERS, Detections
from dipinto.core.images import open_image
from dipinto.sources import read_source
from dipinto.store.project import ProjectStore, Summary

ENTRY_COUNT, BOXES_PER_IMAGE = 25_000, 4
RUN_COUNT = 15
CONNECTION_COUNT = 6  # as many as a browser opens


def make_project(directory):
    source, entries = read_source(DATA / "vases" / "learn" / "captions.csv"), []
    images = [open_image(source.root / entry.image, entry.image) for entry in source.entries]
    for entry_index in range(ENTRY_COUNT):
        copy_index, image_index = divmod(entry_index, len(images))
        if not image_index:
            (directory / str(copy_index)).symlink_to(source.root)
        image, captions = images[image_index], source.entries[image_index].captions
        metadata = {"content_key": image.content_key, "size": (image.width, image.height)}
        columns = {"room": f"room {entry_index % 7}"}
        image_name, record = f"{copy_index}/{image.name}", str(entry_index // 2)
        entries.append(Entry(image_name, captions, record, columns, **metadata))
    rng, box_count = np.random.default_rng(0), ENTRY_COUNT * BOXES_PER_IMAGE
    top_left = rng.uniform(0, 0.6, (box_count, 2))
    bottom_right = top_left + rng.uniform(0.15, 0.4, (box_count, 2))
    image_sizes = np.repeat([entry.size for entry in entries], BOXES_PER_IMAGE, 0)
    xyxy = np.hstack([top_left * image_sizes, bottom_right * image_sizes]).round(1)
    table = pl.DataFrame(xyxy, CORNERS, orient="row").with_columns(
        image=np.repeat([entry.image for entry in entries], BOXES_PER_IMAGE),
        label=pl.lit("dog"),
        score=rng.uniform(0.5, 1, box_count),
    )
    store = ProjectStore.create_or_open(directory / "project")
    summary = Summary(ProjectConfig(), [Category("dog")], [], [])
    store.commit_training(
        summary, Collection(directory, entries), {}, Detections.from_dataframe(table)
    )
    return store.path, table


def measure_latencies(server, table):
    port = int(re.search(r":(\d+)/", server.stdout.readline())[1])
    thread_state = threading.local()
    pool = ThreadPoolExecutor(CONNECTION_COUNT)

    def send_request(path, body=None):
        if not hasattr(thread_state, "connection"):
            thread_state.connection = HTTPConnection("127.0.0.1", port)
        headers = {"Content-Type": "application/json"}
        thread_state.connection.request(
            "POST" if body else "GET", path, body and json.dumps(body), headers
        )
        response = thread_state.connection.getresponse()
        content = response.read()
        assert response.status < 400, content
        return content

    def fetch_page_and_crops(run_index):
        page = send_request(f"/name?name=dog&start={run_index * 4800}").decode()
        crops = [unescape(path) for path in re.findall(r'src="(/crop[^"]+)', page)]
        assert len(list(pool.map(send_request, crops))) == 48

    def accept_detection(run_index):
        row = table.row(run_index * 1000, named=True)
        send_request(
            "/verdict", {**row, "action": "accept", "xyxy": [row[corner] for corner in CORNERS]}
        )

    def read_server_cpu_seconds():
        fields = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def make_page_fetcher(path):
        return lambda run_index: send_request(f"{path}{run_index * 48}")

    for description, function in {
        "a page of crops, HTML alone": make_page_fetcher("/name?name=dog&start="),
        "the same, filtered by a column": make_page_fetcher(
            "/name?name=dog&column=room&value=room+3&start="
        ),
        "a page and all its 48 crops": fetch_page_and_crops,
        "a verdict, stored and in annotations.csv": accept_detection,
        "the next find to review": make_page_fetcher("/review?skip="),
        "a search by name and caption": make_page_fetcher("/search?shows=dog&caption=dog&start="),
        "what the catalogue missed": make_page_fetcher("/missed?start="),
    }.items():
        latencies_ms, cpu_start = [], read_server_cpu_seconds()
        for run_index in range(RUN_COUNT):
            start = time.perf_counter()
            function(run_index)
            latencies_ms.append(1000 * (time.perf_counter() - start))
        cpu_ms = 1000 * (read_server_cpu_seconds() - cpu_start) / RUN_COUNT
        median = statistics.median(latencies_ms)
        print(
            f"{description}: {median:.0f} ms",
            f"(first {latencies_ms[0]:.0f} ms; {cpu_ms:.0f} ms of server CPU)",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        project_path, table = make_project(Path(directory))
        command = [sys.executable, "-m", "dipinto", "serve", project_path, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                measure_latencies(server, table)
            finally:
                server.terminate()
