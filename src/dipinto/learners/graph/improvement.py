"""Section 5.3: iterative improvement of a seed, guided by its correspondence with the labels.

Departures: a step may double the vertex count, where the paper adds one vertex; consecutive
rejections end the search; Corr counts as equal within a tolerance; and a step may enable color.
"""

from dataclasses import dataclass

import numpy as np

from dipinto.core.arrays import Floats
from dipinto.evaluation.correspondence import compute_corr
from dipinto.learners.graph.appearance_model import Graph, Instances
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.correspondence import IGNORED, PointBags
from dipinto.learners.graph.estimation import Examples, GraphEstimator
from dipinto.learners.graph.expansion import add_vertices
from dipinto.learners.graph.instance_detection import detect_instances


@dataclass(frozen=True)
class ScoredGraph:
    """A graph, and its results on the training images at the threshold with the highest Corr."""

    graph: Graph
    degree: int
    instances: Instances  # including those below the threshold
    corr: float
    threshold: float  # the minimum strength of a detection
    positive_strengths: Floats  # of the best detection in each positive bag that has one
    background_strength: float  # of the strongest instances in negative bags

    @property
    def detections(self) -> Instances:
        """The instances that reach the threshold."""
        return self.instances[self.instances.strengths >= self.threshold]

    @property
    def margin(self) -> float:
        """The median positive strength over the background strength, or 0 with no detection."""
        if not len(self.positive_strengths):
            return 0.0
        return float(np.median(self.positive_strengths) / self.background_strength)


@dataclass(frozen=True)
class GraphOptimizer:
    """Scores and improves the graphs of one target."""

    estimator: GraphEstimator
    bags: PointBags
    rng: np.random.Generator

    @property
    def config(self) -> GraphConfig:
        """The estimator's config."""
        return self.estimator.config

    def fit_graph(self, examples: Examples, degree: int, use_color: bool = False) -> ScoredGraph:
        """Estimate a graph from `examples`, and score it on every training image."""
        graph = self.estimator.estimate_graph(examples, degree, use_color)
        instances = detect_instances(
            graph,
            self.estimator.points,
            self.bags.image_indices,
            self.estimator.energy,
            self.config.max_training_instances,
        )
        return self._score_graph(graph, degree, instances)

    def rescore_graph(self, scored: ScoredGraph) -> ScoredGraph:
        """Score against `self.bags` a graph that was fitted to other labels of the same images."""
        return self._score_graph(scored.graph, scored.degree, scored.instances)

    def compute_joint_corr(self, graphs: list[ScoredGraph]) -> float:
        """Return the Corr of the union of the detections of `graphs`."""
        pooled = [self.bags.pool_strengths(scored.detections) for scored in graphs]
        is_counted = self.bags.labels != IGNORED
        is_positive, is_detected = self.bags.labels[is_counted] == 1, np.any(pooled, 0)[is_counted]
        return float(compute_corr(is_positive, is_detected, self.config.false_positive_rate))

    def sample_examples(self, scored: ScoredGraph) -> Examples:
        """Sample up to `max_examples` positive bags, and return the best detection in each."""
        detections = scored.detections
        detections = detections[self.bags.is_positive(detections.anchor_indices)]
        detections = detections[np.argsort(-detections.strengths, kind="stable")]
        rows = np.unique(self.bags.bag_indices[detections.anchor_indices], return_index=True)[1]
        rows = self.rng.permutation(rows)[: self.config.max_examples]
        return self.estimator.build_examples(scored.graph.frames, detections.matches[rows])

    def improve_graph(self, best: ScoredGraph) -> ScoredGraph:
        """Alternately add vertices and edges, keeping each step that is an improvement.

        The number of vertices that a step may add halves with each consecutive rejection.
        """
        config, rejected_count, peak_corr = self.config, 0, best.corr
        for step in range(config.max_improvement_steps):
            if rejected_count == config.max_rejected_steps or not best.margin:
                break
            examples, degree = self.sample_examples(best), best.degree
            use_color = best.graph.alpha_color > 0
            if step % 2 and degree < config.max_degree and not rejected_count:
                degree += config.degree_step
            else:
                count = max(1, len(best.graph.features) >> rejected_count)
                examples = add_vertices(
                    examples, count, self.estimator, self.bags.bag_indices, self.rng
                )
            candidate = self.fit_graph(examples, degree, use_color)
            peak_corr = max(peak_corr, best.corr)
            if self._is_improvement(candidate, best, peak_corr):
                best, rejected_count = candidate, 0
            else:
                rejected_count += 1
            if not use_color and step % config.color_step_interval == 0:
                best = self._try_color(best)
        return best

    def _is_improvement(self, candidate: ScoredGraph, best: ScoredGraph, peak_corr: float) -> bool:
        """Apply the paper's acceptance rule: higher Corr, or equal Corr and lower total energy."""
        min_strength = self.config.min_strength_gain * best.positive_strengths.sum()
        has_equal_corr = candidate.corr >= (1 - self.config.corr_tolerance) * peak_corr
        has_lower_energy = bool(candidate.positive_strengths.sum() > min_strength)
        return candidate.corr > best.corr or (has_equal_corr and has_lower_energy)

    def _try_color(self, grayscale: ScoredGraph) -> ScoredGraph:
        """Enable color if that separates the target from a similar object in negative bags."""
        min_background = self.config.color_min_background * self.estimator.energy.link_strength
        if grayscale.background_strength < min_background or not grayscale.margin:
            return grayscale
        colored = self.fit_graph(self.sample_examples(grayscale), grayscale.degree, use_color=True)
        min_margin = self.config.color_min_margin_gain * grayscale.margin
        is_better = colored.corr >= grayscale.corr and colored.margin > min_margin
        return colored if is_better else grayscale

    def _score_graph(self, graph: Graph, degree: int, instances: Instances) -> ScoredGraph:
        min_strength = self.estimator.energy.link_strength  # a single link matches by chance
        strengths, labels = self.bags.pool_strengths(instances), self.bags.labels
        corr, threshold = self.bags.optimize_threshold(
            strengths, min_strength, self.config.false_positive_rate
        )
        positives = strengths[(labels == 1) & (strengths >= threshold)]
        # Skip the strongest negative bag, whose caption may have omitted the label.
        negatives = np.sort(strengths[labels == 0])[::-1][1 : 1 + self.config.background_count]
        background = max(min_strength, negatives.sum() / max(len(negatives), 1))
        return ScoredGraph(graph, degree, instances, corr, threshold, positives, background)
