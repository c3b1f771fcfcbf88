"""Stage 4: the region-of-interest (ROI) features that the box regression head reads."""

import numpy as np
from scipy.special import expit

from dipinto.core.arrays import Floats, Ints
from dipinto.features.whitening import normalize_l2
from dipinto.learners.regions import grid
from dipinto.learners.regions.feature_map import FeatureMap

# These define the stored head's input, as do the coefficients in this file.
ROI_SIZE = 12  # cells per side; an ROI spans twice its box
ROI_CHANNEL_COUNT, SCALAR_FEATURE_COUNT = 6, 3
ROI_FEATURE_COUNT = ROI_CHANNEL_COUNT * ROI_SIZE**2 + SCALAR_FEATURE_COUNT
INTERIOR_WEIGHTS = np.array([0, 0, 0, 0.4, 0.8, 1, 1, 0.8, 0.4, 0, 0, 0], np.float32)


class ScoreMaps:
    """One image's patch `logits` (classes, patches), and the maps that ROIs are pooled from."""

    def __init__(self, feature_map: FeatureMap, logits: Floats) -> None:
        self.shape, self.logits = feature_map.shape, logits
        self._probabilities = expit(logits)
        # Without the image's mean, which every patch shares, similarity implies the same object.
        self._features = normalize_l2(feature_map.features - feature_map.features.mean(0))
        cells = self._features.reshape(*self.shape, -1)
        horizontal = np.einsum("ijk,ijk->ij", cells[:, 1:], cells[:, :-1])
        horizontal = np.pad(horizontal, ((0, 0), (1, 1)), "edge")
        vertical = np.pad(np.einsum("ijk,ijk->ij", cells[1:], cells[:-1]), ((1, 1), (0, 0)), "edge")
        # Edge strength along each axis, and a constant that marks the image's extent.
        self._class_agnostic_maps = np.stack(
            [
                1.2 - horizontal[:, 1:] - horizontal[:, :-1],
                1.2 - vertical[1:] - vertical[:-1],
                np.full(self.shape, 0.5),
            ],
            dtype=np.float32,
        )

    def pool_rois(self, xyxy: Floats, class_indices: Ints) -> tuple[Floats, Floats, Floats]:
        """Pool normalized boxes (n, 4), each for its class (n,).

        Returns:
            ROI features (n, ROI_FEATURE_COUNT), which hold no backbone channel, so that the head
            transfers between classes; the mean logit in each box (n,); and each box's ROI
            embedding (n, channels), the normalized mean of its patch features.
        """
        row_weights = _compute_resampling_weights(xyxy[:, 1], xyxy[:, 3], self.shape[0])
        column_weights = _compute_resampling_weights(xyxy[:, 0], xyxy[:, 2], self.shape[1])
        logits, probabilities = self.logits[class_indices], self._probabilities[class_indices]
        rows, columns = INTERIOR_WEIGHTS @ row_weights, INTERIOR_WEIGHTS @ column_weights
        weights = (rows[:, :, None] * columns[:, None]).reshape(probabilities.shape)
        weights = (weights + 1e-9) * (probabilities + 1e-3)
        weights /= weights.sum(1, keepdims=True)
        mean_logits, embeddings = (weights * logits).sum(1), normalize_l2(weights @ self._features)
        relative_probabilities = expit(logits - mean_logits[:, None] + 1.5)
        similarities = embeddings @ self._features.T
        box_maps = 2 * np.stack([probabilities, similarities, relative_probabilities], 1)
        cells = [
            row_weights[:, None] @ maps @ column_weights.swapaxes(1, 2)[:, None]
            for maps in (box_maps.reshape(len(xyxy), 3, *self.shape), self._class_agnostic_maps)
        ]
        log_sizes = np.log(grid.compute_box_sizes(xyxy)[:, :2] * self.shape[::-1]) / 2 - 1
        blocks = [np.hstack(cells).reshape(len(xyxy), -1), log_sizes, mean_logits[:, None] / 4]
        return np.hstack(blocks, dtype=np.float32), mean_logits, embeddings


def compute_flip_permutation() -> Ints:
    """Return the permutation of ROI features that flips an ROI horizontally."""
    cells = np.arange(ROI_CHANNEL_COUNT * ROI_SIZE**2).reshape(-1, ROI_SIZE)
    return np.concatenate([cells[:, ::-1].ravel(), cells.size + np.arange(SCALAR_FEATURE_COUNT)])


def _compute_resampling_weights(start: Floats, end: Floats, patch_count: int) -> Floats:
    """Return (boxes, ROI_SIZE, patch_count), which resamples one grid axis to each ROI's cells."""
    steps = ((end - start) * (2 * patch_count / ROI_SIZE))[:, None]
    offsets = np.arange(ROI_SIZE, dtype=np.float32) - (ROI_SIZE - 1) / 2
    centers = ((start + end) * (patch_count / 2))[:, None] + steps * offsets
    widths = np.maximum(steps, 1)[:, :, None]
    distances = np.abs(centers[:, :, None] - (np.arange(patch_count, dtype=np.float32) + 0.5))
    return np.asarray(np.clip((widths + 1) / 2 - distances, 0, 1) / widths)
