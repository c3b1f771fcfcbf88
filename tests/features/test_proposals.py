import numpy as np

from dipinto.core.boxes import compute_iou
from dipinto.features.proposals import propose_regions


def test_proposals_hold_the_image_an_object_and_its_part():
    rng = np.random.default_rng(0)
    background, body, part = np.eye(3, 96)
    features = background + rng.normal(0, 0.02, (20, 30, 96))
    features[4:16, 6:15] += body - background
    features[4:8, 6:12] += 0.6 * part
    regions = propose_regions(features, 10)
    expected = np.array([[0, 0, 30, 20], [6, 4, 15, 16], [6, 4, 12, 8]]) / [30, 20, 30, 20]
    iou = compute_iou(expected, regions.xyxy)
    assert len(regions) == 10 and iou[0, 0] == 1 and iou.max(1).min() > 0.99
    assert regions.masks[iou[2].argmax()].sum() == 24
