"""The class-agnostic box head, a small MLP that moves and scores boxes (Cai and Vasconcelos 2018).

Its weights ship with the package. benchmarks/exemplar_head.py fits them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from dipinto.core.arrays import Floats
from dipinto.learners.exemplar.windows import clamp_boxes

WEIGHTS_PATH = Path(__file__).with_name("box_head.safetensors")
DELTA_SCALE = 0.25  # box lengths per unit of output
MAX_DELTA = 4.0


@dataclass(frozen=True)
class BoxHead:
    """`weights` has `weight.N` (inputs, outputs) and `bias.N` for the layers N from 0."""

    weights: Mapping[str, Floats]

    def refine_boxes(self, roi_features: Floats, xyxy: Floats) -> tuple[Floats, Floats]:
        """Return the moved boxes (n, 4), and the logits (n,) that they are right."""
        outputs = roi_features
        for layer in range(len(self.weights) // 2):
            inputs = np.maximum(outputs, 0) if layer else outputs
            outputs = inputs @ self.weights[f"weight.{layer}"] + self.weights[f"bias.{layer}"]
        deltas = np.clip(outputs[:, 1:], -MAX_DELTA, MAX_DELTA)
        return clamp_boxes(xyxy + deltas * get_delta_units(xyxy)), outputs[:, 0]


def get_delta_units(xyxy: Floats) -> Floats:
    """Return the distance (n, 4) that each edge of `xyxy` moves per unit of the head's output."""
    return DELTA_SCALE * (xyxy[:, [2, 3, 2, 3]] - xyxy[:, [0, 1, 0, 1]])


@cache
def load_box_head() -> BoxHead:
    """Return the package's head."""
    return BoxHead(
        {key: array.astype(np.float32) for key, array in load_file(WEIGHTS_PATH).items()}
    )
