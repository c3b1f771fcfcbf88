"""Training a DPM (section 5): a latent SVM with hard-negative mining (Felzenszwalb et al. 2010).

Departures from the paper: rejected boxes are negatives too, and the parts are trained only around
the peaks of the prefilter, as they are run (see `dpm`).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.boxes import compute_iou
from dipinto.features.hog import CHANNELS
from dipinto.learners.parts import dpm
from dipinto.learners.parts.bags import Cluster
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.examples import Examples
from dipinto.learners.parts.further_positives import train_lda_model
from dipinto.learners.parts.pyramid_cache import PyramidCache
from dipinto.learners.parts.sliding_window import list_positions
from dipinto.learners.parts.svm import solve_svm

PRIOR_COSTS = np.array([0, 0, 0.02, 0.02])  # the initial deformation costs, and their prior mean
MIN_COSTS = np.array([-1, -1, 0.002, 0.002])
DISPLACEMENT_SCALE = 0.1  # displacement features have a far wider range than HOG features
EASY_NEGATIVE_SCORE = -1.1


class ImagePeaks(NamedTuple):
    """The prefilter's peaks in one image, restricted to `box` if there is one."""

    image_index: int
    box: Floats | None
    peaks: dpm.Placements


def train_model(
    pyramids: PyramidCache, cluster: Cluster, examples: Examples, config: PartsConfig
) -> dpm.Model:
    """Train the LDA detector, the root filter and then the parts, up to `config.model_type`."""
    model = train_lda_model(pyramids, examples, config)
    if config.model_type == "lda":
        return model
    hard_negatives = np.zeros((0, model.root.size), np.float32)
    for _ in range(config.root_rounds):
        peaks = _find_training_peaks(pyramids, cluster, model, examples, config)
        model, hard_negatives = _run_round(pyramids, model, *peaks, hard_negatives, config)
    if config.model_type == "root":
        return model
    # The prefilter is fixed from here on, and so are its peaks.
    peaks = _find_training_peaks(pyramids, cluster, model, examples, config)
    model = initialize_parts(model, config)
    hard_negatives = np.zeros((0, model.flatten_weights().size), np.float32)
    for _ in range(config.part_rounds):
        model, hard_negatives = _run_round(pyramids, model, *peaks, hard_negatives, config)
    return model


def initialize_parts(model: dpm.Model, config: PartsConfig) -> dpm.Model:
    """Add parts where the root filter, upsampled by 2, has the most positive energy."""
    upsampled = model.root.repeat(2, 0).repeat(2, 1)
    part_area = config.part_coverage * upsampled.size / CHANNELS / config.part_count
    rows = min(round(np.sqrt(part_area)), len(upsampled))
    columns = min(round(part_area / rows), upsampled.shape[1])
    energy = (np.maximum(upsampled, 0) ** 2).sum(2)
    anchors = []
    for _ in range(config.part_count):
        sums = np.lib.stride_tricks.sliding_window_view(energy, (rows, columns)).sum((2, 3))
        y, x = divmod(int(sums.argmax()), sums.shape[1])
        energy[y : y + rows, x : x + columns] = 0
        anchors.append((y, x))
    parts = np.stack([upsampled[y : y + rows, x : x + columns] / 4 for y, x in anchors])
    costs = np.tile(PRIOR_COSTS, (config.part_count, 1))
    return replace(model, parts=parts, anchors=np.array(anchors), deformation_costs=costs)


def _find_training_peaks(
    pyramids: PyramidCache,
    cluster: Cluster,
    model: dpm.Model,
    examples: Examples,
    config: PartsConfig,
) -> tuple[list[ImagePeaks], list[ImagePeaks]]:
    """Return the peaks on the examples, and those in negative images and on rejected boxes."""
    peak_count = config.mined_peak_count

    def find_box_peaks(boxes: Examples) -> list[ImagePeaks]:
        box_peaks = []
        for image_index, box, _ in boxes.iter_rows():
            pyramid = pyramids.get_pyramid(image_index)
            root_boxes = pyramid.compute_boxes(list_positions(pyramid, model.shape), model.shape)
            ious = compute_iou(box[None], root_boxes)[0]
            if (max_iou := ious.max(initial=0)) > config.min_root_iou:
                position_mask = ious >= min(config.latent_iou, max_iou)
                peaks = dpm.run_prefilter(model, pyramid, peak_count, position_mask)
                box_peaks.append(ImagePeaks(image_index, box, peaks))
        return box_peaks

    negative_peaks = [
        ImagePeaks(index, None, dpm.run_prefilter(model, pyramids.get_pyramid(index), peak_count))
        for index in cluster.bags.select_negative_images(config.mined_image_count).tolist()
    ]
    return find_box_peaks(examples), negative_peaks + find_box_peaks(cluster.rejected)


def _run_round(
    pyramids: PyramidCache,
    model: dpm.Model,
    positive_peaks: list[ImagePeaks],
    negative_peaks: list[ImagePeaks],
    hard_negatives: Floats,
    config: PartsConfig,
) -> tuple[dpm.Model, Floats]:
    """Relabel the positives, mine negatives and solve the SVM.

    Returns:
        The new model, and the features (n, weights) of the negatives that are still hard.
    """

    def extract_top_features(image_peaks: ImagePeaks, count: int) -> Floats:
        pyramid = pyramids.get_pyramid(image_peaks.image_index)
        placements = dpm.score_peaks(model, pyramid, image_peaks.peaks)
        if image_peaks.box is not None:
            root_boxes = pyramid.compute_boxes(placements.positions, model.shape)
            ious = compute_iou(image_peaks.box[None], root_boxes)[0]
            placements = placements[ious >= min(config.latent_iou, ious.max())]
        return dpm.extract_features(model, pyramid, placements.select_top(count))

    relabeled = (extract_top_features(peaks, 1) for peaks in positive_peaks)
    mined = (extract_top_features(p, config.hard_negatives_per_image) for p in negative_peaks)
    positives = np.concatenate([hard_negatives[:0], *relabeled])
    negatives = np.concatenate([hard_negatives, *mined])
    if not len(positives) or not len(negatives):
        return model, hard_negatives
    filter_size, part_count = model.root.size + model.parts.size, len(model.parts)
    scale = np.ones(positives.shape[1], np.float32)
    scale[filter_size:] = DISPLACEMENT_SCALE
    prior = np.r_[np.zeros(filter_size), np.tile(PRIOR_COSTS, part_count)]
    lower_bounds = np.r_[np.full(filter_size, -1e9), np.tile(MIN_COSTS, part_count)]
    cost = config.svm_cost / len(positives)
    weights, bias = solve_svm(
        positives * scale, negatives * scale, cost, prior / scale, lower_bounds / scale
    )
    weights *= scale
    is_hard = negatives @ weights + bias > EASY_NEGATIVE_SCORE
    return model.replace_weights(weights, bias), negatives[is_hard]
