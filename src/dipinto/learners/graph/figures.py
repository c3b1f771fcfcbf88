"""Figure 3, for the report: an instance's vertices in red and edges in green, in a yellow box."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from dipinto.core.arrays import Floats, Ints, Pixels
from dipinto.core.images import LazyImage
from dipinto.learners.graph.appearance_model import AppearanceModel
from dipinto.learners.graph.improvement import GraphOptimizer, ScoredGraph
from dipinto.learners.protocol import Figure

FIGURE_SIZE = 640  # pixels, on the longer side
CROP_MARGIN = 0.35  # as a fraction of the box's longer side
RED, GREEN, YELLOW = (255, 30, 30), (0, 220, 60), (255, 225, 0)


def describe_graph(scored: ScoredGraph) -> str:
    """Return the report's description of a graph."""
    graph = scored.graph
    color = ", in colour" if graph.alpha_color else ""
    size = f"{len(graph.features)} vertices and {len(graph.edges) // 2} edges"
    return f"a graph of {size}{color} (Corr {scored.corr:.0f} in training)"


def build_figure(
    model: AppearanceModel,
    scored: ScoredGraph,
    optimizer: GraphOptimizer,
    images: Sequence[LazyImage],
) -> Figure:
    """Build the figure of the positive detection with median strength, as a typical one."""
    points, detections = optimizer.estimator.points, scored.detections
    positives = detections[optimizer.bags.is_positive(detections.anchor_indices)]
    instance = positives[np.argsort(positives.strengths)[[len(positives) // 2]]]
    matches, image = instance.matches[0], images[points.image_indices[instance.anchor_indices[0]]]
    is_matched = matches >= 0
    edges = (np.cumsum(is_matched) - 1)[model.graph.edges[is_matched[model.graph.edges].all(1)]]
    xy, xyxy = points.frames[matches[is_matched], :2], model.compute_boxes(instance, points)[0]
    caption = f"{len(xy)} vertices (red) and their edges (green) of {describe_graph(scored)}"
    return Figure(model.target_index, caption, partial(_draw_instance, image, xy, edges, xyxy))


def _draw_instance(image: LazyImage, xy: Floats, edges: Ints, xyxy: Floats) -> Pixels:
    """Draw on a crop around the box `xyxy` (4,). `edges` (e, 2) index the vertices `xy` (n, 2)."""
    margin = CROP_MARGIN * (xyxy[2:] - xyxy[:2]).max()
    low = np.maximum(np.minimum(xyxy[:2], xy.min(0)) - margin, 0)
    high = np.minimum(np.maximum(xyxy[2:], xy.max(0)) + margin, [image.width, image.height])
    scale = FIGURE_SIZE / (high - low).max()
    width, height = np.maximum((high - low) * scale, 1).round().astype(int).tolist()
    canvas = np.array(image.load_region(np.concatenate([low, high]), width, height))
    *vertices, top_left, bottom_right = (
        ((np.vstack([xy, xyxy.reshape(2, 2)]) - low) * scale).astype(int).tolist()
    )
    for i, j in edges:
        cv2.line(canvas, vertices[i], vertices[j], GREEN, 1, cv2.LINE_AA)
    for vertex in vertices:
        cv2.circle(canvas, vertex, 3, RED, cv2.FILLED, cv2.LINE_AA)
    cv2.rectangle(canvas, top_left, bottom_right, YELLOW, 2)
    return canvas
