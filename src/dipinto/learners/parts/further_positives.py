"""Obtaining further positive examples (section 5): the top detections of the examples' mean.

Departures from the paper:
- A detection in a negative image is an error too, since many records have only one image.
- The number of errors allowed grows with the number of negative images (`label_noise_rate`).
- The stage runs `further_positive_rounds` times.
"""

from dataclasses import replace

import numpy as np

from dipinto.core.arrays import Floats, Ints, Mask
from dipinto.learners.parts import dpm
from dipinto.learners.parts.bags import Cluster
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.examples import Examples
from dipinto.learners.parts.pyramid_cache import PyramidCache
from dipinto.utils.parallel import map_threaded


def train_lda_model(pyramids: PyramidCache, examples: Examples, config: PartsConfig) -> dpm.Model:
    """Return the LDA detector of the examples' mean, which scores 1; the background scores -2."""
    shape = examples.compute_root_shape(config.root_cell_count)
    cells = pyramids.extract_example_cells(examples, shape)
    weights = pyramids.background.compute_filter(cells)
    background_score = float((weights * pyramids.background.mean).sum())
    scale = 3 / max(float((weights * cells.mean(0)).sum()) - background_score, 1e-6)
    return dpm.Model.from_root(weights * scale, -2 - background_score * scale)


def add_further_positives(
    pyramids: PyramidCache,
    cluster: Cluster,
    seeds: Examples,
    config: PartsConfig,
    training_examples: Examples | None = None,
) -> Examples:
    """Return `seeds`, followed by the accepted top detections in the cluster's other images.

    The detector is trained on `training_examples`, which default to `seeds`.
    """
    model = train_lda_model(pyramids, training_examples or seeds, config)
    bags = cluster.bags.select_balanced_subset(config.min_search_negatives)

    def detect_top_box(image_index: int) -> tuple[float, Floats, bool]:
        if image_index in seeds.image_indices:
            return np.inf, np.zeros(4), False
        pyramid = pyramids.get_pyramid(image_index)
        if not len(top := dpm.detect_placements(model, pyramid, 1)):
            return -np.inf, np.zeros(4), False
        return top.scores[0], pyramid.compute_boxes(top.positions, model.shape)[0], top.flipped[0]

    top_boxes = map_threaded(detect_top_box, bags.image_indices.tolist(), "Finding more")
    scores, xyxy, flipped = map(np.array, zip(*top_boxes, strict=True))
    detections = Examples(bags.image_indices, xyxy, flipped)
    is_positive = bags.is_positive & ~cluster.rejected.contains_boxes(detections)
    # Among hundreds of negative images, more than two show the object.
    noisy_label_count = round(config.label_noise_rate * (~bags.is_positive).sum())
    max_errors = max(config.max_errors, noisy_label_count)
    rows = accept_detections(scores, bags.bag_indices, is_positive, max_errors)
    return Examples.concatenate_rows([seeds, detections[rows[np.isfinite(scores[rows])]]])


def accept_detections(
    scores: Floats, bag_indices: Ints, is_positive: Mask, max_errors: int
) -> Ints:
    """Return the indices of the detections that rank above error number `max_errors`, best first.

    An error is a second detection in one bag, or a detection in a negative image. A score of +inf
    marks an image that already has an example, which is no error. All arrays are (images,).
    """
    accepted, seen_bags, error_count = [], set(), 0
    for row in np.argsort(-scores, kind="stable")[: np.sum(scores > -np.inf)]:
        if scores[row] == np.inf or (is_positive[row] and bag_indices[row] not in seen_bags):
            accepted.append(row)
            seen_bags.add(bag_indices[row])
        elif (error_count := error_count + 1) == max_errors:
            break
    return np.array(accepted, np.int64)


def estimate_flips(pyramids: PyramidCache, examples: Examples, config: PartsConfig) -> Examples:
    """Orient boxes consistently, by the signs of their antisymmetric features' top eigenvector."""
    shape = examples.compute_root_shape(config.root_cell_count)
    features = pyramids.background.encode_cells(pyramids.extract_example_cells(examples, shape))
    similarities = features[1] @ pyramids.background.solve_lda(features, shape)[1].T
    np.fill_diagonal(similarities, 0)
    return replace(examples, flipped=np.linalg.eigh(similarities)[1][:, -1] < 0)
