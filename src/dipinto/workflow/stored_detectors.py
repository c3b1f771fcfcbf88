"""Loading of a training's detectors."""

from collections.abc import Iterable
from functools import partial

from dipinto.core.provenance import Run
from dipinto.learners.registry import load_detector
from dipinto.store.project import ProjectStore
from dipinto.workflow.calibrated_detector import CalibratedDetector


def load_detectors(store: ProjectStore, runs: Iterable[Run]) -> list[CalibratedDetector]:
    """Load the detectors of `runs`, which belong to the current training of `store`."""
    config, detectors = store.load_summary().config, []
    for run in runs:
        if run.has_detector:
            target_count = len(run.class_results)
            parse = partial(load_detector, run.method, settings=config, target_count=target_count)
            detectors.append(CalibratedDetector(run, store.load_tensors(run.name, parse)))
    return detectors
