"""From one detector's raw boxes to labeled, calibrated detections."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from dipinto.core.array_table import ArrayTable
from dipinto.core.arrays import Floats, Ints
from dipinto.core.boxes import apply_nms, clip_boxes, compute_area, compute_iou
from dipinto.core.config import EXEMPLAR_METHOD
from dipinto.core.detections import CORNERS, Detections
from dipinto.core.images import LazyImage
from dipinto.core.provenance import Run
from dipinto.learners.protocol import Detector
from dipinto.store.cache import Cache

DEFAULT_SCORE_THRESHOLD = 0.5  # above it, a box is more probably correct than not
UNLEARNED_SCORE_SCALE = 0.1  # keeps a class that failed validation below the default threshold
POSE_IOU_THRESHOLD = 0.5  # above it, a box inherits the pose of a pose detector's box
NO_POSE = -1


@dataclass(frozen=True)
class CalibratedBoxes(ArrayTable):
    xyxy: Floats  # (n, 4), in pixels
    score: Floats  # (n,), in [0, 1]
    class_index: Ints  # (n,), the first target with the box's label
    pose_index: Ints  # (n,), the target that has the box's pose, or NO_POSE


_NO_BOXES = CalibratedBoxes(np.empty((0, 4)), np.empty(0), np.empty(0, int), np.empty(0, int))


class CalibratedDetector:
    """Calibrates the scores of one run's detector, and merges its pose and style variants."""

    def __init__(self, run: Run, detector: Detector) -> None:
        self.run, self.detector, class_results = run, detector, run.class_results
        self._labels = [result.name for result in class_results]
        self._poses = [result.pose for result in class_results]
        learned_labels = {result.name for result in class_results if result.learnt}
        # A target that failed validation is used only if no target of its class passed.
        self._is_used = np.array(
            [
                bool(r.method) and r.name in run.labels and r.learnt == (r.name in learned_labels)
                for r in class_results
            ]
        )
        is_scaled = run.method != EXEMPLAR_METHOD  # else `Fusion.score_scale` applies
        unlearned_scale = UNLEARNED_SCORE_SCALE if is_scaled else 1.0
        self._calibrations = np.array(
            [(r.slope, r.offset, 1.0 if r.learnt else unlearned_scale) for r in class_results]
        )
        self._class_indices = np.array([self._labels.index(label) for label in self._labels], int)
        self._pose_indices = np.array(
            [index if pose else NO_POSE for index, pose in enumerate(self._poses)], int
        )
        self._classes_with_variants = {
            self._labels.index(r.name) for r in class_results if r.pose or r.style
        }

    def detect_objects(self, image: LazyImage, cache: Cache) -> CalibratedBoxes:
        """Return the boxes in one image, by descending score."""
        raw = self.detector.detect(image, cache)
        slope, offset, scale = self._calibrations[raw.target_index].T
        boxes = CalibratedBoxes(
            xyxy=clip_boxes(raw.xyxy.astype(float), image.width, image.height).round(1),
            score=scale
            * raw.box_probability
            * np.exp(-np.logaddexp(0, -(slope * raw.score + offset))),
            class_index=self._class_indices[raw.target_index],
            pose_index=self._pose_indices[raw.target_index],
        )
        boxes = boxes[self._is_used[raw.target_index] & (compute_area(boxes.xyxy) > 0)]
        return self._merge_variants(boxes[np.argsort(-boxes.score, kind="stable")])

    def build_table(self, results: Sequence[tuple[str, CalibratedBoxes]]) -> pl.DataFrame:
        """Convert pairs of an image name and its boxes to a table with the detections' schema."""
        image_names, boxes_per_image = [name for name, _ in results], [b for _, b in results]
        boxes = CalibratedBoxes.concatenate_rows([_NO_BOXES, *boxes_per_image])
        image_indices = np.repeat(np.arange(len(results)), list(map(len, boxes_per_image)))
        columns = {
            "image": _gather_strings(image_names, image_indices),
            "label": _gather_strings(self._labels, boxes.class_index),
            "score": boxes.score,
            **dict(zip(CORNERS, boxes.xyxy.T.copy(), strict=True)),
            "pose": _gather_strings([*self._poses, ""], boxes.pose_index),  # NO_POSE selects ""
        }
        return Detections.from_dataframe(pl.DataFrame(columns)).table

    def _merge_variants(self, boxes: CalibratedBoxes) -> CalibratedBoxes:
        """Apply NMS across each class's poses and styles. `boxes` is sorted by descending score."""
        pose_indices = np.where(boxes.score < DEFAULT_SCORE_THRESHOLD, NO_POSE, boxes.pose_index)
        keep = np.ones(len(boxes), np.bool_)
        repeated_classes = np.flatnonzero(np.bincount(boxes.class_index) > 1)
        for class_index in self._classes_with_variants.intersection(repeated_classes):
            rows = np.flatnonzero(boxes.class_index == class_index)
            keep[rows] = False
            keep[rows[apply_nms(boxes.xyxy[rows], boxes.score[rows])]] = True
            # In ascending order of score, so that the top pose detection on a box is applied last.
            for pose_row in rows[pose_indices[rows] != NO_POSE][::-1]:
                iou = compute_iou(boxes.xyxy[pose_row, None], boxes.xyxy[rows])[0]
                pose_indices[rows[iou > POSE_IOU_THRESHOLD]] = boxes.pose_index[pose_row]
        return replace(boxes, pose_index=pose_indices)[keep]


def _gather_strings(values: list[str], indices: Ints) -> pl.Series:
    return pl.Series(values, dtype=pl.String).gather(indices)
