"""Search by example over a project's collection."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import polars as pl

from dipinto.core.arrays import Floats
from dipinto.core.images import LazyImage
from dipinto.features.patches import load_backbone
from dipinto.learners.exemplar.feature_source import FeatureMemory, FeatureSource
from dipinto.learners.exemplar.training import LabeledBox
from dipinto.retrieval.similarity import search_entries
from dipinto.workflow.review.collection_index import CollectionIndex

Example: TypeAlias = tuple[LazyImage, Floats | Sequence[float]]  # an image, and xyxy in pixels


def search_by_examples(
    index: CollectionIndex,
    accepted: Sequence[Example],
    rejected: Sequence[Example] = (),
    *,
    is_exhaustive: bool = False,
) -> pl.DataFrame:
    """Return image, score and corners, best first, as `search_entries` describes.

    An image has one row per instance.
    """
    config, entries = index.project.summary.config, index.collection.entries
    names = {entry.content_key: entry.image for entry in entries}
    source = FeatureSource(
        names.keys(),
        lambda key: index.open_image(names[key]),
        index.project.store.cache,
        config,
        _get_memory(load_backbone(config).identity),
    )
    boxes = [
        LabeledBox(image, np.array(xyxy, float), is_positive)
        for examples, is_positive in ((accepted, True), (rejected, False))
        for image, xyxy in examples
    ]
    return search_entries(entries, source, boxes, is_exhaustive=is_exhaustive)


def search_collection(index: CollectionIndex, image: LazyImage, xyxy: Floats) -> pl.DataFrame:
    """Return each image's best match for the box `xyxy` (4,), in pixels of `image`."""
    matches = search_by_examples(index, [(image, xyxy)])
    return matches.unique("image", keep="first", maintain_order=True)


@lru_cache(maxsize=1)
def _get_memory(_backbone_identity: str) -> FeatureMemory:
    """Return the process's copy of features, which outlives a retraining's new index."""
    return FeatureMemory()
