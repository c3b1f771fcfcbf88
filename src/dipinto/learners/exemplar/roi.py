"""The region-of-interest (ROI) features that the box head reads.

They hold no backbone channel, so that one head serves every class. The coefficients in this file
define the head's input: after a change, refit it with benchmarks/exemplar_head.py.
"""

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.learners.exemplar.model import ResponseMaps
from dipinto.learners.exemplar.windows import (
    CELL_ROW_COUNT,
    FILTER_COUNT,
    MIRROR,
    compute_box_weights,
    compute_cell_weights,
    compute_log_shapes,
)

# In box lengths from the box's start. The cells are finer near the box's edges.
ROI_EDGES = np.array([-0.7, -0.2, 0, 0.15, 0.38, 0.62, 0.85, 1, 1.2, 1.7], np.float32)
ROI_SIZE = len(ROI_EDGES) - 1
# Sums of the template's filters: inside the box, top minus bottom, and the ring.
_INSIDE = np.outer([0, 1, 1, 1, 0], [0, 2, 1])
TEMPLATE_SUMS = np.array(
    [_INSIDE, np.outer([0, 2, 0, -2, 0], [0, 2, 1]), [2, 2, 1] - _INSIDE], np.float32
).reshape(-1, FILTER_COUNT)
ROI_CHANNEL_COUNT, SCALAR_FEATURE_COUNT = 10, 13
MAX_EXAMPLE_COUNT = 10  # the head was fitted with no more
ROI_FEATURE_COUNT = ROI_CHANNEL_COUNT * ROI_SIZE**2 + SCALAR_FEATURE_COUNT


class RoiPooler:
    """Pools the ROI features of one image's proposals, at any later position of each."""

    def __init__(self, maps: ResponseMaps, proposals: Floats) -> None:
        self._maps, feature_map = maps, maps.feature_map
        sums = TEMPLATE_SUMS @ maps.template.reshape(FILTER_COUNT, -1)
        class_maps = [[maps.patch_scores, maps.mask], sums.reshape(-1, *maps.shape)]
        shared_maps = np.concatenate([*class_maps, feature_map.generic_maps])
        self._shared_maps = shared_maps.swapaxes(0, 1).reshape(maps.shape[0], -1)
        # Each patch's similarity to the proposal's object shows that instance's own extent.
        weights = compute_box_weights(proposals, maps.shape) * (maps.mask.ravel() + 0.05)
        weights /= weights.sum(1, keepdims=True)
        embeddings = weights @ feature_map.patches - feature_map.mean
        squared_norms = np.einsum("ij,ij->i", embeddings, embeddings)[:, None] + 0.02
        similarities = (feature_map.patches @ embeddings.T - embeddings @ feature_map.mean).T
        self._similarities = (similarities / squared_norms).reshape(-1, *maps.shape)
        image_features = [
            maps.peak,
            maps.mask.mean(),
            np.log(min(maps.model.example_count, MAX_EXAMPLE_COUNT)) - 1,
            5 * maps.model.background_rms,
            2 * maps.model.background_peak,
        ]
        self._object_features = np.column_stack(
            [
                weights @ maps.patch_scores.ravel() * 2,
                np.sqrt(squared_norms) * 2,
                np.tile(image_features, (len(weights), 1)),
            ]
        )

    def pool_rois(self, xyxy: Floats) -> Floats:
        """Return (n, ROI_FEATURE_COUNT) for `xyxy` (n, 4), which has one box per proposal."""
        maps, box_count = self._maps, len(xyxy)
        row_count, column_count = maps.shape
        rows = compute_cell_weights(xyxy[:, 1::2], row_count, ROI_EDGES)
        columns = compute_cell_weights(xyxy[:, 0::2], column_count, ROI_EDGES).swapaxes(1, 2)
        strips = (rows.reshape(-1, row_count) @ self._shared_maps).reshape(
            box_count, -1, column_count
        )
        cells = np.hstack([strips, rows @ self._similarities]) @ columns
        log_shapes = compute_log_shapes(xyxy, maps.shape)
        blocks = [
            cells.reshape(box_count, -1),
            4 * self._score_template(xyxy)[:, None],
            log_shapes[:, :1] + np.log(row_count * column_count) / 2 - 2,
            log_shapes - maps.model.log_shape,
            np.abs(log_shapes - maps.model.log_shape),
            self._object_features,
        ]
        return np.hstack(blocks, dtype=np.float32)

    def _score_template(self, xyxy: Floats) -> Floats:
        row_count, column_count = self._maps.shape
        rows = compute_cell_weights(xyxy[:, 1::2], row_count).reshape(len(xyxy), -1)
        columns = MIRROR @ compute_cell_weights(xyxy[:, 0::2], column_count)
        cells = self._maps.template.reshape(CELL_ROW_COUNT, -1, row_count, column_count)
        strips = rows @ cells.swapaxes(1, 2).reshape(CELL_ROW_COUNT * row_count, -1)
        scores = (strips * columns.reshape(len(xyxy), -1)).sum(1)
        return np.asarray(scores + self._maps.model.template_bias)
