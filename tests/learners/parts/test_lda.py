import numpy as np
import pytest

from dipinto.features.hog import build_pyramid, flip_cells
from dipinto.learners.parts.lda import BackgroundModel
from dipinto.learners.parts.sliding_window import extract_windows


@pytest.mark.parametrize("shape", [(2, 2), (3, 4)])
def test_the_filter_is_the_inverse_covariance_times_the_difference_of_means(
    pyramid, draw_texture, extract_reference_window, shape
):
    grids = [
        extract_reference_window(build_pyramid(draw_texture(seed), 1), (1, 0, 0), (12, 14))
        for seed in range(3)
    ]
    background = BackgroundModel(grids, 6, 0.01)
    mean, basis = background.mean, background.basis
    centered = [(cells - mean) @ basis for grid in grids for cells in (grid, flip_cells(grid))]

    def compute_covariance(dy, dx):
        total = np.zeros((6, 6))
        for grid in centered:
            for y, x in np.ndindex(12, 14):
                if 0 <= y + dy < 12 and 0 <= x + dx < 14:
                    total += np.outer(grid[y, x], grid[y + dy, x + dx])
        return total / (len(centered) * 12 * 14)

    cells = list(np.ndindex(shape))
    sigma = np.block([[compute_covariance(v - y, u - x) for v, u in cells] for y, x in cells])
    windows = extract_windows(pyramid, np.array([[2, 1, 1], [2, 4, 3]]), shape)
    difference = ((windows.mean(0) - mean) @ basis).ravel()
    expected = np.linalg.solve(sigma + 0.01 * np.eye(len(sigma)), difference).reshape(*shape, 6)
    np.testing.assert_allclose(background.compute_filter(windows), expected @ basis.T, atol=2e-3)
