"""Lookup of learners by method name. Each is imported on first use."""

from collections.abc import Mapping
from importlib import import_module
from typing import cast

from dipinto.core.arrays import Array
from dipinto.core.config import ProjectConfig
from dipinto.learners.protocol import Detector, Learner
from dipinto.learners.tensors import validate_range


def load_detector(
    method: str, tensors: Mapping[str, Array], settings: ProjectConfig, target_count: int
) -> Detector:
    """Load a stored detector. Raises `ValueError` for an invalid tensor or target index."""
    detector = get_learner(method).load(tensors, settings)
    for key, indices in detector.get_target_indices().items():
        validate_range(key, indices, 0, target_count - 1)
    return detector


def get_learner(method: str) -> Learner:
    """Import the package that implements `method`."""
    package = "ensemble" if method == "auto" else method
    return cast(Learner, import_module(f"dipinto.learners.{package}"))
