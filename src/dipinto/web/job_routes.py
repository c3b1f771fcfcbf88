"""Routes that start a training, relocate the images, and show or poll any job."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from dipinto.web.context import AppContext, Context, build_url
from dipinto.web.jobs import Redirect
from dipinto.workflow.regression_checks import TrainingLossError
from dipinto.workflow.review.image_root import set_image_root

router = APIRouter()


@router.post("/learn")
def start_training(context: Context, force: bool = False) -> dict[str, str]:
    """Start a retraining, unless one is already running."""

    def run_training(_job_directory: Path) -> object:
        with context.training_lock:
            return context.review.learn(force=force).changes

    if running_jobs := context.jobs.list_running("learn"):
        return {"url": running_jobs[0].url}
    return {"url": context.jobs.start_job("learn", "Learning again", run_training).url}


@router.post("/image-root")
def relocate_images(context: Context, directory: str) -> dict[str, str]:
    """Point the project at the directory that its images have moved to."""
    set_image_root(context.review.get_index(), Path(directory.strip().strip('"')).expanduser())
    return {"message": "The pictures were found."}


@router.get("/jobs/{job_id}")
def show_job(context: Context, job_id: str) -> Response:
    """Show a job's progress or, once it has finished, its result."""
    job = context.jobs.get_job(job_id)
    if isinstance(job.result, Redirect):
        return RedirectResponse(job.result.url, 303)
    if job.kind == "annotate" and job.result:
        return RedirectResponse(f"/uploads/{job.id}", 303)
    return context.render_page("job", job=job, state=context.review.get_state())


@router.get("/jobs/{job_id}/progress")
def get_job_progress(context: Context, job_id: str) -> dict[str, Any]:
    """Return the values that the progress page polls."""
    job = context.jobs.get_job(job_id)
    return dict(zip(("step", "done", "total"), job.progress, strict=True), finished=job.is_finished)


def start_class_training(context: AppContext, name: str | None, removed_label: str = "") -> str:
    """Start a retraining that ends on the page of the class `name`, if any. Returns its URL.

    The loss of `removed_label` needs no confirmation.
    """

    def run_training(_job_directory: Path) -> Redirect:
        with context.training_lock:
            try:
                context.review.learn()
            except TrainingLossError as error:
                if not all(f"name {removed_label!r}:" in loss for loss in error.losses):
                    raise
                context.review.learn(force=True)
        return Redirect(build_url("/name", name=name) if name else "/")

    return context.jobs.start_job("learn", f"Learning {name or 'again'}", run_training).url
