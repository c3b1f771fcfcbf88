"""Exemplar LDA (section 4.2): each candidate window as a detector, run on every image."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numba import njit

from dipinto.core.arrays import Array, Floats, Ints
from dipinto.learners.parts.pyramid_cache import PyramidCache
from dipinto.learners.parts.sliding_window import Shape, extract_windows
from dipinto.utils.parallel import map_threaded

BLOCK_SIZE = 256  # positions per matrix product, so that the product stays in the CPU cache
DETECTION_DTYPE = np.dtype(
    [("score", np.float32), ("position", np.int32, 3), ("flipped", np.bool_)]
)


class Window(NamedTuple):
    """A window of cells in an image's pyramid."""

    image_index: int
    shape: Shape
    position: tuple[int, int, int]

    def extract_cells(self, pyramids: PyramidCache) -> Floats:
        """Return the window's HOG features, as (1, rows, columns, 31)."""
        pyramid = pyramids.get_pyramid(self.image_index)
        return extract_windows(pyramid, np.array([self.position]), self.shape)

    def compute_box(self, pyramids: PyramidCache) -> Floats:
        """Return the window's box (4,), in pixels."""
        pyramid = pyramids.get_pyramid(self.image_index)
        return np.asarray(pyramid.compute_boxes(np.array([self.position]), self.shape)[0])


class ExemplarDetections:
    """The top detection of each window's detector in each image. None depends on a label."""

    def __init__(self, pyramids: PyramidCache, image_indices: Ints, progress_label: str) -> None:
        self._pyramids, self._progress_label = pyramids, progress_label
        self._columns = {index: column for column, index in enumerate(image_indices.tolist())}
        self._rows: dict[Window, Array] = {}
        self.self_scores: dict[Window, float] = {}  # each detector's score on its own window

    def add_windows(self, windows: Iterable[Window]) -> None:
        """Train and run the detectors of the windows that have not been added before."""
        by_shape: dict[Shape, list[Window]] = {}
        for window in sorted(set(windows) - self._rows.keys()):
            by_shape.setdefault(window.shape, []).append(window)
        if not by_shape:
            return
        detectors = {shape: self._train_detectors(group) for shape, group in by_shape.items()}
        columns = map_threaded(
            lambda index: self._scan_image(index, detectors),
            list(self._columns),
            self._progress_label,
        )
        table = np.stack(list(columns), axis=1)
        self._rows.update(zip(chain(*by_shape.values()), table, strict=True))

    def get_detections(self, windows: Sequence[Window], image_indices: Ints) -> Array:
        """Return (windows, images) of `DETECTION_DTYPE`. The score is -inf where no window fits."""
        columns = np.array([self._columns[index] for index in image_indices.tolist()], np.int64)
        rows = [self._rows[window][columns] for window in windows]
        return np.array(rows, DETECTION_DTYPE).reshape(len(windows), len(columns))

    def _train_detectors(self, windows: list[Window]) -> Floats:
        """Return the weights (2, length, windows) for windows of one shape."""
        background = self._pyramids.background
        cells = np.concatenate([window.extract_cells(self._pyramids) for window in windows])
        features = background.encode_cells(cells)
        weights = background.solve_lda(features, windows[0].shape)
        self_scores = (features * weights).sum((0, 2)).tolist()
        self.self_scores.update(zip(windows, self_scores, strict=True))
        return np.ascontiguousarray(weights.transpose(0, 2, 1))

    def _scan_image(self, image_index: int, detectors: dict[Shape, Floats]) -> Array:
        pyramid = self._pyramids.background.project_pyramid(self._pyramids.get_pyramid(image_index))
        by_shape = []
        for shape, weights in detectors.items():
            positions = self._pyramids.list_search_positions(image_index, shape)
            top_scores = np.full(weights.shape[2], -np.inf, np.float32)
            top_indices = np.zeros(len(top_scores), np.int32)
            for start in range(0, len(positions), BLOCK_SIZE):
                features = pyramid.encode_windows(positions[start : start + BLOCK_SIZE], shape)
                _update_maxima(features @ weights, start, top_scores, top_indices)
            detections = np.zeros(len(top_scores), DETECTION_DTYPE)
            detections["score"], detections["flipped"] = top_scores, top_indices % 2
            if len(positions):
                detections["position"] = positions[top_indices // 2]
            by_shape.append(detections)
        return np.concatenate(by_shape)


@njit(cache=True, nogil=True)
def _update_maxima(scores: Floats, start: int, top_scores: Floats, top_indices: Ints) -> None:
    """Update each detector's maximum from a block of `scores` (2, positions, detectors).

    An entry of `top_indices` is twice the position's index, plus one for a flip.
    """
    for i in range(scores.shape[1]):
        symmetric, antisymmetric, index = scores[0, i], scores[1, i], np.int32(2 * (start + i))
        for k in range(len(top_scores)):
            score = symmetric[k] + abs(antisymmetric[k])
            improved = score > top_scores[k]
            top_indices[k] = (
                np.int32(index + (antisymmetric[k] < 0)) if improved else top_indices[k]
            )
            top_scores[k] = score if improved else top_scores[k]
