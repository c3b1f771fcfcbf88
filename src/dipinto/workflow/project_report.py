"""Writing of a project's `report.html`."""

from collections.abc import Sequence
from pathlib import Path

from dipinto.learners.protocol import Figure
from dipinto.reporting.report import render_report
from dipinto.store.schema.layout import REPORT_FILE
from dipinto.utils.files import write_bytes
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD
from dipinto.workflow.export import make_image_loader
from dipinto.workflow.project import Project


def write_project_report(project: Project, figures: Sequence[Figure] = ()) -> Path:
    """Write the report of the current training, with the learner's `figures`. Returns its path."""
    html = render_report(
        title=project.path.resolve().name,
        summary=project.summary,
        collection=project.collection,
        detections=project.annotate(min_score=0),
        load_image=make_image_loader(project),
        score_threshold=DEFAULT_SCORE_THRESHOLD,
        figures=figures,
    )
    path = project.path / REPORT_FILE
    write_bytes(path, html.encode(errors="replace"))
    return path
