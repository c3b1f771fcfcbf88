"""Fitting the object's extent: the rectangle in which aligned examples agree with each other.

This step is not in the paper. Its median can only average the sampled windows, which may all
cover half of the object, or twice its area.
"""

import numpy as np

from dipinto.core.arrays import Floats, Ints
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.examples import Examples
from dipinto.learners.parts.pyramid_cache import PyramidCache
from dipinto.learners.parts.sliding_window import Shape, find_nearest_positions

MIN_EXAMPLES = 3
MIN_SIDE_CELLS = 3


def fit_extent(
    pyramids: PyramidCache, examples: Examples, negative_indices: Ints, config: PartsConfig
) -> Examples:
    """Move the boxes' sides to where agreement is `extent_agreement_ratio` of its mean inside.

    Structure that the images `negative_indices` have at the same position, such as a vase's
    outline, is subtracted from the agreement.
    """
    if len(examples) < MIN_EXAMPLES or not config.extent_agreement_ratio:
        return examples
    shape = examples.compute_root_shape(config.root_cell_count)
    margin = np.maximum(np.array(shape) // 2, 4)
    cells, origins, cell_sizes = _extract_context(pyramids, examples, shape, margin)
    negatives = _copy_boxes(pyramids, examples, negative_indices)
    negative_mean = _extract_context(pyramids, negatives, shape, margin)[0].mean(0)
    pair_products = (cells.sum(0) ** 2 - (cells**2).sum(0)) / (len(cells) * (len(cells) - 1))
    agreement = (pair_products - cells.mean(0) * negative_mean).sum(-1)
    inner_agreement = agreement[margin[0] : -margin[0], margin[1] : -margin[1]].mean()
    # One detector's detections agree slightly whatever they show, which says nothing of extent.
    if inner_agreement < config.min_extent_agreement:
        return examples
    x0, y0, x1, y1 = find_max_sum_box(agreement / inner_agreement - config.extent_agreement_ratio)
    mirrored = [agreement.shape[1] - x1, y0, agreement.shape[1] - x0, y1]
    corners = np.where(examples.flipped[:, None], mirrored, [x0, y0, x1, y1])
    return Examples(examples.image_indices, (corners + origins) * cell_sizes, examples.flipped)


def find_max_sum_box(values: Floats) -> tuple[int, int, int, int]:
    """Return x0, y0, x1, y1 of the submatrix of `values` (rows, columns) with the greatest sum."""
    integral = np.pad(values, ((1, 0), (1, 0))).cumsum(0).cumsum(1)
    (y0, y1), (x0, x1) = (np.triu_indices(side, MIN_SIDE_CELLS) for side in integral.shape)
    bands = integral[y1] - integral[y0]
    row, column = divmod(int((bands[:, x1] - bands[:, x0]).argmax()), len(x0))
    return int(x0[column]), int(y0[row]), int(x1[column]), int(y1[row])


def _extract_context(
    pyramids: PyramidCache, examples: Examples, shape: Shape, margin: Ints
) -> tuple[Floats, Ints, Floats]:
    """Extract each box's window with `margin` (rows, columns) more cells on each side.

    Returns:
        Whitened cells (n, rows, columns, k), their origin as x, y, x, y in cells (n, 4), and the
        cell size in pixels (n, 1).
    """
    padded_shape = shape[0] + 2 * int(margin[0]), shape[1] + 2 * int(margin[1])
    cells, origins, cell_sizes = [], [], []
    for image_index, box, flipped in examples.iter_rows():
        pyramid = pyramids.get_pyramid(image_index)
        position = find_nearest_positions(pyramid, box[None], shape) - np.r_[0, margin]
        cells.append(pyramids.background.whiten_windows(pyramid, position, padded_shape, flipped))
        origins.append(position[0, [2, 1, 2, 1]])
        cell_sizes.append(pyramid.steps[position[0, :1]])
    return np.concatenate(cells), np.array(origins), np.array(cell_sizes)


def _copy_boxes(pyramids: PyramidCache, examples: Examples, image_indices: Ints) -> Examples:
    """Copy the normalized boxes to other images, using each box and each image at least once."""
    count = max(len(examples), len(image_indices))
    sources = examples[np.arange(count) % len(examples)]
    destination_indices = np.resize(image_indices, count)
    source_scales, destination_scales = (
        np.array([pyramids.images[index].box_scale for index in indices])
        for indices in (sources.image_indices, destination_indices)
    )
    xyxy = sources.xyxy * destination_scales / source_scales
    return Examples(destination_indices, xyxy, sources.flipped)
