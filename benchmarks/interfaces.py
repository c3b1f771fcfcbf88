"""Seconds for everything but `learn`, from the command line, from Python and in the web app.

usage: python benchmarks/interfaces.py WORK

Run scale.py first: each of its projects in WORK gives a column. Commands are whole processes.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import Request, urlopen

from accuracy import command
from scale import FIRST
from sets import DATA

import dipinto
from dipinto.cli.export import FORMAT_METAVAR
from dipinto.core.images import list_image_files

UNSEEN_IMAGES = list_image_files(DATA / "coco" / "unseen")[:20]
PAGE_PATHS = "/", f"/name?name={FIRST}", f"/search?shows={FIRST}", "/missed", "/review"
EXAMPLE_BOX = {"image": "images/0.jpg", "xyxy": [50, 50, 200, 200]}


def measure_seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def measure_cli(project_path, captions_path, output_directory):
    output_path = output_directory / "annotations.csv"
    yield "words", command("words", captions_path)
    yield "poses", command("poses", captions_path, "--name", FIRST)
    yield "annotate, own boxes", command("annotate", project_path, "-o", output_path)
    arguments = project_path, UNSEEN_IMAGES[0], "-o", output_directory / "new.csv"
    yield "annotate, 1 new image", command("annotate", *arguments)
    for format_name in FORMAT_METAVAR.split("|"):
        arguments = project_path, "--format", format_name, "-o", output_directory / format_name
        yield f"export {format_name}", command("export", *arguments)


def measure_python_api(project_path, captions_path):
    project, review = dipinto.open(project_path), dipinto.review(project_path)
    project.annotate(UNSEEN_IMAGES[0])  # loads the models
    yield "words", measure_seconds(dipinto.words, captions_path)
    yield "annotate, own boxes", measure_seconds(project.annotate)
    seconds = measure_seconds(project.annotate, UNSEEN_IMAGES)
    yield f"annotate, {len(UNSEEN_IMAGES)} new images", seconds
    yield "review queue", measure_seconds(review.queue)


def measure_web_app(project_path):
    server_command = [sys.executable, "-m", "dipinto", "serve", project_path, "--port", "0"]
    start = time.perf_counter()
    with subprocess.Popen(server_command, stdout=subprocess.PIPE, text=True) as server:
        port = re.search(r":(\d+)/", server.stdout.readline())[1]

        def send_request(url_path, body=None):
            headers = {"Content-Type": "application/json"}
            with urlopen(Request(f"http://127.0.0.1:{port}{url_path}", body, headers)) as response:
                return response.read()

        def run_job(url_path, body):
            (page_path,) = json.loads(send_request(url_path, body)).values()
            while not json.loads(send_request(f"{page_path}/progress"))["finished"]:
                time.sleep(0.02)
            send_request(page_path)

        try:
            send_request("/")
            yield "start and first page", time.perf_counter() - start
            for page_path in PAGE_PATHS:
                yield page_path, measure_seconds(send_request, page_path)
            image_body, box_body = UNSEEN_IMAGES[0].read_bytes(), json.dumps(EXAMPLE_BOX).encode()
            yield "a dropped picture", measure_seconds(run_job, "/annotate", image_body)
            yield "things like a box", measure_seconds(run_job, "/similar", box_body)
        finally:
            server.terminate()


if __name__ == "__main__":
    work_directory, rows = Path(sys.argv[1]), {}
    sizes = sorted(
        tuple(map(int, project_path.name.split("-")[1:]))
        for project_path in work_directory.glob("project-*")
    )
    for image_count, class_count in sizes:
        project_path = work_directory / f"project-{image_count}-{class_count}"
        captions_path = work_directory / f"{image_count}.csv"
        with tempfile.TemporaryDirectory() as output_directory:
            for interface, measurements in (
                ("command", measure_cli(project_path, captions_path, Path(output_directory))),
                ("Python", measure_python_api(project_path, captions_path)),
                ("web", measure_web_app(project_path)),
            ):
                for description, seconds in measurements:
                    rows.setdefault(f"{interface}: {description}", []).append(f"{seconds:.2f}")
    print(
        "images, names",
        *(f"{image_count}, {class_count}" for image_count, class_count in sizes),
        sep=" | ",
    )
    for description, cells in rows.items():
        print(description, *cells, sep=" | ")
