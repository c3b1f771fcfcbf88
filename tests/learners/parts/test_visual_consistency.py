import numpy as np

from dipinto.core.boxes import compute_iou
from dipinto.learners.parts.candidate_windows import propose_box_windows
from dipinto.learners.parts.config import DEFAULT_CONFIG
from dipinto.learners.parts.exemplar_lda import ExemplarDetections
from dipinto.learners.parts.visual_consistency import select_voted_windows


def test_voting_keeps_four_consistently_flipped_windows_on_the_object(pyramids, pattern_box):
    windows = [
        window
        for image_index in range(7)
        for window in propose_box_windows(pyramids, image_index, pattern_box, DEFAULT_CONFIG)
    ]
    detections = ExemplarDetections(pyramids, np.arange(7), "")
    detections.add_windows(windows)
    voted = select_voted_windows(pyramids, windows, detections, DEFAULT_CONFIG)
    assert len(windows) == 7
    assert len(voted) == 4
    assert 0 not in voted.image_indices
    assert (compute_iou(voted.xyxy, pattern_box[None]) > 0.6).all()
    assert len(set((voted.image_indices + voted.flipped) % 2)) == 1
