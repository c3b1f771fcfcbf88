"""PCA and whitening of feature vectors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dipinto.core.arrays import Floats


def fit_pca(features: Floats, dimension_count: int | None = None) -> tuple[Floats, Floats, Floats]:
    """Return the mean (d,), axes (d, k) and variances (k,) of `features` (n, d), largest first."""
    from sklearn.decomposition import PCA  # only training needs it, and it is slow to import

    # A sample with fewer rows than dimensions is tiled, so that it still has every axis.
    features = np.tile(features, (1 + features.shape[1] // len(features), 1))
    with np.errstate(invalid="ignore"):  # constant features have no explained variance ratio
        pca = PCA(dimension_count, svd_solver="covariance_eigh").fit(features)
    return pca.mean_, np.ascontiguousarray(pca.components_.T), pca.explained_variance_


def invert_covariance(covariance: Floats, ridge: float, power: float = 1.0) -> Floats:
    """Return (covariance + ridge I) ** -power for symmetric matrices (..., d, d)."""
    values, vectors = np.linalg.eigh(covariance)
    scaled = vectors / ((np.maximum(values, 0) + ridge) ** power)[..., None, :]
    return np.asarray(scaled @ vectors.swapaxes(-1, -2))


def normalize_l2(vectors: Floats) -> Floats:
    """Scale each row of `vectors` (n, d) to unit length."""
    return np.asarray(vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1e-12)[:, None])


@dataclass(frozen=True)
class Whitening:
    """Shrunk PCA whitening, which downweights the directions that every image has."""

    mean: Floats  # (d,)
    matrix: Floats  # (d, d)

    @classmethod
    def fit(cls, features: Floats, shrinkage: float) -> Self:
        """Fit to `features` (n, d), adding `shrinkage` times the mean variance to each variance."""
        mean, axes, variances = fit_pca(features)
        matrix = axes / np.sqrt(variances + shrinkage * variances.mean() + 1e-9)
        return cls(mean.astype(np.float32), np.ascontiguousarray(matrix, np.float32))

    def whiten_features(self, features: Floats) -> Floats:
        """Whiten `features` (n, d) and scale each to unit length."""
        return normalize_l2((features - self.mean) @ self.matrix)
