import csv

import numpy as np
import pytest
from PIL import Image

from dipinto.drawn import draw_collection, scenes
from dipinto.drawn.vase import Camera, render_vase


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_output_layout_and_determinism(tmp_path):
    for name in "ab":
        draw_collection(tmp_path / name, records=2, unseen=1, details=1)
    files = [p.relative_to(tmp_path / "a") for p in (tmp_path / "a").rglob("*.*")]
    assert all(
        (tmp_path / "a" / f).read_bytes() == (tmp_path / "b" / f).read_bytes() for f in files
    )
    captions = read_rows(tmp_path / "a/learn/captions.csv")
    assert [row["view"] for row in captions] == ["A", "A detail", "B", "B detail"] * 2
    assert Image.open(tmp_path / "a/learn" / captions[0]["image"]).size == (640, 512)
    assert {row["image"] for row in read_rows(tmp_path / "a/truth-unseen.csv")} == {
        path.name for path in (tmp_path / "a/unseen").iterdir()
    }


@pytest.mark.parametrize("label_noise_rate", [0, 1])
def test_label_noise_rate_controls_mislabeled_captions(tmp_path, label_noise_rate):
    draw_collection(tmp_path, records=3, wrong=label_noise_rate, details=0)
    true_labels = {}
    for row in read_rows(tmp_path / "truth-learn.csv"):
        true_labels.setdefault(row["image"], set()).add(row["label"])
    mislabeled_count = 0
    for row in read_rows(tmp_path / "learn/captions.csv"):
        side = row["caption"].split("; ")["AB".index(row["view"])].lower()
        caption_labels = {name for name in scenes.CLASS_NAMES if name in side}
        mislabeled_count += caption_labels != true_labels[row["image"].removeprefix("images/")]
    assert mislabeled_count == 3 * label_noise_rate


@pytest.mark.parametrize("role", scenes.SUBJECT_ROLES, ids=lambda role: role.draw_figure.__name__)
def test_box_tightly_bounds_figure(role):
    dot = scenes.Role("dot", "", lambda pen: pen.draw_circle(0, 20, 0.1))
    camera = Camera(0, 45, 2)
    image, boxes = render_vase((dot, role, dot), 1, camera)
    background, _ = render_vase((dot, dot, dot), 1, camera)
    y, x = np.nonzero(np.abs(np.asarray(image, int) - np.asarray(background)).max(2) > 25)
    assert boxes[1] == pytest.approx([x.min(), y.min(), x.max() + 1, y.max() + 1], abs=4)
