"""`demo`: generate a synthetic collection, train on its captions and evaluate the result."""

from dataclasses import dataclass
from pathlib import Path

from dipinto.core.config import ProjectConfig
from dipinto.drawn import draw_collection
from dipinto.utils.errors import InputError
from dipinto.utils.files import is_vacant, write_bytes
from dipinto.workflow.evaluate import Evaluation, evaluate
from dipinto.workflow.learn import learn
from dipinto.workflow.project import Project

TRAINING_RECORD_COUNT, UNSEEN_RECORD_COUNT = 64, 12  # a record has 2.5 images on average
MARKER_FILE = ".dipinto-demo"  # identifies a demo directory; empty until generation completes


@dataclass(frozen=True)
class DemoResult:
    """The demo's project, and its evaluation against the ground truth."""

    project: Project
    own: Evaluation  # on the training images
    unseen: Evaluation  # on held-out images, without captions


def demo(folder: str | Path = "dipinto-demo", *, method: str = ProjectConfig.method) -> DemoResult:
    """Run the demo in a new or empty directory, or rerun it in one that it created."""
    directory = Path(folder)
    marker_path = directory / MARKER_FILE
    if not marker_path.is_file() and not is_vacant(directory):
        raise InputError(f"{directory} exists and is not the demo's: give a new or empty directory")
    if not marker_path.is_file() or not marker_path.stat().st_size:
        write_bytes(marker_path, b"")
        draw_collection(directory, records=TRAINING_RECORD_COUNT, unseen=UNSEEN_RECORD_COUNT)
        write_bytes(marker_path, b"drawn\n")
    project = learn(
        directory / "learn" / "captions.csv",
        directory / "project",
        names=directory / "names.txt",
        method=method,
        force=True,  # another `method` may learn fewer classes
    )
    own_detections = project.annotate(min_score=0)
    unseen_detections = project.annotate(directory / "unseen", min_score=0)
    return DemoResult(
        project,
        evaluate(own_detections, directory / "truth-learn.csv"),
        evaluate(unseen_detections, directory / "truth-unseen.csv"),
    )
