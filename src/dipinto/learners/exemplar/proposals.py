"""Proposals: the best windows of an exhaustive scan, which is a few matrix products."""

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.learners.exemplar.config import ExemplarConfig
from dipinto.learners.exemplar.model import ResponseMaps
from dipinto.learners.exemplar.windows import CELL_ROW_COUNT, ScanAxis, build_scan_axis


def propose_boxes(maps: ResponseMaps, config: ExemplarConfig) -> Floats:
    """Return boxes (n, 4) that match the template, or that enclose the patch classifier's mask."""
    rows, columns = map(build_scan_axis, maps.shape)
    mask_scores = _score_mask(maps.mask, rows, columns)
    scores = _score_template(maps, rows, columns, config) + config.mask_weight * mask_scores
    count = min(config.candidate_count, scores.size)
    top = np.argpartition(-scores.ravel(), count - 1)[:count]
    y, x = np.divmod(top, scores.shape[1])
    (x0, x1), (y0, y1) = columns.intervals.T[:, x], rows.intervals.T[:, y]
    # Greedy NMS that stops early. `apply_nms` would sort out all the candidates.
    remaining, areas = scores.ravel()[top], (x1 - x0) * (y1 - y0)
    kept: list[np.intp] = []
    while len(kept) < config.proposal_count and remaining[best := remaining.argmax()] > -np.inf:
        kept.append(best)
        width = np.minimum(x1, x1[best]) - np.maximum(x0, x0[best])
        height = np.minimum(y1, y1[best]) - np.maximum(y0, y0[best])
        intersection = np.maximum(width, 0) * height
        union = areas + areas[best] - intersection
        remaining[intersection > config.proposal_iou_threshold * union] = -np.inf
    return np.column_stack([x0[kept], y0[kept], x1[kept], y1[kept]])


def _score_template(
    maps: ResponseMaps, rows: ScanAxis, columns: ScanAxis, config: ExemplarConfig
) -> Floats:
    """Return each window's template score, with Gaussian priors on log size and aspect ratio."""
    row_count, column_count = maps.shape
    cells = maps.template.reshape(CELL_ROW_COUNT, -1, row_count, column_count).swapaxes(1, 2)
    scores = (
        rows.cell_weights.reshape(len(rows.intervals), -1)
        @ cells.reshape(CELL_ROW_COUNT * row_count, -1)
        @ columns.folded_weights.reshape(len(columns.intervals), -1).T
    )
    size, aspect = maps.model.log_shape.tolist()
    aspect -= float(np.log(column_count / row_count))
    heights = np.log(np.diff(rows.intervals)) - (size - aspect / 2)
    widths = np.log(np.diff(columns.intervals)).T - (size + aspect / 2)
    scores -= config.size_prior_weight / 4 * (widths + heights) ** 2
    scores -= config.aspect_prior_weight * (widths - heights) ** 2
    return np.asarray(scores)


def _score_mask(mask: Floats, rows: ScanAxis, columns: ScanAxis) -> Floats:
    """Return the soft IoU of each window's box with the part of `mask` that is in the window."""
    inside = rows.box_sums @ mask @ columns.box_sums.T
    around = rows.window_sums @ mask @ columns.window_sums.T - inside
    # One more patch in the union keeps isolated patches from scoring 1.
    return np.asarray(
        inside / (np.outer(rows.box_sums.sum(1), columns.box_sums.sum(1)) + around + 1)
    )
