"""Section 4.1, quantization: PCA of the descriptors, and their k-means clusters.

Departure: features are RootSIFT reduced by PCA and stored as int8, instead of PCA-SIFT.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from warnings import catch_warnings

import numpy as np
from threadpoolctl import threadpool_limits

from dipinto.core.arrays import Floats, Ints
from dipinto.features.whitening import fit_pca
from dipinto.learners.graph.config import GraphConfig

QUANTIZATION_SCALE = 180  # maps the principal components of a unit descriptor into int8
BLOCK_SIZE = 128  # features per distance matrix, so that it stays in the CPU cache


@dataclass(frozen=True)
class Codebook:
    """Maps a RootSIFT descriptor to the paper's feature f and cluster index c."""

    mean: Floats  # (128,)
    axes: Floats  # (128, feature_size), scaled by QUANTIZATION_SCALE
    centers: Floats  # (clusters, feature_size)

    def project_descriptors(self, descriptors: Floats) -> Ints:
        """Return the int8 features (n, feature_size) of `descriptors` (n, 128)."""
        return np.asarray(((descriptors - self.mean) @ self.axes).round().clip(-127, 127), np.int8)

    def assign_clusters(self, features: Ints) -> Ints:
        """Return the int16 index (n,) of the center nearest to each feature."""
        cluster_indices = np.empty(len(features), np.int16)
        for start in range(0, len(features), BLOCK_SIZE):
            block = slice(start, start + BLOCK_SIZE)
            cluster_indices[block] = self._compute_distances(features[block]).argmin(1)
        return cluster_indices

    def find_nearest_clusters(self, features: Ints, count: int) -> Ints:
        """Return the int16 indices (n, count) of each feature's nearest centers, unordered."""
        count = min(count, len(self.centers))
        order = np.argpartition(self._compute_distances(features), count - 1)
        return order[:, :count].astype(np.int16)

    def _compute_distances(self, features: Ints) -> Floats:
        """Return squared distances (n, clusters), minus each feature's squared norm."""
        ones = np.ones((len(features), 1), np.float32)
        return np.hstack([features, ones]) @ self._distance_weights

    @cached_property
    def _distance_weights(self) -> Floats:
        return np.vstack([-2 * self.centers.T, (self.centers**2).sum(1)])


def fit_codebook(descriptors: Floats, config: GraphConfig, rng: np.random.Generator) -> Codebook:
    """Fit PCA and k-means to `descriptors` (n, 128), where n >= `config.feature_size`."""
    # Only training needs scikit-learn, and it is slow to import.
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    count = min(config.cluster_count, 1 + len(descriptors) // config.min_descriptors_per_cluster)
    # One thread, because the order of the floating-point sums depends on the thread count. The
    # warning is about duplicate centers, which duplicate images cause and which are harmless.
    with threadpool_limits(1), catch_warnings(action="ignore", category=ConvergenceWarning):
        mean, axes, _ = fit_pca(descriptors, config.feature_size)
        projection = Codebook(mean, QUANTIZATION_SCALE * axes, centers=np.empty(0))
        features = projection.project_descriptors(descriptors).astype(np.float32)
        initial_centers = rng.choice(features, count, replace=False)
        kmeans = KMeans(count, init=initial_centers, max_iter=config.kmeans_iterations).fit(
            features
        )
    return replace(projection, centers=kmeans.cluster_centers_)
