"""Instance masks for exported boxes: the segmenter is prompted with each box."""

from dataclasses import replace

import cv2
import numpy as np

from dipinto.core.arrays import Array, Floats
from dipinto.core.boxes import compute_iou
from dipinto.core.config import ProjectConfig
from dipinto.exports.dataset import Dataset, DatasetItem, Polygon
from dipinto.features.masks import MASK_SIZE, predict_masks
from dipinto.store.cache import Cache
from dipinto.utils.parallel import map_threaded

UPSAMPLING = 4  # contours follow pixel centers, so they are traced on a finer grid
CONTOUR_TOLERANCE = 1.5  # in pixels of that grid
MIN_COMPONENT_FRACTION = 0.02  # of the area of the mask's largest connected component


def add_masks(dataset: Dataset, config: ProjectConfig) -> Dataset:
    """Return `dataset` with the polygons of every box."""

    def segment_item(item: DatasetItem) -> DatasetItem:
        if not item.boxes:
            return item
        scale = item.image.box_scale
        prompts = [np.array(box.xyxy) / scale for box in item.boxes]
        outputs = predict_masks(item.image, prompts, Cache(), config)
        boxes = [
            replace(box, polygons=_trace_polygons(_select_mask(masks, prompt), box.xyxy, scale[:2]))
            for box, masks, prompt in zip(item.boxes, outputs, prompts, strict=True)
        ]
        return replace(item, boxes=boxes)

    return replace(dataset, items=list(map_threaded(segment_item, dataset.items, "Segmenting")))


def _select_mask(records: Array, normalized_xyxy: Floats) -> Array:
    """Return the mask (MASK_SIZE, MASK_SIZE) that maximizes quality times IoU with the box."""
    masks = np.unpackbits(records["bits"], axis=-1)
    extents = np.array([cv2.boundingRect(mask) for mask in masks]) / MASK_SIZE
    extents[:, 2:] += extents[:, :2]
    scores = records["quality"] * compute_iou(normalized_xyxy[None], extents)[0]
    return np.asarray(masks[scores.argmax()])


def _trace_polygons(
    mask: Array, xyxy: tuple[float, float, float, float], image_size: Floats
) -> tuple[Polygon, ...]:
    """Return the outer contours of `mask` inside `xyxy`, or that box if it has none, in pixels."""
    side = MASK_SIZE * UPSAMPLING
    corners = np.reshape(xyxy, (2, 2))
    (left, top), (right, bottom) = np.round(corners / image_size * side).clip(0).astype(int)
    inside = np.zeros((side, side), np.uint8)
    inside[top:bottom, left:right] = (
        cv2.resize(mask * 255, (side, side))[top:bottom, left:right] > 127
    )
    contours = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    simplified = [cv2.approxPolyDP(contour, CONTOUR_TOLERANCE, True) for contour in contours]
    min_area = MIN_COMPONENT_FRACTION * max(map(cv2.contourArea, simplified), default=0)
    polygons = tuple(
        tuple(((contour[:, 0] + 0.5) / side * image_size).round(1).clip(*corners).ravel().tolist())
        for contour in simplified
        if cv2.contourArea(contour) > min_area
    )
    x0, y0, x1, y1 = xyxy
    return polygons or ((x0, y0, x1, y0, x1, y1, x0, y1),)
