"""The `exemplar` learner: a detector from a few example boxes, in a fraction of a second.

Boxes are normalized xyxy, in [0, 1], unless they are in a protocol type, which uses pixels.
"""

from collections.abc import Mapping

from dipinto.core.arrays import Array
from dipinto.core.config import ProjectConfig
from dipinto.learners.exemplar.config import DEFAULT_CONFIG, ExemplarConfig
from dipinto.learners.exemplar.detector import ExemplarDetector
from dipinto.learners.exemplar.pipeline import ExemplarResult, train_targets
from dipinto.learners.protocol import TrainingSet


def learn(training_set: TrainingSet, config: ExemplarConfig = DEFAULT_CONFIG) -> ExemplarResult:
    """Train a detector for each target that has an accepted box in `reviewed_boxes`."""
    return train_targets(training_set, config)


def load(
    tensors: Mapping[str, Array],
    project_config: ProjectConfig,
    config: ExemplarConfig = DEFAULT_CONFIG,
) -> ExemplarDetector:
    """Rebuild a detector from its tensors. `config` is not among them."""
    return ExemplarDetector.from_tensors(tensors, project_config, config)
