"""Access to a collection's patch features, and the choice of their resolution."""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NoReturn

import numpy as np

from dipinto.core.arrays import Array, Floats
from dipinto.core.config import ProjectConfig
from dipinto.core.images import LazyImage
from dipinto.features.patches import extract_patches
from dipinto.learners.exemplar.feature_map import FeatureMap
from dipinto.store.cache import Cache
from dipinto.utils.errors import UnreadableImageError

MAX_MEMORY_BYTES = 400 * 2**20  # 1,400 images of 780 patches
QUANTIZATION_LEVELS = 31  # as in the cache, so that the copy in memory loses nothing


class FeatureMemory:
    """A bounded, thread-safe copy of one backbone's features as int8, which is quick to decode."""

    def __init__(self, max_bytes: int = MAX_MEMORY_BYTES) -> None:
        # Each feature map has int8 patches, and comes with their quantization steps.
        self._entries: dict[tuple[str, int], tuple[FeatureMap, Floats]] = {}
        self._free_bytes, self._lock = max_bytes, threading.Lock()

    def __contains__(self, key: tuple[str, int]) -> bool:
        return key in self._entries

    def get_features(self, key: tuple[str, int], compute: Callable[[], FeatureMap]) -> FeatureMap:
        """Return the features of `key`, which is a content key and a patch count."""
        if (entry := self._entries.get(key)) is None:
            computed = compute()
            steps = np.abs(computed.patches).max(1, keepdims=True) / QUANTIZATION_LEVELS
            levels: Array = np.rint(computed.patches / steps).astype(np.int8)
            entry = replace(computed, patches=levels), steps
            with self._lock:
                self._free_bytes -= levels.nbytes * (key not in self._entries)
                # Evict the newest entry. In repeated scans, evicting the oldest would never hit.
                while self._free_bytes < 0 and self._entries:
                    self._free_bytes += self._entries.popitem()[1][0].patches.nbytes
                self._entries[key] = entry
        patches = entry[0].patches.astype(np.float32)
        patches *= entry[1]
        return replace(entry[0], patches=patches)


class _ReadOnlyCache(Cache):
    def get_array(self, kind: str, key: str, compute: Callable[[], Array]) -> Array:
        def raise_miss() -> NoReturn:
            raise KeyError(key)

        return super().get_array(kind, key, raise_miss)


@dataclass(frozen=True)
class FeatureSource:
    """A collection's images by content key. One is opened only if `memory` lacks its features."""

    content_keys: Collection[str]
    open_image: Callable[[str], LazyImage]  # may raise `UnreadableImageError`
    cache: Cache
    project_config: ProjectConfig
    memory: FeatureMemory = field(default_factory=FeatureMemory)

    def load_features(self, image: LazyImage | str, patch_count: int) -> FeatureMap:
        """Return the features of an image, or of a content key."""
        key = image if isinstance(image, str) else image.content_key

        def compute_features() -> FeatureMap:
            opened = self.open_image(image) if isinstance(image, str) else image
            # The features of an image from outside the collection must not stay in its cache.
            cache = self.cache if opened is not image or key in self.content_keys else Cache()
            return FeatureMap.from_patches(
                extract_patches(opened, cache, self.project_config, patch_count)
            )

        return self.memory.get_features((key, patch_count), compute_features)

    def load_sample(self, keys: Sequence[str], patch_count: int, count: int) -> list[FeatureMap]:
        """Return the features of the first `count` readable images among `keys`."""
        sample: list[FeatureMap] = []
        for key in keys:
            if len(sample) < count:
                with suppress(UnreadableImageError):
                    sample.append(self.load_features(key, patch_count))
        return sample

    def is_cached(self, key: str, patch_count: int) -> bool:
        """Whether the image's features can be loaded without running the backbone."""
        if (key, patch_count) in self.memory:
            return True
        cache = _ReadOnlyCache(self.cache.directory)
        with suppress(KeyError, UnreadableImageError):
            extract_patches(self.open_image(key), cache, self.project_config, patch_count)
            return True
        return False
