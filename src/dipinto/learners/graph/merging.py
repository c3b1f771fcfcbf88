"""Not in the paper: merging two graphs of a target that detect parts of the same object."""

import numpy as np

from dipinto.core.arrays import Ints
from dipinto.learners.graph.affine import invert_transforms, transform_frames
from dipinto.learners.graph.estimation import Examples
from dipinto.learners.graph.image_representation import InterestPoints
from dipinto.learners.graph.improvement import GraphOptimizer, ScoredGraph


def merge_or_append(
    graphs: list[ScoredGraph], new_graph: ScoredGraph, optimizer: GraphOptimizer
) -> list[ScoredGraph]:
    """Merge `new_graph` into the first of `graphs` where that retains enough Corr, or append it."""
    min_fraction = optimizer.config.merge_min_corr_fraction
    for index, graph in enumerate(graphs):
        merged = _merge_graphs(graph, new_graph, optimizer)
        if merged and merged.corr >= min_fraction * optimizer.compute_joint_corr(
            [graph, new_graph]
        ):
            return [*graphs[:index], merged, *graphs[index + 1 :]]
    return [*graphs, new_graph]


def _merge_graphs(
    first: ScoredGraph, second: ScoredGraph, optimizer: GraphOptimizer
) -> ScoredGraph | None:
    """Fit a graph to the vertices of both, if they are adjacent in half their shared images."""
    estimator = optimizer.estimator
    a, b = optimizer.sample_examples(first), optimizer.sample_examples(second)
    rows_a, rows_b, shared_image_count = _find_adjacent_examples(estimator.points, a, b)
    if len(rows_a) < max(2, shared_image_count / 2):
        return None
    # Map the second graph into the first's coordinates through their best-matched adjacent pair.
    match_counts = np.minimum((a.matches[rows_a] >= 0).sum(1), (b.matches[rows_b] >= 0).sum(1))
    best = [np.argmax(match_counts)]
    image_frames = transform_frames(b.transforms[rows_b[best]], second.graph.frames[None])
    added_frames = transform_frames(invert_transforms(a.transforms[rows_a[best]]), image_frames)[0]
    frames, offset = np.vstack([first.graph.frames, added_frames]), len(first.graph.frames)
    unpaired = np.setdiff1d(np.arange(len(b)), rows_b)
    matches = np.full((len(a) + len(unpaired), len(frames)), -1, np.int32)
    matches[: len(a), :offset] = a.matches
    matches[rows_a, offset:], matches[len(a) :, offset:] = b.matches[rows_b], b.matches[unpaired]
    # Two vertices that match the same point in any example are duplicates.
    first_matches, second_matches = matches[:, :offset, None], matches[:, None, offset:]
    for i, j in np.argwhere(((first_matches == second_matches) & (first_matches >= 0)).any(0)):
        matches[:, i] = np.where(matches[:, i] < 0, matches[:, offset + j], matches[:, i])
        matches[:, offset + j] = -1
    use_color = first.graph.alpha_color + second.graph.alpha_color > 0
    return optimizer.fit_graph(estimator.build_examples(frames, matches), first.degree, use_color)


def _find_adjacent_examples(
    points: InterestPoints, a: Examples, b: Examples
) -> tuple[Ints, Ints, int]:
    """Return the rows of `a` and `b` with neighboring points, and the count of shared images."""
    image_indices, rows_a, rows_b = np.intersect1d(
        a.get_image_indices(points), b.get_image_indices(points), return_indices=True
    )
    is_adjacent = np.zeros(len(image_indices), np.bool_)
    for k, start in enumerate(points.image_offsets[image_indices]):
        matches_a, matches_b = a.matches[rows_a[k]], b.matches[rows_b[k]]
        neighbors = points.neighbor_indices[matches_a[matches_a >= 0]]
        is_adjacent[k] = np.isin(matches_b - start, neighbors).any()
    return rows_a[is_adjacent], rows_b[is_adjacent], len(image_indices)
