"""The training pipeline: from a training set to a detector and its out-of-fold scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.boxes import apply_nms, clip_boxes
from dipinto.learners.graph.appearance_model import AppearanceModel
from dipinto.learners.graph.batching import build_batches, select_images
from dipinto.learners.graph.codebook import Codebook
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.detector import GraphDetector
from dipinto.learners.graph.energy import EnergyParameters
from dipinto.learners.graph.estimation import GraphEstimator
from dipinto.learners.graph.figures import build_figure, describe_graph
from dipinto.learners.graph.improvement import GraphOptimizer, ScoredGraph
from dipinto.learners.graph.instance_detection import detect_instances
from dipinto.learners.graph.model_selection import learn_graphs
from dipinto.learners.graph.neighborhood_matching import NeighborhoodMatches
from dipinto.learners.graph.outline import estimate_outline
from dipinto.learners.graph.preparation import (
    NO_FOLD,
    build_estimator,
    build_optimizer,
    fit_representation,
    match_positives,
)
from dipinto.learners.graph.pseudo_label_outline import refine_outline
from dipinto.learners.protocol import BoxAnnotation, Figure, TrainingResult, TrainingSet
from dipinto.utils.parallel import map_threaded

# The report shows these to curators.
NO_KEYPOINTS_REASON = "the pictures have too little detail to match"
NO_MODEL_REASON = "no pattern of points recurs where it is mentioned"


@dataclass(frozen=True)
class _TargetResult:
    models: list[AppearanceModel]
    figures: list[Figure]
    description: str
    boxes: list[BoxAnnotation]  # in the batch's images
    out_of_fold_scores: Floats  # (batch images,)


def train_detector(training_set: TrainingSet, config: GraphConfig) -> TrainingResult:
    """Train each target's models on all its labels, and again without each fold's labels."""
    rng = np.random.default_rng(training_set.config.seed)
    scores = np.full(training_set.image_labels.shape, np.nan, np.float32)
    target_indices = range(len(training_set.targets))
    batches = build_batches(training_set, config, rng)
    image_indices = sorted({index for batch in batches for index in batch.image_indices})
    images = [training_set.images[index] for index in image_indices]
    representation = fit_representation(images, training_set.cache, config, rng)
    if representation is None:
        failures = dict.fromkeys(target_indices, NO_KEYPOINTS_REASON)
        return TrainingResult(GraphDetector(config), scores, failures=failures)
    results: dict[int, _TargetResult] = {}
    boxes: list[BoxAnnotation] = []
    for batch in batches:
        batch_set = select_images(training_set, batch.image_indices)
        batch_results = _train_batch(batch_set, batch.target_indices, *representation, config)
        for target_index, result in zip(batch.target_indices, batch_results, strict=True):
            if result:
                results[target_index] = result
                scores[batch.image_indices, target_index] = result.out_of_fold_scores
                boxes += [
                    replace(box, image_index=int(batch.image_indices[box.image_index]))
                    for box in result.boxes
                ]
    models = [model for result in results.values() for model in result.models]
    return TrainingResult(
        GraphDetector(config, models, *representation),
        scores,
        {index: result.description for index, result in results.items()},
        {index: NO_MODEL_REASON for index in target_indices if index not in results},
        [figure for result in results.values() for figure in result.figures],
        training_boxes=boxes,
    )


def _train_batch(
    training_set: TrainingSet,
    target_indices: Sequence[int],
    codebook: Codebook,
    energy: EnergyParameters,
    config: GraphConfig,
) -> Iterator[_TargetResult | None]:
    estimator = build_estimator(training_set, codebook, energy, config)
    train_target = partial(_train_target, training_set, estimator)
    return map_threaded(train_target, target_indices, "Growing models")


def _train_target(
    training_set: TrainingSet, estimator: GraphEstimator, target_index: int
) -> _TargetResult | None:
    optimizer = build_optimizer(training_set, estimator, target_index, NO_FOLD)
    matches = match_positives(training_set, estimator, target_index)
    graphs = learn_graphs(matches, optimizer, estimator.config.min_model_corr)
    if not graphs:
        return None
    models = [_build_model(training_set, optimizer, target_index, scored) for scored in graphs]
    figures = [
        build_figure(model, scored, optimizer, training_set.images)
        for model, scored in zip(models, graphs, strict=True)
    ]
    scores = _compute_out_of_fold_scores(training_set, estimator, matches, target_index)
    boxes = _annotate_positives(training_set, optimizer, models, graphs)
    return _TargetResult(models, figures, "; ".join(map(describe_graph, graphs)), boxes, scores)


def _build_model(
    training_set: TrainingSet, optimizer: GraphOptimizer, target_index: int, scored: ScoredGraph
) -> AppearanceModel:
    examples, config = optimizer.sample_examples(scored), optimizer.config
    transforms, boxes = examples.transforms, optimizer.bags.accepted_boxes
    image_indices = examples.get_image_indices(optimizer.estimator.points)
    outline = estimate_outline(
        scored.graph.frames, transforms, image_indices, training_set.images, boxes, config
    )
    if not boxes:
        boxes = [box for box in training_set.pseudo_labels if box.target_index == target_index]
        outline = refine_outline(outline, transforms, image_indices, boxes, config)
    return AppearanceModel(target_index, scored.graph, scored.background_strength, outline)


def _annotate_positives(
    training_set: TrainingSet,
    optimizer: GraphOptimizer,
    models: Sequence[AppearanceModel],
    graphs: Sequence[ScoredGraph],
) -> list[BoxAnnotation]:
    """Return the boxes of the confident detections in positive bags, after NMS."""
    points, config, rows = optimizer.estimator.points, optimizer.config, []
    for model, scored in zip(models, graphs, strict=True):
        if scored.corr < config.min_training_box_corr_fraction * graphs[0].corr:
            continue  # a minor design, such as a sponsor's mark, is label noise to another learner
        detections = scored.detections
        detections = detections[optimizer.bags.is_positive(detections.anchor_indices)]
        scores = detections.compute_scores(model.background_strength)
        image_indices = points.image_indices[detections.anchor_indices]
        rows.append(np.c_[model.compute_boxes(detections, points), scores, image_indices])
    table, boxes = np.concatenate(rows), []
    table = table[table[:, 4] > config.min_training_box_score]
    for image_index in np.unique(table[:, 5]).astype(int).tolist():
        image, image_rows = training_set.images[image_index], table[table[:, 5] == image_index]
        xyxy = clip_boxes(image_rows[:, :4], image.width, image.height)
        for row in apply_nms(xyxy, image_rows[:, 4], config.nms_iou_threshold):
            boxes.append(
                BoxAnnotation(image_index, models[0].target_index, tuple(xyxy[row].tolist()))
            )
    return boxes


def _compute_out_of_fold_scores(
    training_set: TrainingSet,
    estimator: GraphEstimator,
    matches: NeighborhoodMatches,
    target_index: int,
) -> Floats:
    """Return each image's best score (images,) under graphs trained without its fold, or -inf."""
    points, config = estimator.points, estimator.config
    scores = np.full(len(training_set.images), -np.inf)
    for fold_index in np.unique(training_set.fold_indices).tolist():
        fold_images = np.flatnonzero(training_set.fold_indices == fold_index)
        optimizer = build_optimizer(training_set, estimator, target_index, fold_index)
        # Corr is proportional to the image count, so scale its threshold to the training fraction.
        min_corr = config.min_model_corr * (1 - len(fold_images) / len(scores))
        for scored in learn_graphs(matches, optimizer, min_corr):
            instances = detect_instances(
                scored.graph, points, fold_images, estimator.energy, config.max_training_instances
            )
            instance_scores = instances.compute_scores(scored.background_strength)
            np.maximum.at(scores, points.image_indices[instances.anchor_indices], instance_scores)
    return scores
