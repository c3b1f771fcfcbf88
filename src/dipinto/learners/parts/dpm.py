"""The deformable part model (Felzenszwalb et al. 2010): one component, in both flips.

Detection is a two-stage cascade. A rigid prefilter is run at every position. The root and the
parts are then run only around its top peaks, at a small fraction of the cost of a full scan.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numba import njit

from dipinto.core.array_table import ArrayTable
from dipinto.core.arrays import Floats, Ints, Mask
from dipinto.features.hog import CHANNELS, Pyramid, flip_cells
from dipinto.learners.parts.distance_transform import compute_distance_transform
from dipinto.learners.parts.sliding_window import (
    Shape,
    compute_responses,
    extract_windows,
    list_positions,
)

DISPLACEMENT_RADIUS = 3  # part cells by which a part can always move
ROOT_OFFSETS = np.array([(0, dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)])  # from a peak


@dataclass(frozen=True)
class Model:
    """A root filter, and parts at twice its resolution. Without parts, `prefilter` is `root`."""

    prefilter: Floats  # (rows, columns, 31)
    root: Floats  # (rows, columns, 31)
    parts: Floats  # (parts, part rows, part columns, 31)
    anchors: Ints  # (parts, 2): row and column within the root, in part cells
    deformation_costs: Floats  # (parts, 4): the coefficients of dy, dx, dy * dy and dx * dx
    bias: Floats  # (1,)

    @classmethod
    def from_root(cls, root: Floats, bias: float) -> Self:
        """Return a model without parts."""
        root, parts = root.astype(np.float32), np.zeros((0, 1, 1, CHANNELS), np.float32)
        anchors, costs = np.zeros((0, 2), np.int64), np.zeros((0, 4))
        return cls(root, root, parts, anchors, costs, np.array([bias]))

    @property
    def shape(self) -> Shape:
        """The root's rows and columns."""
        return self.root.shape[0], self.root.shape[1]

    def flatten_weights(self) -> Floats:
        """Return the root, the parts and the deformation costs as one vector."""
        return np.concatenate([self.root, self.parts, self.deformation_costs], axis=None)

    def replace_weights(self, weights: Floats, bias: float) -> Self:
        """Return a model of the same layout, with `weights` ordered as by `flatten_weights`."""
        root, parts, costs = np.split(weights, np.cumsum([self.root.size, self.parts.size]))
        root = root.reshape(self.root.shape)
        return replace(
            self,
            prefilter=self.prefilter if len(self.parts) else root,
            root=root,
            parts=parts.reshape(self.parts.shape),
            deformation_costs=costs.reshape(-1, 4).astype(np.float64),
            bias=np.array([bias]),
        )


@dataclass(frozen=True)
class Placements(ArrayTable):
    """Scored configurations of a model in one pyramid."""

    positions: Ints  # (n, 3), of the root
    flipped: Mask  # (n,)
    scores: Floats  # (n,)
    displacements: Ints  # (n, parts, 2): from the anchors, in the model's orientation

    def select_top(self, count: int) -> Self:
        """Return the top `count` by score, without those adjacent to a better one."""
        order = np.argsort(-self.scores, kind="stable")
        return self[order[_suppress_adjacent(self.positions[order], self.flipped[order], count)]]


def detect_placements(model: Model, pyramid: Pyramid, peak_count: int) -> Placements:
    """Return the model's placements around the prefilter's top `peak_count` peaks."""
    return score_peaks(model, pyramid, run_prefilter(model, pyramid, peak_count))


