"""Accuracy of `export --flip`: python benchmarks/facing.py

Logos and packets never appear mirrored, so mirroring half of the true boxes gives ground truth.
"""

from pathlib import Path

import numpy as np

from dipinto.core.detections import CORNERS
from dipinto.core.images import open_image
from dipinto.exports.facing import compute_asymmetry, estimate_flips
from dipinto.sources.detections import read_boxes

DATA = Path(__file__).parents[2] / "shared" / "data"
MAX_BOXES_PER_CLASS = 40

for set_name in ("logos", "snacks"):
    rng, rows = np.random.default_rng(0), []
    for boxes in read_boxes(DATA / set_name / "truth-learn.csv").partition_by("label"):
        asymmetries = []
        for image_name, *xyxy in (
            boxes.select("image", *CORNERS).head(MAX_BOXES_PER_CLASS).iter_rows()
        ):
            image = open_image(DATA / set_name / "learn" / "images" / image_name, image_name)
            asymmetries.append(compute_asymmetry(image, xyxy))
        is_mirrored = rng.permutation(len(asymmetries)) % 2 == 0
        accuracy = np.mean(
            estimate_flips(np.where(is_mirrored[:, None], -1, 1) * asymmetries) == is_mirrored
        )
        rows.append((max(accuracy, 1 - accuracy), estimate_flips(np.array(asymmetries)).mean()))
    mean_accuracy, false_flip_rate = np.mean(rows, axis=0)
    print(f"{set_name}: half mirrored, {mean_accuracy:.0%} face one direction")
    print(f"{set_name}: none mirrored, {false_flip_rate:.0%} are flipped")
