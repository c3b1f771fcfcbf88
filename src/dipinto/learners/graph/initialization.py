"""Section 5.2: seed models, from neighborhoods that recur in a target's positive bags.

Departures: neighborhoods are ranked by how often they recur, and Corr tests the seed that grows
from each. The first pair of vertices always contains the central point, and the steps that section
5.3 confines to the neighborhoods are accepted without evaluating Corr.
"""

import numpy as np

from dipinto.core.arrays import Ints
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.correspondence import PointBags
from dipinto.learners.graph.estimation import Examples, GraphEstimator
from dipinto.learners.graph.expansion import add_vertices
from dipinto.learners.graph.neighborhood_matching import NeighborhoodMatches


class SeedQueue:
    """The points whose neighborhoods recur in positive bags, by descending total match weight."""

    def __init__(self, matches: NeighborhoodMatches, bags: PointBags, config: GraphConfig) -> None:
        source_bags = bags.bag_indices[matches.source_indices]
        target_bags = bags.bag_indices[matches.target_indices]
        is_usable = (bags.labels[source_bags] == 1) & (bags.labels[target_bags] == 1)
        rows = np.flatnonzero(is_usable & (source_bags != target_bags))
        # Keep a point's best match in each other bag, in descending order of shared neighbors.
        rows = rows[np.argsort(-matches.shared_counts[rows], kind="stable")]
        keys = matches.source_indices[rows] * len(bags.labels) + target_bags[rows]
        rows = rows[np.sort(np.unique(keys, return_index=True)[1])]
        self._config, self._bags, self._matches = config, bags, matches[rows]
        self._bag_pairs = np.stack([source_bags[rows], target_bags[rows]])
        self._centers, self._center_rows = np.unique(
            self._matches.source_indices, return_inverse=True
        )
        # The cap ranks a match in several bags above a long one between two copies of an image.
        counts = np.minimum(self._matches.shared_counts, config.max_shared_neighbors)
        self._weights = counts - config.min_shared_neighbors + config.min_match_weight
        # What also recurs in negative bags, such as a vase's ornament, would supply every seed.
        negative_counts = np.bincount(
            matches.source_indices[bags.labels[target_bags] == 0], minlength=len(bags.bag_indices)
        )
        # Averaged over a center's matches, which are further instances of its neighborhood.
        mean_counts = np.bincount(
            self._center_rows, negative_counts[self._matches.target_indices]
        ) / np.bincount(self._center_rows)
        penalties = (
            config.negative_match_penalty * (mean_counts + negative_counts[self._centers]) / 2
        )
        self._weights *= np.exp(-penalties)[self._center_rows]

    def __bool__(self) -> bool:
        return bool(self._weights.any())

    def pop_seed_points(self) -> Ints:
        """Return the next seed's central points, one per bag. Accepted boxes have priority."""
        totals = np.bincount(self._center_rows, self._weights, len(self._centers))
        accepted_totals = totals * self._bags.in_accepted_box[self._centers]
        best = (accepted_totals if accepted_totals.any() else totals).argmax()
        members = self._matches.target_indices[self._center_rows == best]
        point_indices = np.append(self._centers[best], members)[: self._config.max_examples]
        # Otherwise a few images with a common overlay would supply every seed.
        is_same_pair = np.isin(self._bag_pairs, self._bags.bag_indices[point_indices]).all(0)
        self._weights[is_same_pair] *= self._config.seed_weight_decay
        self._weights[np.isin(self._matches.source_indices, point_indices)] = 0
        return point_indices


def grow_seed(
    point_indices: Ints, bags: PointBags, estimator: GraphEstimator, rng: np.random.Generator
) -> Examples:
    """Pair the central points with their lowest-energy neighbor, then add 4 and 16 vertices."""
    origin = np.array([[0, 0, 1, 0]], np.float32)
    examples = estimator.build_examples(origin, point_indices[:, None].astype(np.int32))
    for step in range(1 + estimator.config.confined_step_count):
        examples = add_vertices(examples, 4**step, estimator, bags.bag_indices, rng)
        examples = estimator.update_transforms(examples)
    return examples
