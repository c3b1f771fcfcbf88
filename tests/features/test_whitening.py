import numpy as np
import pytest

from dipinto.features.whitening import Whitening, fit_pca, invert_covariance, normalize_l2


def sample_features(row_count, dimension_count=6):
    """Return correlated float32 features with a nonzero mean."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(dimension_count, dimension_count))
    return (rng.normal(size=(row_count, dimension_count)) @ mixing + 3).astype(np.float32)


def test_pca_diagonalizes_the_covariance_in_descending_order():
    features = sample_features(500).astype(np.float64)
    mean, axes, variances = fit_pca(features, 4)
    covariance = np.cov(features.T)
    np.testing.assert_allclose(mean, features.mean(0))
    np.testing.assert_allclose(variances, np.linalg.eigvalsh(covariance)[::-1][:4])
    np.testing.assert_allclose(axes.T @ covariance @ axes, np.diag(variances), atol=1e-9)


@pytest.mark.parametrize("row_count", [1, 3, 6])
def test_pca_of_a_small_sample_has_a_complete_orthonormal_basis(row_count):
    _, axes, variances = fit_pca(sample_features(row_count))
    np.testing.assert_allclose(axes.T @ axes, np.eye(6), atol=1e-5)
    assert (variances > 1e-3).sum() == row_count - 1


def test_inverse_covariance_matches_numpy_for_a_batch():
    covariances = np.stack([np.cov(sample_features(count).T) for count in (3, 50)])
    expected = np.linalg.inv(covariances + 0.1 * np.eye(6))
    np.testing.assert_allclose(invert_covariance(covariances, 0.1), expected, atol=1e-9)
    square_roots = invert_covariance(covariances, 0.1, power=0.5)
    np.testing.assert_allclose(square_roots @ square_roots, expected, atol=1e-9)


def test_inverse_covariance_clips_negative_eigenvalues():
    inverse = invert_covariance(np.diag([-0.5, 1.5]), 0.5)
    np.testing.assert_allclose(inverse, np.diag([2, 0.5]))


def test_l2_normalization_keeps_zero_vectors_finite():
    np.testing.assert_allclose(normalize_l2(np.array([[3.0, 4], [0, 0]])), [[0.6, 0.8], [0, 0]])


@pytest.mark.parametrize("shrinkage", [0, 0.3])
def test_whitening_divides_each_variance_by_its_shrunk_value(shrinkage):
    features = sample_features(500)
    whitening = Whitening.fit(features, shrinkage)
    variances = np.linalg.eigvalsh(np.cov(features.T))[::-1]
    expected = np.diag(variances / (variances + shrinkage * variances.mean()))
    projected = (features - whitening.mean) @ whitening.matrix
    np.testing.assert_allclose(projected.mean(0), 0, atol=1e-3)
    np.testing.assert_allclose(np.cov(projected.T), expected, atol=5e-3)
    whitened = whitening.whiten_features(features)
    assert whitened.dtype == np.float32
    np.testing.assert_allclose(
        whitened * np.linalg.norm(projected, axis=1)[:, None], projected, 1e-4
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, 0.3])
def test_constant_features_give_finite_output(value):
    whitening = Whitening.fit(np.full((20, 6), value, np.float32), 0.3)
    assert np.isfinite(whitening.whiten_features(sample_features(5))).all()
