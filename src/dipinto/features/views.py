"""Distinguished images (Crowley and Zisserman 2013, section 2).

The views of a record that show the same side form a subset, represented by its most zoomed view.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from dipinto.core.arrays import Array, Floats, Ints, Mask
from dipinto.core.images import LazyImage
from dipinto.features.keypoints import SPARSE_KEYPOINTS, Keypoints, extract_keypoints
from dipinto.features.matching import estimate_affine
from dipinto.store.cache import Cache, compute_cache_key
from dipinto.utils.parallel import map_threaded

MAX_VIEWS_PER_CHUNK = 32  # matched pairwise; a record with more views is split into chunks
MAX_REPROJECTION_ERROR = 0.015  # as a fraction of the image diagonal: a vase is not planar
MIN_INLIER_COUNT = 10
MAX_ANISOTROPY = 1.6  # a larger ratio between the axes' scales means a rotation to another side
MIN_CONTAINMENT = 0.75  # the fraction of the closer view's keypoints inside the wider view
# Inliers as a fraction of the wider view's keypoints inside the closer view. Different sides with
# the same framing share their silhouette and ornament, so views without zoom need a higher ratio.
MIN_INLIER_RATIO = 0.08
MIN_UNZOOMED_INLIER_RATIO = 0.25
MIN_ZOOM = 1.2  # below it, a pair counts as unzoomed


@dataclass(frozen=True)
class Views:
    """The relation of each image to the other views of its record. Each array is (images,)."""

    subset: Ints  # shared by views that all match each other; unique over the collection
    zoom: Floats  # the scale relative to the widest view of the subset; at least 1
    distinguished: Mask  # the most zoomed view of each subset


def relate_views(images: Sequence[LazyImage], record_indices: Ints, cache: Cache) -> Views:
    """Group each record's views by affine matches. A record's only image is not read.

    Args:
        record_indices: The record of each image (images,).
    """
    record_images: dict[int, list[int]] = {}
    for image_index, record_index in enumerate(record_indices.tolist()):
        record_images.setdefault(record_index, []).append(image_index)
    chunks = [
        image_indices[start : start + MAX_VIEWS_PER_CHUNK]
        for image_indices in record_images.values()
        for start in range(0, len(image_indices) - 1, MAX_VIEWS_PER_CHUNK)
    ]

    def match_chunk(chunk: list[int]) -> Floats:
        chunk_images = [images[index] for index in chunk]
        kind = f"views-1-{SPARSE_KEYPOINTS.cache_kind}"
        key = compute_cache_key([image.content_key for image in chunk_images])
        return np.array(cache.get_array(kind, key, lambda: _match_all_pairs(chunk_images, cache)))

    representatives, zoom = np.arange(len(images)), np.ones(len(images))
    matches = map_threaded(match_chunk, chunks, "Relating views")
    for chunk, (inlier_ratios, pair_zooms) in zip(chunks, matches, strict=True):
        # Of two details of one side, only one can share a subset with the full view. The other
        # still has a zoom relative to its best match.
        best_match_zooms = pair_zooms[np.arange(len(chunk)), inlier_ratios.argmax(1)]
        for clique in _find_cliques(inlier_ratios):
            indices, clique_zooms = np.array(chunk)[clique], pair_zooms[np.ix_(clique, clique)]
            zoom[indices] = np.maximum(clique_zooms.max(1), best_match_zooms[clique]).clip(1)
            representatives[indices] = indices[np.argmax(zoom[indices])]
    is_distinguished = representatives == np.arange(len(images))
    return Views(np.unique(representatives, return_inverse=True)[1], zoom, is_distinguished)


def _match_all_pairs(images: Sequence[LazyImage], cache: Cache) -> Floats:
    """Return (2, n, n): inlier ratios, and each row's zoom on each column. 0 means no match."""
    views = [
        _View((image.width, image.height), extract_keypoints(image, cache)) for image in images
    ]
    matches = np.zeros((2, len(views), len(views)))
    for i, j in combinations(range(len(views)), 2):
        if match := _match_views(views[i], views[j]):
            inlier_ratio, zoom = match
            matches[:, i, j], matches[:, j, i] = (inlier_ratio, 1 / zoom), (inlier_ratio, zoom)
    return matches


def _find_cliques(weights: Floats) -> list[list[int]]:
    """Partition a graph (n, n) into cliques, merging greedily by descending edge weight."""
    cliques = [[index] for index in range(len(weights))]
    for i, j in sorted(combinations(range(len(weights)), 2), key=lambda pair: -weights[pair]):
        if cliques[i] is not cliques[j] and weights[np.ix_(cliques[i], cliques[j])].all():
            merged = sorted(cliques[i] + cliques[j])
            for index in merged:
                cliques[index] = merged
    return [clique for index, clique in enumerate(cliques) if clique[0] == index]


@dataclass(frozen=True)
class _View:
    size: tuple[int, int]  # width, height
    keypoints: Keypoints

    def count_keypoints_inside(self, other: "_View", affine: Array) -> int:
        """Count the keypoints that `affine` (2, 3) maps inside the `other` image."""
        mapped = self.keypoints.xy @ affine[:, :2].T + affine[:, 2]
        return int(((mapped >= 0) & (mapped < other.size)).all(1).sum())


def _match_views(first: _View, second: _View) -> tuple[float, float] | None:
    """Return the inlier ratio and the zoom of `second` on `first`, or None for no match."""
    max_error = MAX_REPROJECTION_ERROR * np.hypot(*second.size)
    affine, inlier_count = estimate_affine(first.keypoints, second.keypoints, max_error)
    max_scale, min_scale = np.linalg.svd(affine[:, :2], compute_uv=False)
    if inlier_count < MIN_INLIER_COUNT or max_scale > MAX_ANISOTROPY * min_scale:
        return None
    # In units of each image's longer side, so that a higher resolution does not count as zoom.
    zoom = float(np.sqrt(max_scale * min_scale)) * max(first.size) / max(second.size)
    first_count = first.count_keypoints_inside(second, affine)
    second_count = second.count_keypoints_inside(first, cv2.invertAffineTransform(affine))
    if zoom >= 1:
        visible_count, containment = first_count, second_count / len(second.keypoints)
    else:
        visible_count, containment = second_count, first_count / len(first.keypoints)
    inlier_ratio = inlier_count / max(visible_count, 1)
    min_ratio = MIN_UNZOOMED_INLIER_RATIO if max(zoom, 1 / zoom) < MIN_ZOOM else MIN_INLIER_RATIO
    is_match = containment >= MIN_CONTAINMENT and inlier_ratio >= min_ratio
    return (inlier_ratio, zoom) if is_match else None
