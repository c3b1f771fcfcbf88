"""Pseudo-labels replace an outline if they cover the object, and not if they cover its context."""

import numpy as np
import pytest

from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.outline import DIRECTIONS
from dipinto.learners.graph.pseudo_label_outline import refine_outline
from dipinto.learners.protocol import BoxAnnotation


@pytest.mark.parametrize(
    ("half_side", "offset", "expected_radius"),
    [(22, 0, 22), (50, 0, 10), (26, 15, 10), (4, 0, 4)],
    ids=["whole object", "far larger", "not attached", "inside"],
)
def test_only_attached_pseudo_labels_of_similar_size_replace_the_outline(
    half_side, offset, expected_radius
):
    centers = 100 + offset * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    pseudo_labels = [
        BoxAnnotation(index, 0, (*(center - half_side), *(center + half_side)))
        for index, center in enumerate(centers)
    ]
    transforms = np.tile([1, 0, 100 + 100j], (4, 1))
    outline = refine_outline(
        10 * DIRECTIONS, transforms, np.arange(4), pseudo_labels, GraphConfig()
    )
    assert outline.real.max() == pytest.approx(expected_radius, abs=0.5)
