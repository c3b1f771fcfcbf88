"""Aligning pseudo-labels to boxes of one shape. This step is not in the paper.

The LDA template of the boxes is matched near each pseudo-label, the best matches give the next
template, and so on. That converges to the most frequent pose, but with too small or too large an
extent, so the results of several initializations are averaged.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from dipinto.core.boxes import compute_iou, expand_boxes
from dipinto.learners.parts import dpm
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.consensus import compute_consensus
from dipinto.learners.parts.examples import Examples
from dipinto.learners.parts.further_positives import estimate_flips, train_lda_model
from dipinto.learners.parts.pyramid_cache import PyramidCache
from dipinto.utils.parallel import map_threaded


def align_boxes(pyramids: PyramidCache, pseudo_labels: Examples, config: PartsConfig) -> Examples:
    """Return at most `max_aligned_boxes` boxes near `pseudo_labels` (ranked best first)."""

    def run_alignment(initialization: tuple[slice, float]) -> Examples:
        rows, margin = initialization
        examples = replace(pseudo_labels[rows], xyxy=expand_boxes(pseudo_labels.xyxy[rows], margin))
        examples = estimate_flips(pyramids, examples, config)
        for _ in range(config.alignment_rounds):
            examples = _match_template(pyramids, examples, pseudo_labels, config) or examples
        return examples

    slices = [slice(*span) for span in config.alignment_ranges if span[0] + 1 < len(pseudo_labels)]
    runs = map_threaded(run_alignment, list(product(slices, config.alignment_margins)), "Aligning")
    consensus = compute_consensus(list(runs), config.consensus_iou)
    if not len(consensus):
        return consensus
    consensus = estimate_flips(pyramids, consensus, config)
    return _match_template(pyramids, consensus, pseudo_labels, config)


def _match_template(
    pyramids: PyramidCache, examples: Examples, pseudo_labels: Examples, config: PartsConfig
) -> Examples:
    """Return the best matches of the examples' template, at most one per pseudo-label."""
    model, count = train_lda_model(pyramids, examples, config), len(pseudo_labels)
    scores, xyxy, flipped = np.full(count, -np.inf), np.zeros((count, 4)), np.zeros(count, np.bool_)
    for row, (image_index, box, _) in enumerate(pseudo_labels.iter_rows()):
        pyramid = pyramids.get_pyramid(image_index)
        placements = dpm.detect_placements(model, pyramid, config.alignment_peak_count)
        root_boxes = pyramid.compute_boxes(placements.positions, model.shape)
        matches = np.flatnonzero(compute_iou(box[None], root_boxes)[0] > config.alignment_iou)
        if len(matches):
            best = matches[placements.scores[matches].argmax()]
            scores[row], flipped[row] = placements.scores[best], placements.flipped[best]
            xyxy[row] = root_boxes[best]
    order = np.argsort(-scores, kind="stable")[: config.max_aligned_boxes]
    return Examples(pseudo_labels.image_indices, xyxy, flipped)[order[np.isfinite(scores[order])]]
