"""Not in the paper: the object's outline in model coordinates, from which boxes are derived.

The examples are warped onto one grid in those coordinates. Their gradients agree on the object and
cancel on the background. Accepted boxes take precedence over this estimate.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from dipinto.core.arrays import Array, Floats, Ints, Mask
from dipinto.core.images import LazyImage
from dipinto.learners.graph.affine import to_matrix, transform_points
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.protocol import BoxAnnotation

DIRECTIONS = np.exp(2j * np.pi * (np.arange(16) + 0.5) / 16)  # an outline has a corner in each
GRID_SIZE = 128  # cells per side
GRID_EXTENT = 3.0  # half the grid's side, in graph radii
BACKGROUND_RADIUS = 2.0  # in graph radii; cells beyond it are assumed to be background
GRADIENT_NOISE = 6.0  # gray levels per cell
BLUR_SIGMA = 1.5  # cells
SAME_SCENE_CORRELATION = 0.1  # the background correlation that halves a pair's weight


def estimate_outline(
    vertex_frames: Floats,
    transforms: Array,
    image_indices: Ints,
    images: Sequence[LazyImage],
    accepted_boxes: Sequence[BoxAnnotation],
    config: GraphConfig,
) -> Array:
    """Return the complex corners (16,) of a convex outline, in model coordinates.

    Args:
        vertex_frames: (vertices, 4), in model coordinates.
        transforms: (examples, 3), from model coordinates to pixels.
        image_indices: (examples,), into `images`.
    """
    vertices = vertex_frames[:, 0] + 1j * vertex_frames[:, 1]
    center = vertices.mean()
    radius = np.quantile(np.abs(vertices - center) + 2 * vertex_frames[:, 2], 0.9)
    cell_size = 2 * GRID_EXTENT * radius / GRID_SIZE
    origin = center - (1 + 1j) * cell_size * (GRID_SIZE - 1) / 2
    a, b, _ = transforms.T
    shifts = transform_points(transforms, origin)[:, 0]
    grid_transforms = np.column_stack([a * cell_size, b * cell_size, shifts])
    vertex_cells = (vertices - origin) / cell_size
    mask = _vote_with_boxes(
        grid_transforms, image_indices, vertex_cells.mean(), accepted_boxes, config
    )
    if not mask.any():
        crops = [
            _warp_to_grid(images[image_index], transform)
            for image_index, transform in zip(image_indices, grid_transforms, strict=True)
        ]
        mask = _segment_by_agreement(crops, vertex_cells, config)
    rows, columns = np.nonzero(mask)
    cells = columns + 1j * rows if len(rows) else vertex_cells
    return np.asarray(origin + cell_size * find_extreme_points(cells))


def find_extreme_points(positions: Array) -> Array:
    """Return the farthest of the complex `positions` (n,) along each of `DIRECTIONS`."""
    return np.asarray(positions[(positions / DIRECTIONS[:, None]).real.argmax(1)])


def _vote_with_boxes(
    grid_transforms: Array,
    image_indices: Ints,
    center: complex,
    boxes: Sequence[BoxAnnotation],
    config: GraphConfig,
) -> Mask:
    """Return the cells that are inside enough of the boxes containing an example's `center`."""
    cells = np.append(np.arange(GRID_SIZE) + 1j * np.arange(GRID_SIZE)[:, None], center)
    votes, box_count = np.zeros(GRID_SIZE * GRID_SIZE), 0
    for box in boxes:
        x0, y0, x1, y1 = box.xyxy
        for z in transform_points(grid_transforms[image_indices == box.image_index], cells):
            is_inside = (z.real >= x0) & (z.real <= x1) & (z.imag >= y0) & (z.imag <= y1)
            if is_inside[-1]:
                votes, box_count = votes + is_inside[:-1], box_count + 1
    return (votes > config.outline_min_box_fraction * box_count).reshape(GRID_SIZE, GRID_SIZE)


def _warp_to_grid(image: LazyImage, grid_transform: Array) -> Floats:
    """Return one example as (GRID_SIZE, GRID_SIZE, 3), with NaN outside its image."""
    width, height = image.compute_size_for_area(
        image.width * image.height / max(abs(grid_transform[0]), 1) ** 2
    )
    scale = np.array([[width / image.width], [height / image.height]])
    crop = cv2.warpAffine(
        image.load(width, height).astype(np.float32),
        to_matrix(grid_transform) * scale - [0, 0, 0.5],
        (GRID_SIZE, GRID_SIZE),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=(np.nan,) * 3,
    )
    return np.asarray(crop, np.float32)


def _segment_by_agreement(crops: Sequence[Floats], vertices: Array, config: GraphConfig) -> Mask:
    """Return the cells where the gradients of `crops` agree, in components with a vertex."""
    gradients, validity = map(np.array, zip(*map(_compute_gradients, crops), strict=True))
    pair_weights = _compute_pair_weights(gradients, validity)

    def aggregate_pairs(values: Floats) -> Floats:
        return np.asarray((np.tensordot(pair_weights, values, 1) * values).sum(0))

    normalizer = np.maximum(aggregate_pairs(validity), pair_weights.sum() / 4 + 1e-6)
    agreement = aggregate_pairs(gradients).sum(2) / normalizer
    agreement = cv2.GaussianBlur(agreement, (0, 0), BLUR_SIGMA)
    vertex_cells = np.clip([vertices.imag, vertices.real], 0, GRID_SIZE - 1)
    rows, columns = vertex_cells.round().astype(np.int64)
    mask = agreement > config.outline_min_agreement * np.median(agreement[rows, columns])
    components = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return np.asarray(mask & np.isin(components, components[rows, columns]))


def _compute_gradients(crop: Floats) -> tuple[Floats, Floats]:
    """Return contrast-normalized gradients (h, w, 8), and 1 where they are valid (h, w)."""
    dy, dx = np.gradient(cv2.GaussianBlur(crop, (0, 0), BLUR_SIGMA / 2), axis=(0, 1))
    gradient = dx + 1j * dy
    is_valid = ~np.isnan(gradient).any(2)
    gradient[~is_valid] = 0
    power = (np.abs(gradient) ** 2).sum(2)
    # Doubling the angle makes a boundary the same against a lighter and a darker background.
    unsigned = (gradient**2).sum(2) / np.sqrt(power + 1e-3)
    contrast = np.sqrt(cv2.GaussianBlur(power, (0, 0), BLUR_SIGMA) + GRADIENT_NOISE**2)
    normalized = np.dstack([gradient, unsigned]) / contrast[..., None]
    return np.dstack([normalized.real, normalized.imag]), is_valid.astype(np.float32)


def _compute_pair_weights(gradients: Floats, validity: Floats) -> Floats:
    """Return weights (examples, examples) that are near 0 for two examples of the same scene.

    Video frames also agree on the adjacent background, which would otherwise join the outline.
    """
    offsets = np.linspace(-GRID_EXTENT, GRID_EXTENT, GRID_SIZE)
    is_background = np.hypot(offsets, offsets[:, None]) > BACKGROUND_RADIUS
    background = gradients[:, is_background]
    products = np.tensordot(background, background, ((1, 2), (1, 2)))
    power = (background**2).sum(2) @ validity[:, is_background].T
    correlations = np.maximum(products / np.sqrt(power * power.T + 1e-6), 0)
    weights = (1 - np.eye(len(gradients))) / (1 + (correlations / SAME_SCENE_CORRELATION) ** 4)
    return np.asarray(weights, np.float32)
