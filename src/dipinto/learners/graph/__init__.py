"""Graphs of SIFT keypoints, learned from captions: Jamieson et al., ICCV 2007.

docs/graph.md maps each section of the paper to its module.
"""

from collections.abc import Mapping

from dipinto.core.arrays import Array
from dipinto.core.config import ProjectConfig
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.detector import GraphDetector
from dipinto.learners.protocol import TrainingResult, TrainingSet


def learn(training_set: TrainingSet) -> TrainingResult:
    """Train a detector for each target, deterministically."""
    from dipinto.learners.graph.training import train_detector  # inference does not import it

    return train_detector(training_set, GraphConfig())


def load(tensors: Mapping[str, Array], config: ProjectConfig) -> GraphDetector:
    """Rebuild a detector that `learn` trained. Raises `ValueError` for an invalid tensor."""
    return GraphDetector.from_tensors(tensors, GraphConfig())
