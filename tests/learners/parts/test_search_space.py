import numpy as np

from dipinto.core.images import open_image
from dipinto.learners.parts.config import DEFAULT_CONFIG
from dipinto.learners.parts.search_space import compute_repetition_scores, compute_search_area


def test_the_search_area_excludes_the_background_and_low_gradients(draw_clutter):
    pixels = np.full((250, 250, 3), (235, 235, 255), np.uint8)
    pixels[30:220, 60:190] = (190, 100, 40)
    pixels[40:110, 70:180] = draw_clutter(0)[:70, :110]
    area = compute_search_area(open_image(pixels, "a"), DEFAULT_CONFIG.low_gradient_ratio)
    background, textured, uniform = (30, 5), (18, 30), (42, 30)
    cells = background, textured, uniform
    assert [area.foreground[cell] for cell in cells] == [False, True, True]
    assert [area.textured[cell] for cell in cells] == [False, True, False]


def test_a_pattern_is_repeated_only_if_several_negative_images_have_it():
    negative_scores = np.array([[9.0, 9, 9, 0], [9, 0, 0, -np.inf]])
    scores = compute_repetition_scores(negative_scores, np.array([10.0, 10]))
    np.testing.assert_allclose(scores, [0.9, 0.3])
