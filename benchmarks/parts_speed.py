"""A HOG pyramid and 20 root filters, against dlib's detector with as many filters.

usage: python benchmarks/parts_speed.py [SET] [--images N]        needs `pip install dlib-bin`

Both take a decoded image and give the windows above a threshold. They alternate on each image, on
one thread, and are timed in CPU time. Filters are 8x8 cells of 8 pixels. dlib's levels shrink by
5/6 (3.8 an octave) down to its window's size; ours are 4 an octave, down to half that size.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import cv2
import dlib
import numpy as np
from sets import DATA
from threadpoolctl import threadpool_limits

from dipinto.core import boxes
from dipinto.core.images import list_image_files, open_image
from dipinto.features.hog import CELL_SIZE, CHANNELS, build_pyramid
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.sliding_window import compute_responses, list_positions

FILTER_COUNT, FILTER_SIZE, REPEAT_COUNT = 20, 8, 3


def train_dlib_detector(images):
    """dlib has no untrained detector, so it learns a ring, with its default options."""
    window_size = FILTER_SIZE * CELL_SIZE
    options = dlib.simple_object_detector_training_options()
    options.detection_window_size, options.num_threads = window_size**2, 1
    ring_images = [
        cv2.circle(cv2.resize(i, (192, 192)), (96, 96), 26, (255, 0, 0), 6) for i in images
    ]
    box = dlib.rectangle(64, 64, 63 + window_size, 63 + window_size)
    detector = dlib.train_simple_object_detector(ring_images, [[box]] * len(ring_images), options)
    with tempfile.TemporaryDirectory() as directory:
        path = str(Path(directory) / "ring.svm")
        detector.save(path)
        # One detector of many filters makes its pyramid once.
        return dlib.simple_object_detector([dlib.simple_object_detector(path)] * FILTER_COUNT)


def detect_windows(image, filters, threshold, fine):
    pyramid = build_pyramid(image, PartsConfig.levels_per_octave, fine=fine)
    scores = compute_responses(pyramid, filters)
    row, column = np.divmod(np.flatnonzero(scores > threshold), len(filters))
    xyxy = pyramid.compute_boxes(
        list_positions(pyramid, (FILTER_SIZE, FILTER_SIZE))[row], (FILTER_SIZE, FILTER_SIZE)
    )
    return xyxy[boxes.apply_nms(xyxy, scores[row, column])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="vases")
    parser.add_argument("--images", type=int, default=60)
    options = parser.parse_args()
    paths = list_image_files(DATA / options.set / "unseen")[: options.images]
    lazy_images = [open_image(path, path.name) for path in paths]
    images = [
        image.load(*image.compute_size_for_area(PartsConfig.image_area)) for image in lazy_images
    ]
    filters = np.random.default_rng(0).normal(
        size=(FILTER_COUNT, FILTER_SIZE, FILTER_SIZE, CHANNELS)
    )
    threshold = np.sort(
        compute_responses(build_pyramid(images[0], PartsConfig.levels_per_octave), filters), None
    )[-5]
    detectors = {
        "dlib": train_dlib_detector(images[:8]),
        "dipinto": lambda image: detect_windows(image, filters, threshold, False),
        "dipinto, with the parts' octave": lambda image: detect_windows(
            image, filters, threshold, True
        ),
    }
    cpu_seconds = np.zeros((REPEAT_COUNT, len(images), len(detectors)))
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        for repeat, index in np.ndindex(cpu_seconds.shape[:2]):
            for column, detector in enumerate(detectors.values()):
                start = time.process_time()
                detector(images[index])
                cpu_seconds[repeat, index, column] = time.process_time() - start
    milliseconds = (1000 * np.median(cpu_seconds, axis=0).mean(0)).round(2).tolist()
    print(
        json.dumps(
            {
                "dlib": dlib.__version__,
                "ms an image": dict(zip(detectors, milliseconds, strict=True)),
            }
        )
    )


if __name__ == "__main__":
    main()
