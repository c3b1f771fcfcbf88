"""A synthetic collection of vase images with ground-truth boxes, for the demo and for tests."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.boxes import clip_boxes, compute_area
from dipinto.drawn.scenes import (
    CLASS_NAMES,
    SUBJECT_ROLES,
    Scene,
    generate_caption,
    replace_subject,
    sample_scene,
)
from dipinto.drawn.vase import IMAGE_HEIGHT, IMAGE_WIDTH, Camera, render_vase
from dipinto.utils.parallel import map_threaded

CAPTION_COLUMNS = ("image", "caption", "record", "view")
TRUTH_COLUMNS = ("image", "label", "x0", "y0", "x1", "y1", "difficult", "pose")
MIN_VISIBLE_FRACTION = 0.75  # a box with less of its area in the image is flagged as difficult

Rows = list[Sequence[object]]


def draw_collection(
    folder: Path,
    *,
    records: int = 70,
    unseen: int = 0,
    seed: int = 0,
    wrong: float = 0.1,
    details: float = 0.25,
) -> None:
    """Write learn/captions.csv, learn/images, names.txt and truth-learn.csv.

    Args:
        folder: The output directory.
        records: The number of captioned vases. Each has two sides.
        unseen: The number of further vases, without captions, for unseen/ and truth-unseen.csv.
        seed: The same seed gives byte-identical files.
        wrong: The probability that a record's caption mislabels one subject.
        details: The probability that a side also has a view zoomed by more than 2.
    """
    learn_directory = folder / "learn"
    caption_rows, truth_rows = _render_records(
        learn_directory / "images", range(records), seed, wrong, details
    )
    _write_csv(learn_directory / "captions.csv", CAPTION_COLUMNS, caption_rows)
    _write_csv(folder / "truth-learn.csv", TRUTH_COLUMNS, truth_rows)
    (folder / "names.txt").write_text("\n".join(CLASS_NAMES) + "\n", encoding="utf-8")
    if unseen:
        unseen_indices = range(records, records + unseen)
        _, truth_rows = _render_records(folder / "unseen", unseen_indices, seed, 0, details)
        _write_csv(folder / "truth-unseen.csv", TRUTH_COLUMNS, truth_rows)


def _render_records(
    image_directory: Path,
    record_indices: range,
    seed: int,
    label_noise_rate: float,
    detail_probability: float,
) -> tuple[Rows, Rows]:
    """Write the records' images, and return their caption rows and ground-truth rows."""

    def render_record(record_index: int) -> tuple[Rows, Rows]:
        rng = np.random.default_rng([seed, record_index])
        scenes = [sample_scene(rng), sample_scene(rng)]
        captioned_scenes = list(scenes)
        if rng.random() < label_noise_rate:
            side_index = int(rng.integers(2))
            captioned_scenes[side_index] = replace_subject(scenes[side_index], rng)
        caption = "A. {}; B. {}".format(*(generate_caption(s, rng) for s in captioned_scenes))
        caption_rows: Rows = []
        truth_rows: Rows = []
        for side, scene in zip("AB", scenes, strict=True):
            side_seed = int(rng.integers(2**32))
            for view, camera in _sample_cameras(side, rng, detail_probability):
                file_name = f"{record_index:04}-{view.lower().replace(' ', '-')}.jpg"
                image, boxes = render_vase(scene, side_seed, camera)
                image.save(image_directory / file_name, quality=90)
                image_path = f"{image_directory.name}/{file_name}"
                caption_rows.append((image_path, caption, f"vase-{record_index}", view))
                truth_rows += _build_truth_rows(file_name, scene, boxes)
        return caption_rows, truth_rows

    image_directory.mkdir(parents=True, exist_ok=True)
    results = list(map_threaded(render_record, record_indices, "Drawing vases"))
    return (
        [row for caption_rows, _ in results for row in caption_rows],
        [row for _, truth_rows in results for row in truth_rows],
    )


def _sample_cameras(
    side: str, rng: np.random.Generator, detail_probability: float
) -> Iterator[tuple[str, Camera]]:
    """Yield the view name and camera of the full view and, at random, of a detail view."""
    scale = rng.uniform(1.8, 2.02)
    max_offset = IMAGE_WIDTH / 2 / scale - 157  # keeps both handles in the image
    yield side, Camera(rng.uniform(-1, 1) * max_offset, rng.uniform(38, 50), scale)
    if rng.random() < detail_probability:
        zoom = rng.uniform(2.1, 2.25)
        yield f"{side} detail", Camera(rng.uniform(-15, 15), rng.uniform(50, 54), scale * zoom)


def _build_truth_rows(file_name: str, scene: Scene, boxes: Floats) -> Rows:
    """Return one row per visible subject, or one row without a label if there is none."""
    clipped = clip_boxes(boxes, IMAGE_WIDTH, IMAGE_HEIGHT)
    visible_fractions = compute_area(clipped) / compute_area(boxes)
    rows: Rows = [
        (
            file_name,
            role.name,
            *box.round(1).tolist(),
            int(visible < MIN_VISIBLE_FRACTION),
            role.pose,
        )
        for role, box, visible in zip(scene, clipped, visible_fractions, strict=True)
        if role in SUBJECT_ROLES and visible > 0
    ]
    return rows or [(file_name, *[""] * (len(TRUTH_COLUMNS) - 1))]


def _write_csv(path: Path, header: Sequence[str], rows: Rows) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
