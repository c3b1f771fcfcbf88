"""Learn object detectors and labeled boxes from captioned images."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dipinto.core.detections import Detections as Detections
    from dipinto.utils.errors import InputError as InputError
    from dipinto.workflow.demo import demo as demo
    from dipinto.workflow.evaluate import evaluate as evaluate
    from dipinto.workflow.find import find as find
    from dipinto.workflow.inspect import inspect as inspect
    from dipinto.workflow.learn import learn as learn
    from dipinto.workflow.project import Project as Project
    from dipinto.workflow.project import open as open  # noqa: A004
    from dipinto.workflow.review import review as review
    from dipinto.workflow.rollback import rollback as rollback
    from dipinto.workflow.update import update as update
    from dipinto.workflow.words import poses as poses
    from dipinto.workflow.words import words as words

# Imported lazily, so that `dipinto --help` imports no numerical library.
_MODULES_BY_NAME = {
    "Detections": "core.detections",
    "InputError": "utils.errors",
    "Project": "workflow.project",
    "demo": "workflow.demo",
    "evaluate": "workflow.evaluate",
    "find": "workflow.find",
    "inspect": "workflow.inspect",
    "learn": "workflow.learn",
    "open": "workflow.project",
    "poses": "workflow.words",
    "review": "workflow.review",
    "rollback": "workflow.rollback",
    "update": "workflow.update",
    "words": "workflow.words",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'dipinto' has no attribute {name!r}")
    return getattr(import_module(f"dipinto.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES_BY_NAME)