def run_prefilter(
    model: Model, pyramid: Pyramid, peak_count: int, position_mask: Mask | None = None
) -> Placements:
    """Return the prefilter's top peaks. `position_mask` selects rows of `list_positions`."""
    positions = list_positions(pyramid, model.shape)
    scores = compute_responses(pyramid, np.stack([model.prefilter, flip_cells(model.prefilter)]))
    if position_mask is not None:
        positions, scores = positions[position_mask], scores[position_mask]
    scores = scores.ravel()
    count = 9 * peak_count  # each peak suppresses at most 8 neighbors
    top = np.argpartition(-scores, count)[:count] if len(scores) > count else np.arange(len(scores))
    displacements = np.zeros((len(top), 0, 2), np.int64)
    placements = Placements(positions[top // 2], top % 2 == 1, scores[top], displacements)
    return placements.select_top(peak_count)


def score_peaks(model: Model, pyramid: Pyramid, peaks: Placements) -> Placements:
    """Return the full model's placement at each peak and at its 8 neighbors."""
    if not len(model.parts) or not len(peaks):
        displacements = np.zeros((len(peaks), len(model.parts), 2), np.int64)
        return replace(peaks, scores=peaks.scores + model.bias, displacements=displacements)
    rows, columns = model.shape
    root_cells = extract_windows(
        pyramid, peaks.positions - np.array([0, 1, 1]), (rows + 2, columns + 2), peaks.flipped
    )
    scores = _correlate_filter(root_cells, model.root, 0, 0, 3) + model.bias
    margin = 2 + DISPLACEMENT_RADIUS
    origins = _convert_to_part_level(pyramid, peaks.positions) - np.array([0, margin, margin])
    part_cells = extract_windows(
        pyramid, origins, (2 * (rows + margin), 2 * (columns + margin)), peaks.flipped
    )
    at_roots = slice(DISPLACEMENT_RADIUS, -DISPLACEMENT_RADIUS, 2)
    by_part = []
    for part, (y, x), costs in zip(
        model.parts, model.anchors, model.deformation_costs, strict=True
    ):
        responses = _correlate_filter(part_cells, part, y, x, 2 * margin + 1)
        part_scores, part_displacements = compute_distance_transform(responses, costs)
        scores += part_scores[:, at_roots, at_roots]
        by_part.append(part_displacements[:, at_roots, at_roots].reshape(-1, 2))
    offsets = np.where(peaks.flipped[:, None, None], ROOT_OFFSETS * [1, 1, -1], ROOT_OFFSETS)
    positions = (peaks.positions[:, None] + offsets).reshape(-1, 3)
    flipped = peaks.flipped.repeat(len(ROOT_OFFSETS))
    return Placements(positions, flipped, scores.ravel(), np.stack(by_part, axis=1))


def extract_features(model: Model, pyramid: Pyramid, placements: Placements) -> Floats:
    """Return features (n, weights) such that `features @ flatten_weights() + bias` is the score."""
    flipped, displacements = placements.flipped, placements.displacements
    blocks = [extract_windows(pyramid, placements.positions, model.shape, flipped)]
    rows, columns = model.parts.shape[1:3]
    origins = _convert_to_part_level(pyramid, placements.positions)
    for part_index, anchor in enumerate(model.anchors):
        y, x = (anchor + displacements[:, part_index]).T
        x = np.where(flipped, 2 * model.shape[1] - columns - x, x)
        positions = origins + np.column_stack([0 * y, y, x])
        blocks.append(extract_windows(pyramid, positions, (rows, columns), flipped))
    blocks.append(-np.concatenate([displacements, displacements**2], axis=2).astype(np.float32))
    return np.hstack([block.reshape(len(block), np.prod(block.shape[1:])) for block in blocks])


def _convert_to_part_level(pyramid: Pyramid, positions: Ints) -> Ints:
    return np.asarray(positions * [1, 2, 2] - [pyramid.interval, 0, 0])


@njit(cache=True, nogil=True)
def _suppress_adjacent(positions: Ints, flipped: Mask, max_count: int) -> Ints:
    """Return the first indices not adjacent to a kept position of the same level and flip."""
    kept, count = np.empty(max_count, np.int64), 0
    for i in range(len(positions)):
        keep = count < max_count
        for j in kept[:count]:
            if positions[i, 0] == positions[j, 0] and flipped[i] == flipped[j]:
                dy, dx = positions[i, 1] - positions[j, 1], positions[i, 2] - positions[j, 2]
                keep &= max(abs(dy), abs(dx)) > 1
        if keep:
            kept[count] = i
            count += 1
    return kept[:count]


@njit(cache=True, nogil=True, fastmath=True)
def _correlate_filter(regions: Floats, kernel: Floats, top: int, left: int, size: int) -> Floats:
    """Return responses (n, size, size) in `regions` (n, height, width, 31), from (top, left)."""
    rows, row_length = kernel.shape[0], kernel.shape[1] * CHANNELS
    weights, cells = kernel.ravel(), regions.ravel()
    height, width = regions.shape[1:3]
    responses = np.zeros((len(regions), size, size), np.float32)
    strip = np.empty((size + rows - 1, row_length), np.float32)
    for i in range(len(regions)):
        for x in range(size):
            # In a strip as wide as the kernel, each window is contiguous.
            for y in range(len(strip)):
                start = ((i * height + top + y) * width + left + x) * CHANNELS
                for k in range(row_length):
                    strip[y, k] = cells[np.uint64(start + k)]
            values = strip.ravel()
            for y in range(size):
                total = np.float32(0)
                for k in range(len(weights)):
                    total += weights[k] * values[np.uint64(y * row_length + k)]
                responses[i, y, x] = total
    return responses
