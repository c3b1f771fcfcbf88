"""The window template: ridge regression from a window's cells to its IoU with the example boxes.

Jittered copies of the examples teach it that a part of the object, or its bearer, is wrong.
"""

from collections.abc import Sequence

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.boxes import compute_iou
from dipinto.learners.exemplar.config import ExemplarConfig
from dipinto.learners.exemplar.examples import Background, ExampleImage
from dipinto.learners.exemplar.feature_map import FeatureMap
from dipinto.learners.exemplar.windows import FILTER_COUNT, clamp_boxes, pool_windows

NO_EXAMPLE = -1


class TemplateTrainer:
    """Solves the dual problem once. Leaving one example out is then a low-rank update."""

    def __init__(
        self,
        examples: Sequence[ExampleImage],
        background: Background,
        patch_filter: Floats,
        rng: np.random.Generator,
        config: ExemplarConfig,
    ) -> None:
        accepted = np.vstack([example.accepted for example in examples])
        count = min(config.jittered_box_count, 1 + config.max_jittered_box_count // len(accepted))
        pooled, targets, weights, groups = [], [], [], []

        def add_windows(feature_map: FeatureMap, xyxy: Floats, group: int, weight: float) -> None:
            grid = (feature_map.patches - background.mean).reshape(*feature_map.shape, -1)
            pooled.append(pool_windows(grid, xyxy))
            true_xyxy = accepted[:0] if group == NO_EXAMPLE else examples[group].accepted
            targets.extend(compute_iou(xyxy, true_xyxy).max(1, initial=0))
            weights.extend([weight] * len(xyxy))
            groups.extend([group] * len(xyxy))

        for index, example in enumerate(examples):
            add_windows(
                example.feature_map, _sample_jittered_boxes(example.accepted, count, rng), index, 1
            )
            add_windows(example.feature_map, example.rejected, index, config.rejected_box_weight)
        for feature_map in background.images:
            centers = rng.random((config.background_window_count, 2))
            if background.lacks_class:
                # Hard negatives: half of the windows lie on the patches most like the examples.
                hardest = np.argsort(-(feature_map.patches @ patch_filter))[: len(centers) // 2]
                cells = np.column_stack(np.unravel_index(hardest, feature_map.shape))
                centers[: len(cells)] = ((cells + 0.5) / feature_map.shape)[:, ::-1]
            add_windows(feature_map, _sample_boxes_at(accepted, centers, rng), NO_EXAMPLE, 1)

        self._whitening, self._groups = background.whitening, np.array(groups)
        cell_means = np.concatenate(pooled).reshape(-1, len(background.mean))
        self._descriptors = (cell_means @ self._whitening).reshape(len(groups), -1)
        gram = (self._descriptors @ self._descriptors.T).astype(np.float64)
        self._scale = gram.diagonal().mean() + 1e-3  # also the square of the bias's feature
        ridge = np.diag(config.ridge * self._scale / np.array(weights))
        self._inverse = np.linalg.inv(gram + self._scale + ridge)
        self._coefficients = self._inverse @ targets

    def fit_filters(self, omitted_index: int | None = None) -> tuple[Floats, float]:
        """Return the filters (channels, FILTER_COUNT) for centered features, and the bias."""
        rows = np.flatnonzero(self._groups == omitted_index)
        residuals = np.linalg.solve(self._inverse[np.ix_(rows, rows)], self._coefficients[rows])
        dual = self._coefficients - self._inverse[:, rows] @ residuals
        filters = (dual.astype(np.float32) @ self._descriptors).reshape(FILTER_COUNT, -1)
        return self._whitening @ filters.T, float(self._scale * dual.sum())


def _sample_jittered_boxes(xyxy: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return `count` shifted and resized copies of each box, the first of which is exact."""
    strengths = np.linspace(0, 1, count)[:, None, None]
    sizes, centers = xyxy[:, 2:] - xyxy[:, :2], (xyxy[:, 2:] + xyxy[:, :2]) / 2
    shifts, stretches = rng.normal(size=(2, count, len(xyxy), 2)) * strengths
    zooms = rng.normal(size=(count, len(xyxy), 1)) * strengths
    centers, sizes = centers + 0.35 * shifts * sizes, sizes * np.exp(0.3 * stretches + 0.6 * zooms)
    return clamp_boxes(np.dstack([centers - sizes / 2, centers + sizes / 2])).reshape(-1, 4)


def _sample_boxes_at(xyxy: Floats, centers: Floats, rng: np.random.Generator) -> Floats:
    """Return a box at each of `centers` (n, 2), of roughly the size of one of `xyxy`."""
    sizes = (xyxy[:, 2:] - xyxy[:, :2])[rng.integers(len(xyxy), size=len(centers))]
    sizes = sizes * np.exp(rng.normal(0, 0.4, centers.shape))
    return clamp_boxes(np.hstack([centers - sizes / 2, centers + sizes / 2]))
