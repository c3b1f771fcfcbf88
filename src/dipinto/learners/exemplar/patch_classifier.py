"""The dense patch classifier: linear discriminant analysis (Hariharan et al. 2012).

The covariance also has the second moments of hard negative patches, which drives their responses
towards 0. The response is 0 on the collection's mean patch and 1 on the examples' mean patch.
"""

from collections.abc import Sequence

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.core.boxes import expand_boxes
from dipinto.learners.exemplar.config import ExemplarConfig
from dipinto.learners.exemplar.examples import Background, ExampleImage
from dipinto.learners.exemplar.windows import compute_box_weights


class PatchClassifierTrainer:
    """Holds each example's statistics, so that leaving one out costs one linear solve."""

    def __init__(
        self,
        examples: Sequence[ExampleImage],
        pseudo_labels: Floats,
        background: Background,
        config: ExemplarConfig,
    ) -> None:
        """`pseudo_labels` (n, channels) has the mean patch of each of those boxes."""
        self._background, self._config = background, config
        self._pseudo_labels = pseudo_labels - background.mean
        self._box_counts = np.array([len(example.accepted) for example in examples], np.float32)
        box_sums, moments = [], []
        for example in examples:
            shape, patches = (
                example.feature_map.shape,
                example.feature_map.patches - background.mean,
            )
            inside = compute_box_weights(example.accepted, shape).sum(0)
            box_sums.append(inside @ patches)
            # The surroundings of a box are what it must be told from: its bearer, or its scene.
            ring = compute_box_weights(expand_boxes(example.accepted, config.ring_margin), shape)
            rejected = compute_box_weights(example.rejected, shape).sum(0)
            ring = (ring > 0) * (inside == 0)
            weights = config.ring_weight * (ring / np.maximum(ring.sum(1), 1)[:, None]).sum(0)
            weights += config.rejected_patch_weight * rejected * (inside == 0)
            moments.append(_compute_second_moment(patches, weights))
        self._box_sums, self._moments = np.array(box_sums), np.array(moments)

    def fit_filter(self, omitted_index: int | None = None) -> Floats:
        """Return the filter (channels,) for centered features, without one example if given."""
        included = (np.arange(len(self._box_counts)) != omitted_index).astype(np.float32)
        weights = included / (included @ self._box_counts)
        mean = weights @ self._box_sums
        covariance = self._background.covariance + np.tensordot(weights, self._moments, 1)
        direction = np.linalg.solve(covariance, mean)
        # Another learner's box may be on a companion or on the context, so the examples vet it.
        threshold = self._config.min_pseudo_label_response * (direction @ mean)
        vetted = self._pseudo_labels[self._pseudo_labels @ direction > threshold]
        weight = self._config.pseudo_label_weight * weights.max()
        mean = (mean + weight * vetted.sum(0)) / (1 + weight * len(vetted))
        if self._background.lacks_class:
            hard = np.vstack(
                [self._select_hardest(m.patches, direction) for m in self._background.images]
            )
            weights = np.full(len(hard), self._config.hard_patch_weight / len(hard))
            covariance += _compute_second_moment(hard - self._background.mean, weights)
        if self._background.lacks_class or len(vetted):
            direction = np.linalg.solve(covariance, mean)
        return np.asarray(direction / max(direction @ mean, 1e-3), np.float32)

    def _select_hardest(self, patches: Floats, direction: Floats) -> Floats:
        return patches[np.argsort(-(patches @ direction))[: self._config.hard_patch_count]]


def _compute_second_moment(patches: Floats, weights: Floats) -> Floats:
    scaled = patches[weights > 0] * np.sqrt(weights[weights > 0], dtype=np.float32)[:, None]
    return np.asarray(scaled.T @ scaled)
