"""Grouping of images by record and by near-duplicate thumbnails, for cross-validation."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from dipinto.core.arrays import Floats, Ints

# The L-infinity distance of two standardized thumbnails. A mean distance would also group the
# different objects that a museum photographs with one setup.
NEAR_DUPLICATE_THRESHOLD = 0.5
LEAF_SIZE = 512  # thumbnails that are compared exhaustively
DIRECTION_COUNT = 32  # per tree
TREE_COUNT = 8  # a pair is missed only if every random projection tree separates it


def group_images(record_indices: Sequence[int], thumbnails: Floats) -> Ints:
    """Label the connected components of shared records and near-duplicate pairs.

    `thumbnails` is (images, pixels). The search is exact up to `LEAF_SIZE` images, and takes
    O(n log n) time above that.

    Returns:
        (images,) consecutive group indices, in order of first occurrence.
    """
    group_indices: Ints = np.array(record_indices, np.int64)
    rng = np.random.default_rng(0)
    for _ in range(TREE_COUNT if len(thumbnails) > LEAF_SIZE else 1):
        edges, projections = [], _project_randomly(thumbnails, rng)
        for leaf in _split_randomly(projections, np.arange(len(thumbnails)), rng):
            tree = KDTree(thumbnails[leaf], LEAF_SIZE)
            pairs = tree.query_pairs(NEAR_DUPLICATE_THRESHOLD, np.inf, output_type="ndarray")
            # One edge per image is enough, even in a leaf of identical images.
            labels = _label_components(pairs, len(leaf))
            first_positions = np.unique(labels, return_index=True)[1]
            edges.append(np.column_stack([leaf, leaf[first_positions[labels]]]))
        labels = _label_components(group_indices[np.concatenate(edges)], len(thumbnails))
        group_indices = labels[group_indices]
    return np.unique(group_indices, return_inverse=True)[1]


def _project_randomly(thumbnails: Floats, rng: np.random.Generator) -> Floats:
    """Project onto differences of random thumbnails, which follow the collection's variance."""
    first, second = thumbnails[rng.integers(len(thumbnails), size=(2, DIRECTION_COUNT))]
    return np.asarray((first - second) @ thumbnails.T)


def _split_randomly(projections: Floats, indices: Ints, rng: np.random.Generator) -> Iterator[Ints]:
    """Yield the leaves of a tree that splits on a random row of `projections` at each node."""
    if len(indices) <= LEAF_SIZE:
        yield indices
        return
    ordered = indices[np.argsort(projections[rng.integers(DIRECTION_COUNT), indices])]
    # Random, so that trees differ, and a multiple of the leaf size, so that leaves are full.
    split = LEAF_SIZE * max(int(len(indices) / LEAF_SIZE * rng.uniform(0.4, 0.7)), 1)
    yield from _split_randomly(projections, ordered[:split], rng)
    yield from _split_randomly(projections, ordered[split:], rng)


def _label_components(edges: Ints, node_count: int) -> Ints:
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), (node_count, node_count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)
