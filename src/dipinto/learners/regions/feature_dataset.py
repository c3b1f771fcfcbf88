"""Stage 1: a bounded sample of the training set, whitened and held in memory."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
from threadpoolctl import threadpool_limits

from dipinto.core.arrays import Floats, Ints
from dipinto.features.patches import PatchFeatures, extract_patches
from dipinto.features.whitening import Whitening
from dipinto.learners.protocol import TrainingSet
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.feature_map import FeatureMap, whiten_patches
from dipinto.learners.regions.grid import GridShape
from dipinto.learners.sampling import sample_class, shuffle_images
from dipinto.utils.parallel import map_distributed, map_threaded

# For int8 storage. A whitened channel has a magnitude near 0.05, and rarely above 0.3.
QUANTIZATION_STEP = np.float32(1 / 400)


class FeatureDataset:
    """The feature maps and labels of the sampled images.

    Attributes:
        source_indices: (images,), each image's index in the `TrainingSet`.
        target_indices: each class's index in `TrainingSet.targets`.
        image_labels: (images, classes), as in the `TrainingSet`.
    """

    def __init__(
        self,
        training_set: TrainingSet,
        target_indices: Sequence[int],
        patch_count: int,
        config: RegionsConfig,
    ) -> None:
        self.patch_count, self.target_indices = patch_count, list(target_indices)
        self.source_indices = sample_images(training_set, target_indices, patch_count, config)
        self.images = [training_set.images[index] for index in self.source_indices]
        self.image_labels = training_set.image_labels[self.source_indices][:, target_indices]
        self.record_indices = training_set.record_indices[self.source_indices]
        self.fold_indices = training_set.fold_indices[self.source_indices]
        self.fold_count = int(training_set.fold_indices.max()) + 1
        stride = 1 + len(self) * patch_count // config.whitening_sample_size

        def load_patches(image_index: int) -> PatchFeatures:
            image = self.images[image_index]
            return extract_patches(image, training_set.cache, training_set.config, patch_count)

        def sample_features(image_index: int) -> Floats:
            features = load_patches(image_index).features
            return features.reshape(-1, features.shape[-1])[image_index % stride :: stride].copy()

        def quantize_feature_map(image_index: int) -> FeatureMap:
            feature_map = whiten_patches(load_patches(image_index), self.whitening)
            levels = np.rint(feature_map.features / QUANTIZATION_STEP).clip(-127, 127)
            return replace(feature_map, features=levels.astype(np.int8))

        step = f"Reading pictures at {patch_count} patches"
        sample = np.concatenate(list(map_distributed(sample_features, range(len(self)), step)))
        with threadpool_limits(1, "blas"):  # otherwise rounding depends on the number of cores
            self.whitening = Whitening.fit(sample, config.whitening_shrinkage)
        del sample
        self._quantized = list(map_threaded(quantize_feature_map, range(len(self)), "Whitening"))

    def __len__(self) -> int:
        return len(self.source_indices)

    def get_feature_map(self, image_index: int) -> FeatureMap:
        """Return one image's dequantized feature map."""
        stored = self._quantized[image_index]
        return FeatureMap(stored.shape, stored.features * QUANTIZATION_STEP, stored.log_attention)

    def get_grid_shape(self, image_index: int) -> GridShape:
        """Return the shape of one image's feature map, without dequantizing it."""
        return self._quantized[image_index].shape

    def get_patch_features(self, image_index: int, patch_indices: Ints) -> Floats:
        """Return some of one image's patches, as (n, channels)."""
        return self._quantized[image_index].features[patch_indices] * QUANTIZATION_STEP

    def compute_training_mask(self) -> Floats:
        """Return (images, models), 1 where a model may train on an image and otherwise 0.

        Model k excludes fold k. One more model, the last, trains on every image.
        """
        return np.asarray(self.fold_indices[:, None] != np.arange(self.fold_count + 1), np.float32)


def sample_images(
    training_set: TrainingSet,
    target_indices: Sequence[int],
    patch_count: int,
    config: RegionsConfig,
) -> Ints:
    """Return sorted image indices: positives and negatives of every class, drawn round-robin."""
    max_count = config.max_dataset_patches // patch_count
    reviewed = list(dict.fromkeys(box.image_index for box in reversed(training_set.reviewed_boxes)))
    order, queues = shuffle_images(training_set), []
    for target_index in target_indices:
        sample = sample_class(training_set, target_index, order, config.max_class_images)
        queues += [sample.positive, sample.negative]
    interleaved = [index for row in zip_longest(*queues) for index in row if index is not None]
    # Reviewed images take at most half of a full sample, so that every class keeps its negatives.
    indices = dict.fromkeys([*reviewed[: max_count // 2], *interleaved, *reviewed])
    return np.sort(np.array(list(indices)[:max_count], np.int64))
