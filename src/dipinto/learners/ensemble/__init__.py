"""`--method auto`: `regions` for every class, plus a secondary learner where one helps.

docs/methods.md describes the selection.
"""

from collections.abc import Mapping

from dipinto.core.arrays import Array
from dipinto.core.config import ProjectConfig
from dipinto.learners.ensemble.config import DEFAULT_CONFIG, EnsembleConfig
from dipinto.learners.ensemble.detector import EnsembleDetector
from dipinto.learners.protocol import TrainingResult, TrainingSet


def learn(training_set: TrainingSet, config: EnsembleConfig = DEFAULT_CONFIG) -> TrainingResult:
    """Train a detector for each target."""
    # Imported here, because inference does not need the slow-to-import statistics libraries.
    from dipinto.learners.ensemble.selection import train_ensemble

    return train_ensemble(training_set, config)


def load(
    tensors: Mapping[str, Array],
    project_config: ProjectConfig,
    config: EnsembleConfig = DEFAULT_CONFIG,
) -> EnsembleDetector:
    """Rebuild a detector from its tensors. `config` is not among them."""
    return EnsembleDetector.from_tensors(tensors, project_config, config)
