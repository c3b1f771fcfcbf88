"""SAM 2's input and output formats, which both runtimes share."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from dipinto.core.arrays import Array, Floats

# A fifth of the training resolution's pixels, and a whole number of attention windows.
INPUT_SIZE = 448
FOREGROUND_LABEL = 1  # of a point inside the object
BOX_CORNER_LABELS = (2, 3)  # top left, bottom right

Prompt: TypeAlias = tuple[Floats, Array]  # points (n, 2) in input pixels, and int32 labels (n,)
# For each prompt: mask logits (3, INPUT_SIZE / 4, INPUT_SIZE / 4) and predicted IoUs (3,).
MaskPredictions: TypeAlias = Iterable[Sequence[Floats]]
# Its first argument is the normalized image (1, 3, INPUT_SIZE, INPUT_SIZE).
Predictor: TypeAlias = Callable[[Floats, Sequence[Prompt]], MaskPredictions]
