import numpy as np
import pytest

from dipinto.core.images import open_image
from dipinto.features.hog import flip_cells
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.exemplar_lda import ExemplarDetections, Window
from dipinto.learners.parts.pyramid_cache import PyramidCache


def test_batched_detections_match_each_filter_in_both_flips(draw_texture, extract_reference_window):
    arrays = [draw_texture(1), draw_texture(1)[:, ::-1].copy(), draw_texture(2, 200, 160)]
    config = PartsConfig(image_area=96 * 112, levels_per_octave=2)
    pyramids = PyramidCache([open_image(pixels, "a") for pixels in arrays], config, 0)
    windows = [
        Window(0, (5, 4), (2, 3, 2)),
        Window(0, (4, 6), (2, 1, 5)),
        Window(2, (5, 4), (3, 1, 1)),
    ]
    detections = ExemplarDetections(pyramids, np.arange(3), "")
    detections.add_windows(windows)
    table = detections.get_detections(windows, np.arange(3))
    for row, image_index in np.ndindex(table.shape):
        window, detection = windows[row], table[row, image_index]
        weights = pyramids.background.compute_filter(window.extract_cells(pyramids))
        positions = pyramids.list_search_positions(image_index, window.shape)
        pyramid = pyramids.get_pyramid(image_index)
        cells = np.array([extract_reference_window(pyramid, p, window.shape) for p in positions])
        both_flips = np.stack([cells, flip_cells(cells)]) - pyramids.background.mean
        expected = (both_flips * weights).sum((2, 3, 4))
        flipped, top_index = divmod(expected.argmax(), len(positions))
        assert detection["score"] == pytest.approx(expected.max(), rel=1e-3)
        assert detection["flipped"] == flipped
        assert detection["position"].tolist() == positions[top_index].tolist()
    assert table["flipped"][0, :2].tolist() == [False, True]
