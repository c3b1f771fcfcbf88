"""Obtaining visual consistency (section 4.3): the top candidates vote for each other.

Departure from the paper: after the window with the most votes, only windows that share a vote
with it are kept, and at most one per image.
"""

from collections.abc import Sequence

import numpy as np

from dipinto.core.boxes import compute_iou
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.examples import Examples
from dipinto.learners.parts.exemplar_lda import ExemplarDetections, Window
from dipinto.learners.parts.pyramid_cache import PyramidCache


def convert_to_examples(
    pyramids: PyramidCache, windows: Sequence[Window], detections: ExemplarDetections
) -> Examples:
    """Return all windows, each with the flip of the first window's detection in its image."""
    image_indices = np.array([window.image_index for window in windows])
    xyxy = np.array([window.compute_box(pyramids) for window in windows])
    flipped = detections.get_detections(windows[:1], image_indices)["flipped"][0]
    return Examples(image_indices, xyxy, flipped)


def select_voted_windows(
    pyramids: PyramidCache,
    windows: Sequence[Window],
    detections: ExemplarDetections,
    config: PartsConfig,
) -> Examples:
    """Return the windows with the most votes, each as the median of its box and its votes."""
    candidates = convert_to_examples(pyramids, windows, detections)
    image_indices, xyxy = candidates.image_indices, candidates.xyxy
    table = detections.get_detections(windows, image_indices)  # (voter, candidate)
    votes = np.isfinite(table["score"]) & (image_indices[:, None] != image_indices)
    for j, window in enumerate(windows):
        detected_boxes = np.array(
            [
                Window(window.image_index, voter.shape, position).compute_box(pyramids)
                for voter, position in zip(windows, table["position"][:, j], strict=True)
            ]
        )
        votes[:, j] &= compute_iou(detected_boxes, xyxy[[j]])[:, 0] > config.vote_iou
        xyxy[j] = np.median([xyxy[j], *detected_boxes[votes[:, j]]], axis=0)
    top, *others = np.argsort(-votes.sum(0), kind="stable").tolist()
    kept, flipped = [top], [False]
    for j in others:
        # Only a vote shows that two windows are on the same object, and gives their relative flip.
        if (votes[top, j] or votes[j, top]) and image_indices[j] not in image_indices[kept]:
            kept.append(j)
            flipped.append(table["flipped"][(top, j) if votes[top, j] else (j, top)])
    return Examples(image_indices[kept], xyxy[kept], np.array(flipped))[: config.voted_window_count]
