"""The collection's background: a sample of its images, and the statistics of their patches."""

from collections.abc import Collection, Mapping

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.features.patches import load_backbone
from dipinto.learners.exemplar.config import ExemplarConfig
from dipinto.learners.exemplar.examples import Background
from dipinto.learners.exemplar.feature_source import FeatureSource
from dipinto.store.cache import compute_cache_key


def load_background(
    source: FeatureSource,
    patch_count: int,
    labeled_keys: Collection[str],
    image_labels: Mapping[str, float],
    config: ExemplarConfig,
) -> Background:
    """Sample one class's background. The statistics are the same for all classes, and cached.

    Samples are the images with the smallest content keys, so a few new images rarely change them.

    Args:
        labeled_keys: The content keys of the images with a labeled box, which are not sampled.
        image_labels: By content key, as in `TrainingSet`. An absent key is unknown.
    """
    keys, count = sorted(source.content_keys), config.background_image_count

    def compute_statistics() -> Floats:
        patches = np.vstack([m.patches for m in source.load_sample(keys, patch_count, count)])
        variances, axes = np.linalg.eigh(np.cov(patches.T, dtype=np.float32).astype(np.float64))
        return np.vstack([patches.mean(0), variances[::-1], axes[:, ::-1]], dtype=np.float32)

    statistics = np.array(
        source.cache.get_array(
            f"background-{patch_count}-{load_backbone(source.project_config).identity}",
            compute_cache_key(keys[:count]),
            compute_statistics,
        )
    )
    mean, variances, axes = statistics[0], statistics[1], statistics[2:]
    variances = variances + config.covariance_shrinkage * variances.mean() + 1e-6
    candidates = [k for k in keys if k not in labeled_keys and not image_labels.get(k, 0) > 0]
    negatives = [key for key in candidates if image_labels.get(key) == 0]
    # If no caption mentions the class, its absence from one says nothing.
    lacks_class = bool(negatives) and any(label > 0 for label in image_labels.values())
    return Background(
        mean,
        axes * variances @ axes.T,
        (axes / np.sqrt(variances))[:, : config.template_channel_count],
        source.load_sample(negatives if lacks_class else candidates, patch_count, count),
        lacks_class,
    )
