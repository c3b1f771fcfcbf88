"""Stage 3: co-saliency, which extends the heatmap's peak to the whole object.

The peak covers only the most discriminative part. A patch belongs to the object if it matches
patches near the peaks of the class's other images better than it matches their backgrounds or
negative images.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.learners.regions import grid
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.grid import GridShape
from dipinto.learners.regions.localization import LocalizationResult
from dipinto.learners.regions.mil import compute_heatmap


@dataclass(frozen=True)
class LocalizationMaps:
    """The maps (patches,) of one class in one image."""

    shape: GridShape
    heatmap: Floats  # 1 at the peak
    cosaliency: Floats  # about 1 around the peak
    attention: Floats  # in (0, 1]; 1 where the backbone's attention is at least its mean

    @property
    def peak_index(self) -> int:
        """The most discriminative patch."""
        return int(self.heatmap.argmax())


def compute_localization_maps(
    localization: LocalizationResult, class_index: int, image_indices: Sequence[int], seed: int
) -> list[LocalizationMaps]:
    """Return a class's maps in the positives `image_indices`, the first of which are references."""
    dataset, config = localization.dataset, localization.config
    rng = np.random.default_rng([seed, class_index])

    def sample_patches(image_index: int, sampling_weights: Floats) -> Floats:
        order = np.argsort(rng.exponential(size=len(sampling_weights)) / (sampling_weights + 1e-9))
        patch_indices = np.resize(order, config.reference_patch_count)
        return dataset.get_patch_features(image_index, patch_indices)

    def compute_base_maps(image_index: int) -> tuple[Floats, Floats]:
        feature_map = dataset.get_feature_map(image_index)
        log_attention = grid.smooth_map(feature_map.log_attention, feature_map.shape, 0.5)
        heatmap = compute_heatmap(feature_map, localization.classifier.weights[class_index], config)
        return heatmap, np.exp(np.minimum(log_attention, 0))

    base_maps = [compute_base_maps(image_index) for image_index in image_indices]
    references, foreground, background = image_indices[: config.reference_image_count], [], []
    for image_index, (heatmap, attention) in zip(references, base_maps, strict=False):
        proximity = _compute_peak_proximity(heatmap, dataset.get_grid_shape(image_index), config)
        foreground.append(sample_patches(image_index, attention * proximity))
        is_background = heatmap < config.background_threshold
        background_weights = (1 - attention) ** 2 * is_background * (1 - proximity**2)
        background.append(sample_patches(image_index, background_weights))
    negative_images = np.flatnonzero(dataset.image_labels[:, class_index] == 0)
    negatives = [
        sample_patches(image_index, np.exp(dataset.get_feature_map(image_index).log_attention))
        for image_index in rng.choice(negative_images, len(references))
    ]
    reference_features, results = np.concatenate(foreground + background + negatives), []
    pose_count = config.assumed_pose_count if class_index in localization.classes_with_poses else 1
    for image_index, (heatmap, attention) in zip(image_indices, base_maps, strict=True):
        feature_map = dataset.get_feature_map(image_index)
        similarity = reference_features @ feature_map.features.T
        # (3, references, patches): the best match in each reference's sample of each kind
        similarity = similarity.reshape(3, len(references), config.reference_patch_count, -1).max(2)
        rows = [row for row, other in enumerate(references) if other != image_index] or [0]
        top_count = math.ceil(len(rows) / pose_count)
        positive, *contrasts = np.sort(similarity[:, rows], 1)[:, -top_count:].mean(1)
        margin = positive - np.maximum(*contrasts)
        peak_margin = max(margin[heatmap > config.foreground_threshold].mean(), 0.02)
        cosaliency = grid.smooth_map(margin / peak_margin, feature_map.shape, 0.5)
        results.append(LocalizationMaps(feature_map.shape, heatmap, cosaliency, attention))
    return results


def _compute_peak_proximity(heatmap: Floats, shape: GridShape, config: RegionsConfig) -> Floats:
    """Return a Gaussian (patches,) at the peak, whose variance grows with the peak's area."""
    peak_index = int(heatmap.argmax())
    rows, columns = np.divmod(np.arange(len(heatmap)), shape[1])
    squared_distances = (rows - rows[peak_index]) ** 2 + (columns - columns[peak_index]) ** 2
    peak_area = grid.find_component(heatmap > config.peak_threshold, peak_index, shape)[1].sum()
    return np.asarray(np.exp(-squared_distances / (2 * (peak_area + 4))))
