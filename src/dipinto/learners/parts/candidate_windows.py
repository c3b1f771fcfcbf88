"""Finding candidate windows (section 4.2): propose windows, and rank them on the bags.

Departures from the paper:
- Besides the central windows of zoomed views, windows of several shapes and all sizes are sampled
  from every positive image, since many collections have no zoomed views.
- A positive bag ranked below a negative still counts, with a smaller weight (`rank_decay`).
- The best candidates' top detections become candidates too (`expansion_rounds`).
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dipinto.core.arrays import Floats, Ints, Mask
from dipinto.core.boxes import apply_nms
from dipinto.learners.parts.bags import Bags
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.exemplar_lda import ExemplarDetections, Window
from dipinto.learners.parts.pyramid_cache import PyramidCache
from dipinto.learners.parts.sliding_window import (
    compute_integral,
    compute_window_sums,
    find_nearest_positions,
)

PEAK_RADIUS = 2  # cells


def propose_central_windows(
    pyramids: PyramidCache, image_index: int, config: PartsConfig
) -> list[Window]:
    """Return the paper's two partly overlapping windows around the center of a zoomed view."""
    width, height = pyramids.images[image_index].width, pyramids.images[image_index].height
    corners = config.central_window_height * height / 2 * np.array([-0.6, -1, 0.6, 1])
    windows = []
    for x in (0.5 - config.central_window_offset, 0.5 + config.central_window_offset):
        box = corners + [x * width, height / 2] * 2
        windows += propose_box_windows(pyramids, image_index, box, config)
    return windows


def propose_box_windows(
    pyramids: PyramidCache, image_index: int, box: Floats, config: PartsConfig
) -> list[Window]:
    """Return the window nearest to `box` (4,), or no window if it is outside the search area."""
    aspect_ratio = (box[2] - box[0]) / (box[3] - box[1])
    shape = min(config.window_shapes, key=lambda s: abs(np.log(s[1] / s[0] / aspect_ratio)))
    position = find_nearest_positions(pyramids.get_pyramid(image_index), box[None], shape)[0]
    is_searchable = (pyramids.list_search_positions(image_index, shape) == position).all(1).any()
    return [Window(image_index, shape, tuple(position.tolist()))] if is_searchable else []


def sample_windows(
    pyramids: PyramidCache, image_index: int, count: int, config: PartsConfig
) -> list[Window]:
    """Return the `count` windows of the search area whose whitened cells have the most energy."""
    pyramid, whiten_windows = pyramids.get_pyramid(image_index), pyramids.background.whiten_windows
    grids = (
        whiten_windows(pyramid, np.array([[level, 0, 0]]), (rows, columns), False)[0]
        for level, rows, columns in pyramid.list_level_shapes()
    )
    integral = compute_integral(pyramid, (np.einsum("yxk,yxk->yx", grid, grid) for grid in grids))
    windows, xyxy, scores = [], [], []
    for shape in config.window_shapes:
        positions = pyramids.list_search_positions(image_index, shape)
        energies = compute_window_sums(pyramid, integral, positions, shape) / (shape[0] * shape[1])
        peaks = _find_peaks(positions, energies, config.max_windows_per_level)
        windows += [Window(image_index, shape, tuple(peak)) for peak in positions[peaks].tolist()]
        xyxy.append(pyramid.compute_boxes(positions[peaks], shape))
        scores.append(energies[peaks])
    kept = apply_nms(np.concatenate(xyxy), np.concatenate(scores), config.window_nms_iou)
    return [windows[index] for index in kept[:count]]


def compute_ranking_scores(bag_scores: Floats, is_positive: Mask, rank_decay: float) -> Floats:
    """Count, for each candidate, the positive bags that score above the first negative bag.

    Args:
        bag_scores: (candidates, bags).
        is_positive: (bags,).
        rank_decay: Later positive bags count too, with a weight that falls by a factor of e per
            this fraction of the negatives. One wrong label then cannot eliminate a good candidate.
    """
    order = np.lexsort((np.broadcast_to(is_positive, bag_scores.shape), -bag_scores))
    hits = is_positive[order] & np.isfinite(np.take_along_axis(bag_scores, order, 1))
    negative_counts: Ints = np.cumsum(~is_positive[order], axis=1, dtype=np.int64)
    weights = np.exp(-negative_counts / max(rank_decay * (~is_positive).sum(), 1e-9))
    return np.asarray((hits * weights).sum(1))


def select_top_candidates(
    windows: Sequence[Window], bags: Bags, detections: ExemplarDetections, config: PartsConfig
) -> list[Window]:
    """Return the `candidate_count` windows with the highest ranking scores, best first."""
    order = np.argsort(bags.bag_indices, kind="stable")
    starts = np.flatnonzero(np.diff(bags.bag_indices[order], prepend=-1))
    image_scores = _score_other_bags(windows, bags, detections)
    bag_scores = np.maximum.reduceat(image_scores[:, order], starts, axis=1)
    scores = compute_ranking_scores(bag_scores, bags.is_positive[order[starts]], config.rank_decay)
    return [windows[i] for i in np.argsort(-scores, kind="stable")[: config.candidate_count]]


def expand_candidates(
    windows: Sequence[Window], bags: Bags, detections: ExemplarDetections, count: int
) -> list[Window]:
    """Return each window's top `count` detections in positive bags, as new candidates.

    A sampled window is seldom the clearest instance, but its detector finds that instance.
    """
    positives = bags[bags.is_positive]
    scores = _score_other_bags(windows, positives, detections)
    positions = detections.get_detections(windows, positives.image_indices)["position"]
    return [
        Window(int(positives.image_indices[j]), window.shape, tuple(positions[i, j].tolist()))
        for i, window in enumerate(windows)
        for j in np.argsort(-scores[i], kind="stable")[:count]
        if np.isfinite(scores[i, j])
    ]


def _score_other_bags(
    windows: Sequence[Window], bags: Bags, detections: ExemplarDetections
) -> Floats:
    """Return the scores (windows, images), with -inf in a window's own bag, which is no test."""
    bag_by_image = dict(zip(bags.image_indices.tolist(), bags.bag_indices.tolist(), strict=True))
    source_bags = np.array([bag_by_image.get(window.image_index, -1) for window in windows])
    scores = detections.get_detections(windows, bags.image_indices)["score"]
    return np.where(source_bags[:, None] == bags.bag_indices, -np.inf, scores)


def _find_peaks(positions: Ints, scores: Floats, count: int) -> Ints:
    """Return the indices of each level's top `count` positions, more than `PEAK_RADIUS` apart."""
    peaks = []
    level_starts = np.flatnonzero(np.diff(positions[:, 0], prepend=-1, append=-1))
    for start, end in pairwise(level_starts):
        remaining, (_, y, x) = scores[start:end].copy(), positions[start:end].T
        for _ in range(count):
            peak = remaining.argmax()
            if np.isfinite(remaining[peak]):
                peaks.append(start + peak)
                remaining[np.maximum(abs(y - y[peak]), abs(x - x[peak])) <= PEAK_RADIUS] = -np.inf
    return np.array(peaks, np.int64)
