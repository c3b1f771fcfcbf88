"""Reducing the search space (section 4.1): backgrounds, low gradients and repeated patterns.

Departure from the paper: repeated patterns are not masked out of the search area. The sampled
windows that recur most in negative images are dropped from the candidates instead.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from dipinto.core.arrays import Floats, Ints, Mask, Pixels
from dipinto.core.images import LazyImage
from dipinto.features.hog import Pyramid
from dipinto.learners.parts.sliding_window import (
    Shape,
    compute_integral,
    compute_window_sums,
    list_positions,
)

ANALYSIS_AREA = 62_500  # pixels
MASK_STRIDE = 4  # pixels per mask cell
MAX_BORDER_TEXTURE = 0.3  # with a larger fraction of its border textured, an image is not segmented
SUFFICIENT_AREA_FRACTION = 0.5  # a window with this much of the search area is always searched
REPETITION_IMAGE_COUNT = 3  # negative images in which a pattern must recur


@dataclass(frozen=True)
class SearchArea:
    """Two low-resolution masks (height, width) of an image. Neither depends on a label."""

    textured: Mask
    foreground: Mask

    def compute_integral(self, pyramid: Pyramid) -> Floats:
        """Return the area's integral on each level. A coarse cell needs only some texture."""
        masks = np.dstack([self.textured, self.foreground]).astype(np.float32)
        coverages = (
            cv2.resize(masks, (columns, rows), interpolation=cv2.INTER_AREA)
            for _, rows, columns in pyramid.list_level_shapes()
        )
        return compute_integral(
            pyramid, ((level[..., 0] > 0.3) & (level[..., 1] > 0.5) for level in coverages)
        )


def compute_search_area(image: LazyImage, low_gradient_ratio: float) -> SearchArea:
    """Return the texture and foreground masks of `image`."""
    pixels = image.load(*image.compute_size_for_area(ANALYSIS_AREA))
    size = (max(1, pixels.shape[1] // MASK_STRIDE), max(1, pixels.shape[0] // MASK_STRIDE))
    channels = pixels.astype(np.float32)
    dx, dy = (cv2.Sobel(channels, -1, *order, ksize=1) for order in ((1, 0), (0, 1)))
    magnitude = np.sqrt(np.maximum.reduce(cv2.split(dx * dx + dy * dy)))
    gradient = cv2.blur(cv2.resize(magnitude, size, interpolation=cv2.INTER_AREA), (3, 3))
    textured = gradient > low_gradient_ratio * np.percentile(gradient, 95)
    thumbnail = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
    return SearchArea(textured, _segment_foreground(thumbnail, textured))


def list_searchable_positions(
    pyramid: Pyramid, area_integral: Floats, shape: Shape, min_coverage: float
) -> Ints:
    """Return the positions (n, 3) of the windows with `min_coverage` of their cells in the area."""
    positions = list_positions(pyramid, shape)
    covered_cells = compute_window_sums(pyramid, area_integral, positions, shape)
    starts, rows, columns = pyramid.levels.T
    level_areas = area_integral[starts + rows * columns - 1]
    min_cells = np.minimum(
        min_coverage * shape[0] * shape[1],
        np.maximum(SUFFICIENT_AREA_FRACTION * level_areas, min_coverage),
    )
    return positions.compress(covered_cells >= min_cells[positions[:, 0]], axis=0)


def compute_repetition_scores(negative_scores: Floats, self_scores: Floats) -> Floats:
    """Return how closely each window recurs outside the cluster (after Knopp et al. 2010).

    Args:
        negative_scores: (windows, images): each exemplar detector's top score per negative image.
        self_scores: (windows,): each detector's score on its own window.
    """
    top_scores = np.sort(np.maximum(negative_scores, 0), axis=1)[:, -REPETITION_IMAGE_COUNT:]
    return np.asarray(top_scores.mean(1) / np.maximum(self_scores, 1e-6))


def _segment_foreground(pixels: Pixels, textured: Mask) -> Mask:
    """Run GrabCut from the untextured border, and fill each row between its outermost pixels."""
    border = np.ones_like(textured)
    border[1:-1, 1:-1] = False
    if min(border.shape) < 8 or textured[border].mean() > MAX_BORDER_TEXTURE:
        return np.ones_like(textured)
    labels = np.where(border & ~textured, cv2.GC_BGD, cv2.GC_PR_FGD).astype(np.uint8)
    cv2.setRNGSeed(0)  # GrabCut is initialized by k-means; the generator is thread-local
    color_models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(pixels, labels, (0, 0, 0, 0), *color_models, 1, cv2.GC_INIT_WITH_MASK)
    mask = labels == cv2.GC_PR_FGD
    # The clay between the figures often has the background's color.
    filled = np.maximum.accumulate(mask, 1) & np.maximum.accumulate(mask[:, ::-1], 1)[:, ::-1]
    # A segmentation that loses most of the texture has removed the object.
    return filled if (filled & textured).sum() > textured.sum() / 2 else np.ones_like(textured)
