"""Sections 5 and 6.1: from seeds to the reliable graphs of one target.

Departures: the paper improves every seed with positive Corr, independently. Here `max_seeds` are
scored, and the best `max_improved_seeds` are improved, each for the positive bags that earlier
graphs do not explain. A graph also needs a margin over the background.
"""

import math
from dataclasses import replace

import numpy as np

from dipinto.learners.graph.estimation import Examples
from dipinto.learners.graph.improvement import GraphOptimizer, ScoredGraph
from dipinto.learners.graph.initialization import SeedQueue, grow_seed
from dipinto.learners.graph.merging import merge_or_append
from dipinto.learners.graph.neighborhood_matching import NeighborhoodMatches


def learn_graphs(
    matches: NeighborhoodMatches, optimizer: GraphOptimizer, min_corr: float
) -> list[ScoredGraph]:
    """Return the graphs that reach `min_corr` on `optimizer.bags`, in descending Corr order."""
    config, bags = optimizer.config, optimizer.bags
    seeds = _build_seeds(matches, optimizer)
    graphs: list[ScoredGraph] = []
    residual = optimizer  # ignores the positive bags that `graphs` explain
    for _ in range(min(config.max_improved_seeds, len(seeds))):
        seeds = sorted(map(residual.rescore_graph, seeds), key=_compute_priority)
        scored = seeds.pop()
        if scored.corr < config.min_seed_corr_fraction * min_corr:
            continue
        scored = residual.improve_graph(scored)
        if scored.corr < config.min_corr_fraction * min_corr:
            continue
        scored = optimizer.rescore_graph(scored)
        if scored.corr >= min_corr and scored.margin >= config.min_model_margin:
            graphs = merge_or_append(graphs, scored, optimizer)
            explained = np.concatenate([graph.detections.anchor_indices for graph in graphs])
            residual = replace(optimizer, bags=bags.exclude_positives(explained))
    graphs.sort(key=lambda scored: -scored.corr)
    # A later graph has only the unexplained bags to fit, which makes overfitting more likely.
    return graphs[:1] + [g for g in graphs[1:] if g.margin >= config.min_additional_model_margin]


def _build_seeds(matches: NeighborhoodMatches, optimizer: GraphOptimizer) -> list[ScoredGraph]:
    config, bags = optimizer.config, optimizer.bags
    queue = SeedQueue(matches, bags, config)
    seeds: list[Examples] = []
    while queue and len(seeds) < config.max_seeds:
        seeds.append(grow_seed(queue.pop_seed_points(), bags, optimizer.estimator, optimizer.rng))
    return [
        optimizer.fit_graph(examples, config.degree_step)
        for examples in seeds
        if examples.matches.shape[1] > 1
    ]


def _compute_priority(seed: ScoredGraph) -> float:
    """Weight Corr by the log margin, which is low for a seed that has overfitted its examples."""
    return max(seed.corr, 0) * math.log(max(seed.margin, 1))
