"""Stage 3: hypotheses for a class's object, as kinds of region that recur in its positive images.

A hypothesis may be the object, a part of it, a companion or its bearer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dipinto.core import boxes
from dipinto.core.arrays import Floats, Mask
from dipinto.features.proposals import propose_regions
from dipinto.features.whitening import Whitening, normalize_l2
from dipinto.learners.regions import grid
from dipinto.learners.regions.config import RegionsConfig
from dipinto.learners.regions.feature_dataset import FeatureDataset
from dipinto.utils.parallel import map_threaded


@dataclass(frozen=True)
class RegionTable:
    """The same number of region proposals in each of some images of a `FeatureDataset`."""

    rows: Mapping[int, int]  # by image index
    xyxy: Floats  # (images, regions, 4)
    embeddings: Floats  # (images, regions, channels), L2-normalized
    priors: Floats  # (regions,): added to a similarity, since distinct regions come first

    def score_regions(self, prototypes: Floats) -> Floats:
        """Return the scores (prototypes, images, regions) of `prototypes` (n, channels)."""
        return np.asarray(np.tensordot(prototypes, self.embeddings, (1, 2)) + self.priors)


@dataclass(frozen=True)
class Hypothesis:
    """One kind of region."""

    members: dict[int, Floats]  # a box (4,) by image index, the most typical first
    objectness: float  # the members' mean prior


def build_region_table(
    dataset: FeatureDataset, image_indices: Sequence[int], config: RegionsConfig
) -> RegionTable:
    """Propose and embed regions in the distinct `image_indices`."""

    def describe_regions(image_index: int) -> tuple[Floats, Floats]:
        feature_map = dataset.get_feature_map(image_index)
        shape, count = feature_map.shape, config.region_count
        regions = propose_regions(feature_map.features.reshape(*shape, -1), count)
        regions = regions[np.resize(np.arange(len(regions)), count)]
        inside = grid.compute_coverage(regions.xyxy, shape)
        ring = grid.compute_coverage(boxes.expand_boxes(regions.xyxy, 0.25), shape) - inside
        mask, inside, ring = (
            weights / (weights.sum(1, keepdims=True) + 1e-3)
            for weights in (regions.masks.astype(np.float32), inside, ring)
        )
        # Subtracting the surroundings distinguishes a whole object from a part of it.
        return regions.xyxy, normalize_l2((mask + inside - 0.7 * ring) @ feature_map.features)

    results = map_threaded(describe_regions, image_indices, "Proposing regions")
    xyxy, descriptors = map(np.stack, zip(*results, strict=True))
    descriptors = descriptors.reshape(-1, descriptors.shape[2])
    whitening = Whitening.fit(descriptors, shrinkage=1.0)
    projection = whitening.matrix[:, : config.region_embedding_size]
    embeddings = normalize_l2((descriptors - whitening.mean) @ projection)
    priors = -config.region_rank_penalty * np.log(np.arange(config.region_count, dtype="f") + 10)
    rows = {image_index: row for row, image_index in enumerate(image_indices)}
    return RegionTable(rows, xyxy, embeddings.reshape(*xyxy.shape[:2], -1), priors)


def propose_hypotheses(
    table: RegionTable, positive_count: int, is_claimed: Mask, config: RegionsConfig
) -> list[Hypothesis]:
    """Return distinct hypotheses, by mean shift from the regions of the first positives.

    Args:
        table: its first `positive_count` images are the positives, and the others are negative.
        is_claimed: (images, regions), true for the regions that belong to another class.
    """
    member_count = max(1, round(config.hypothesis_member_fraction * positive_count))
    seed_rows = slice(min(positive_count, config.hypothesis_seed_images))
    prototypes = table.embeddings[seed_rows, 1 : config.hypothesis_seed_regions]
    prototypes = prototypes.reshape(-1, table.embeddings.shape[2])
    for _ in range(config.hypothesis_iterations):
        scores = table.score_regions(prototypes) - is_claimed
        rows = np.argsort(-scores[:, :positive_count].max(2), axis=1)[:, :member_count]
        regions = np.take_along_axis(scores.argmax(2), rows, 1)
        prototypes = normalize_l2(table.embeddings[rows, regions].sum(1))
    top_scores = scores.max(2)
    member_means = np.take_along_axis(top_scores, rows, 1).mean(1)
    negatives = top_scores[:, positive_count:]
    separations = (member_means - negatives.mean(1)) / (negatives.std(1) + 1e-6)
    is_duplicate = prototypes @ prototypes.T > config.hypothesis_duplicate_cosine
    kept: list[int] = []
    for index in np.argsort(-separations * member_means * is_duplicate.sum(1) ** 0.25):
        if len(kept) < config.max_hypotheses and not is_duplicate[index, kept].any():
            kept.append(int(index))
    image_indices = list(table.rows)
    return [
        Hypothesis(
            {
                image_indices[row]: table.xyxy[row, region]
                for row, region in zip(rows[index], regions[index], strict=True)
            },
            float(table.priors[regions[index]].mean()),
        )
        for index in kept
    ]
