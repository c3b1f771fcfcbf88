"""Selection among the proposals of stage 3."""

import numpy as np
import pytest

from dipinto.learners.regions import grid
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.cosaliency import LocalizationMaps
from dipinto.learners.regions.extent import select_extent
from dipinto.learners.regions.proposals import Proposals

SHAPE = (20, 30)
HEAD, FIGURE, SCENE = [0.4, 0.2, 0.5, 0.3], [0.35, 0.2, 0.55, 0.7], [0.1, 0.1, 0.9, 0.9]


@pytest.mark.parametrize("cosalient_row", [0, 1, 2])
def test_selected_extent_is_the_cosalient_region(cosalient_row):
    xyxy = np.array([HEAD, FIGURE, SCENE])
    masks, scores = grid.compute_coverage(xyxy, SHAPE), np.full(3, 0.9)
    proposals = Proposals(xyxy, masks, np.ones(3, int), scores, scores)
    maps = LocalizationMaps(SHAPE, masks[0], masks[cosalient_row], np.ones(masks.shape[1]))
    box, _ = select_extent(proposals, maps, masks[cosalient_row], RegionsConfig())
    assert box == pytest.approx(xyxy[cosalient_row], abs=1e-6)
