"""Small synthetic images, and a drawn collection with poses, zoomed views and wrong captions."""

import csv

import cv2
import numpy as np
import polars as pl
import pytest

from dipinto.core.detections import CORNERS
from dipinto.core.images import open_image
from dipinto.drawn import draw_collection
from dipinto.features.hog import CELL_PADDING, CHANNELS, QUANTIZATION_STEP, build_pyramid
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.examples import Examples
from dipinto.learners.parts.pyramid_cache import PyramidCache
from dipinto.learners.protocol import BoxAnnotation, Target, TrainingSet

IMAGE_SIZE = 192


@pytest.fixture(scope="session")
def draw_clutter():
    def draw_triangles(seed):
        rng = np.random.default_rng(seed)
        pixels = np.full((IMAGE_SIZE, IMAGE_SIZE, 3), 128, np.uint8)
        for _ in range(250):
            corners = rng.uniform(0, IMAGE_SIZE, 2) + rng.uniform(-20, 20, (3, 2))
            color = [int(rng.integers(256))] * 3
            cv2.fillPoly(pixels, [corners.astype(np.int32)], color, cv2.LINE_AA)
        return pixels

    return draw_triangles


@pytest.fixture(scope="session")
def draw_texture():
    def draw_noise(seed, height=96, width=112):
        noise = np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)
        return cv2.GaussianBlur(noise, None, 2)

    return draw_noise


@pytest.fixture(scope="session")
def extract_reference_window():
    def slice_window(pyramid, position, shape):
        level, y, x = position
        start, rows, columns = pyramid.levels[level]
        grid = pyramid.cells[start : start + rows * columns].reshape(rows, columns, CHANNELS)
        padded = np.pad(grid * QUANTIZATION_STEP, ((20, 20), (20, 20), (0, 0)))
        return padded[y + CELL_PADDING + 20 :, x + CELL_PADDING + 20 :][: shape[0], : shape[1]]

    return slice_window


@pytest.fixture(scope="session")
def make_examples():
    def build_examples(image_indices, xyxy):
        xyxy = np.broadcast_to(xyxy, (len(image_indices), 4)).astype(float)
        return Examples(np.array(image_indices, np.int64), xyxy, np.zeros(len(xyxy), bool))

    return build_examples


@pytest.fixture(scope="session")
def pyramid(draw_texture):
    return build_pyramid(draw_texture(0), 2)


@pytest.fixture(scope="session")
def pattern_box():
    return np.array([48.0, 64, 144, 128])


@pytest.fixture(scope="session")
def pyramids(draw_clutter):
    """Seven images. All but the first have a pattern in `pattern_box`, mirrored in the odd ones."""
    images = [draw_clutter(seed) for seed in range(7)]
    pattern = draw_clutter(99)[64:128, 48:144]
    for index in range(1, 7):
        images[index][64:128, 48:144] = pattern[:, :: (-1) ** index]
    config = PartsConfig(image_area=IMAGE_SIZE**2)
    return PyramidCache([open_image(pixels, "a") for pixels in images], config, 0)


@pytest.fixture(scope="session")
def fast_config():
    return PartsConfig(
        image_area=60_000,
        max_windows_per_image=30,
        min_search_negatives=24,
        mined_image_count=24,
        background_image_count=16,
    )


@pytest.fixture(scope="session")
def vases_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("vases")
    draw_collection(directory, records=50, unseen=12, wrong=0.15, details=0.1)
    return directory


@pytest.fixture(scope="session")
def load_true_boxes(vases_directory):
    def read_truth(split, label):
        return pl.read_csv(vases_directory / f"truth-{split}.csv").filter(label=label, difficult=0)

    return read_truth


@pytest.fixture(scope="session")
def training_set(vases_directory, load_true_boxes):
    """Lions, in the unzoomed views of the first vases, with one record per view."""
    directory = vases_directory / "learn"
    with (directory / "captions.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if len(row["view"]) == 1][:60]
    file_names = [row["image"].removeprefix("images/") for row in rows]
    images = [open_image(directory / "images" / file_name, file_name) for file_name in file_names]
    labels = np.isin(file_names, load_true_boxes("learn", "lion")["image"]).astype(float)
    indices = np.arange(len(rows))
    return TrainingSet(images, [Target("lion")], labels[:, None], indices, indices % 2)


@pytest.fixture(scope="session")
def lion_boxes(training_set, load_true_boxes):
    file_names = [image.name for image in training_set.images]
    return [
        BoxAnnotation(file_names.index(file_name), 0, tuple(box))
        for file_name, *box in load_true_boxes("learn", "lion").select("image", *CORNERS).rows()
        if file_name in file_names
    ]
