from dataclasses import replace

import numpy as np
import pytest

from dipinto.features.hog import CHANNELS, flip_cells
from dipinto.learners.parts import dpm
from dipinto.learners.parts.config import DEFAULT_CONFIG
from dipinto.learners.parts.dpm_training import initialize_parts


def test_the_score_sums_the_root_and_each_part_at_its_best_displacement(
    pyramid, extract_reference_window
):
    rng = np.random.default_rng(0)
    rigid = dpm.Model.from_root(rng.normal(size=(5, 4, CHANNELS)), 0.7)
    model = initialize_parts(rigid, DEFAULT_CONFIG)
    parts = rng.normal(size=model.parts.shape).astype(np.float32)
    costs = np.array([0.2, -0.3, 0.6, 0.7])
    model = replace(model, parts=parts, deformation_costs=np.tile(costs, (4, 1)))
    peaks = dpm.run_prefilter(model, pyramid, 6)
    placements = dpm.score_peaks(model, pyramid, replace(peaks, flipped=np.arange(6) % 2 == 1))
    assert len(placements) == 6 * 9
    for row, (level, y, x) in enumerate(placements.positions):
        root_cells = extract_reference_window(pyramid, (level, y, x), (5, 4))
        part_cells = extract_reference_window(pyramid, (level - 2, 2 * y - 5, 2 * x - 5), (20, 18))
        if placements.flipped[row]:
            root_cells, part_cells = flip_cells(root_cells), flip_cells(part_cells)
        expected = (root_cells * model.root).sum() + 0.7
        for part, (top, left) in zip(parts, model.anchors, strict=True):
            expected += max(
                (part_cells[top + v :, left + u :][: len(part), : part.shape[1]] * part).sum()
                - costs @ (v - 5, u - 5, (v - 5) ** 2, (u - 5) ** 2)
                for v, u in np.ndindex(11, 11)
            )
        assert placements.scores[row] == pytest.approx(expected, abs=1e-3)
    scores = dpm.extract_features(model, pyramid, placements) @ model.flatten_weights() + model.bias
    np.testing.assert_allclose(scores, placements.scores, atol=1e-3)
