"""The cache that all of a user's projects share: exported graphs and digests of model files."""

from collections.abc import Callable
from functools import cache

import numpy as np
from platformdirs import user_cache_path

from dipinto.store.cache import Cache


def get_cached_bytes(kind: str, key: str, compute: Callable[[], bytes]) -> bytes:
    """The stored result of `compute`, which runs if the entry is missing or fails its checksum."""
    compute_once = cache(lambda: np.frombuffer(compute(), np.uint8))
    try:
        return Cache(user_cache_path("dipinto")).get_array(kind, key, compute_once).tobytes()
    except OSError:  # a read-only home directory only costs time
        return compute_once().tobytes()
