"""Features that depend on the images alone, and so are shared by all targets and folds."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from dipinto.core.arrays import Floats, Ints
from dipinto.core.images import LazyImage
from dipinto.features.hog import CHANNELS, Pyramid, build_image_pyramid
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.examples import Examples
from dipinto.learners.parts.lda import BackgroundModel
from dipinto.learners.parts.search_space import compute_search_area, list_searchable_positions
from dipinto.learners.parts.sliding_window import Shape, extract_windows, find_nearest_positions
from dipinto.utils.parallel import map_threaded

MAX_CACHED_PYRAMIDS = 1000  # about 2 MB each; enough for one target's bags


class PyramidCache:
    """Lazily computed HOG pyramids and search areas, and the LDA background model."""

    def __init__(self, images: Sequence[LazyImage], config: PartsConfig, seed: int) -> None:
        self.images, self._config = images, config
        self.get_pyramid = lru_cache(MAX_CACHED_PYRAMIDS)(self._build_pyramid)
        self._get_area_integral = lru_cache(MAX_CACHED_PYRAMIDS)(self._compute_area_integral)
        shuffled = np.random.default_rng(seed).permutation(len(images))
        sample = shuffled[: config.background_image_count].tolist()
        grids = map_threaded(self._extract_background_grids, sample, "Background")
        zero_grid = np.zeros((1, 1, CHANNELS), np.float32)  # in case no image is large enough
        self.background = BackgroundModel(
            [zero_grid, *chain.from_iterable(grids)], config.pca_channels, config.ridge
        )

    def list_search_positions(self, image_index: int, shape: Shape) -> Ints:
        """Return the positions (n, 3) of the windows of `shape` in an image's search area."""
        min_coverage = self._config.min_search_coverage if self._config.reduce_search_space else 0
        return list_searchable_positions(
            self.get_pyramid(image_index), self._get_area_integral(image_index), shape, min_coverage
        )

    def extract_example_cells(self, examples: Examples, shape: Shape) -> Floats:
        """Return the window nearest to each box, with its flip applied: (n, rows, columns, 31)."""
        cells = []
        for image_index, box, flipped in examples.iter_rows():
            pyramid = self.get_pyramid(image_index)
            positions = find_nearest_positions(pyramid, box[None], shape)
            cells.append(extract_windows(pyramid, positions, shape, flipped))
        return np.concatenate(cells)

    def _build_pyramid(self, image_index: int) -> Pyramid:
        return build_image_pyramid(
            self.images[image_index], self._config.image_area, self._config.levels_per_octave
        )

    def _compute_area_integral(self, image_index: int) -> Floats:
        area = compute_search_area(self.images[image_index], self._config.low_gradient_ratio)
        return area.compute_integral(self.get_pyramid(image_index))

    def _extract_background_grids(self, image_index: int) -> list[Floats]:
        """Return two intermediate levels: the finest would dominate the cost and the statistics."""
        pyramid = self.get_pyramid(image_index)
        levels = pyramid.list_level_shapes()[pyramid.interval // 2 :: pyramid.interval][:2]
        return [
            extract_windows(pyramid, np.array([[level, 0, 0]]), (rows, columns))[0][:64, :64]
            for level, rows, columns in levels
        ]
