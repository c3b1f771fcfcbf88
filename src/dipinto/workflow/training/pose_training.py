"""Training of a class's pose classifier on the poses of its accepted boxes."""

from dataclasses import replace

import numpy as np
import polars as pl

from dipinto.core.arrays import Floats
from dipinto.core.detections import CORNERS
from dipinto.core.provenance import PoseModel
from dipinto.evaluation.metrics import MATCH_IOU_THRESHOLD
from dipinto.store.review_labels import ACCEPTED
from dipinto.utils.parallel import map_threaded
from dipinto.workflow.annotate import select_confident_boxes
from dipinto.workflow.box_joins import join_by_iou
from dipinto.workflow.pose_assignment import assign_poses, load_grid, score_poses
from dipinto.workflow.review_labels import drop_covered_boxes
from dipinto.workflow.training.inputs import TrainingInputs
from dipinto.workflow.training.state import TrainingState

MAX_DETECTED_BOXES = 100  # which join the accepted boxes, with the poses that they have
DETECTED_TOTAL_WEIGHT = 6.0  # in accepted boxes
MAX_DETECTED_WEIGHT = 0.25  # of each
RIDGE = 1.0  # relative to the mean squared norm of a centered feature


def train_poses(state: TrainingState, inputs: TrainingInputs, label: str, patch_count: int) -> None:
    """Reassign the poses of a class that has a fusion, if an accepted box corrects one.

    An accepted box with no pose says nothing about it.
    """
    accepted = inputs.review_labels.filter(pl.col("pose") != "", label=label, verdict=ACCEPTED)
    confirmed = join_by_iou(accepted, state.caption_table, MATCH_IOU_THRESHOLD, "label", "pose")
    if accepted.join(confirmed, ["image", *CORNERS], "anti").is_empty():
        return
    cache, config = inputs.training_set.cache, inputs.training_set.config
    images = {image.name: image for image in inputs.scan.images}
    confident = state.fused_table.filter(select_confident_boxes(label))
    ranked = confident.sort("score", "image", descending=True)
    detected = drop_covered_boxes(ranked, accepted).head(MAX_DETECTED_BOXES)
    samples = pl.concat([table.select("image", "pose", *CORNERS) for table in (accepted, detected)])
    features = [
        load_grid(images[name], patch_count, cache, config).pool_box(np.array(xyxy))
        for name, _, *xyxy in samples.iter_rows()
    ]
    detected_weight = min(DETECTED_TOTAL_WEIGHT / max(len(detected), 1), MAX_DETECTED_WEIGHT)
    sample_weights = np.repeat([1.0, detected_weight], [len(accepted), len(detected)])
    poses, pose_indices = np.unique(samples["pose"].to_list(), return_inverse=True)
    weights = _fit_ridge(np.array(features), np.eye(len(poses))[pose_indices], sample_weights)
    model = PoseModel(patch_count, tuple(poses.tolist()), tuple(map(tuple, weights.T.tolist())))

    names = confident["image"].unique().to_list()
    grids = map_threaded(lambda k: score_poses(images[k], model, cache, config), names, "Poses")
    state.fusions[label] = replace(state.fusions[label], pose_model=model)
    state.fused_table = assign_poses(
        state.fused_table,
        select_confident_boxes(label),
        model,
        dict(zip(names, grids, strict=True)),
    )


def _fit_ridge(features: Floats, targets: Floats, sample_weights: Floats) -> Floats:
    """Return the weights (d + 1, k), with the bias last, from `features` (n, d) to (n, k)."""
    mean = features.mean(0)
    centered = (features - mean).astype(float)
    gram = centered @ centered.T
    scale = gram.diagonal().mean() + 1e-12
    dual = np.linalg.solve(gram / scale + 1 + np.diag(RIDGE / sample_weights), targets)
    weights = centered.T @ dual / scale
    return np.vstack([weights, dual.sum(0) - mean @ weights])
