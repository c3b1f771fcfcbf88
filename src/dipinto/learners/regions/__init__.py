"""The `regions` learner: weakly supervised detection on frozen DINOv2 features, with SAM 2.

docs/regions.md lists the stages and their files. Throughout the package:

- Boxes are normalized xyxy, in [0, 1], unless they are in a protocol type, which uses pixels.
- A class is a base target (not a pose or style) that has enough records. `target_indices` maps a
  class index to its index in `TrainingSet.targets`.
- A map over an image's patches is flattened row by row, as (patches,).
"""

from collections.abc import Mapping

from dipinto.core.arrays import Array
from dipinto.core.config import ProjectConfig
from dipinto.learners.protocol import TrainingResult, TrainingSet
from dipinto.learners.regions.config import DEFAULT_CONFIG, RegionsConfig
from dipinto.learners.regions.detector import RegionsDetector


def learn(training_set: TrainingSet, config: RegionsConfig = DEFAULT_CONFIG) -> TrainingResult:
    """Train a detector for each target."""
    # Imported here, because inference does not need the slow-to-import statistics libraries.
    from dipinto.learners.regions.localization import localize_classes
    from dipinto.learners.regions.training import train_from_localization

    return train_from_localization(training_set, localize_classes(training_set, config), config)


def load(
    tensors: Mapping[str, Array],
    project_config: ProjectConfig,
    config: RegionsConfig = DEFAULT_CONFIG,
) -> RegionsDetector:
    """Rebuild a detector from its tensors. `config` is not among them."""
    return RegionsDetector.from_tensors(tensors, project_config, config)
