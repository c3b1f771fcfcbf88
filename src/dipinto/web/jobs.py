"""Background jobs: each runs on its own thread, and a page polls its progress."""

import logging
import os
import secrets
import shutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dipinto.utils.errors import InputError
from dipinto.utils.progress import report_progress
from dipinto.workflow.regression_checks import TrainingLossError

MAX_FINISHED_JOBS = 12  # retained with their results and files
MAX_RUNNING_JOBS = 4


@dataclass(frozen=True)
class Redirect:
    """The result of a job that ends on another page."""

    url: str


@dataclass
class Job:
    """One background job. `kind` selects the page that shows its result."""

    id: str
    kind: str
    title: str
    directory: Path  # deleted when the job is evicted
    progress: tuple[str, int, int] = ("Starting", 0, 0)  # step, completed count, total count
    is_finished: bool = False
    error: str = ""
    losses: Sequence[str] = ()  # from a `TrainingLossError`
    result: Any = None

    @property
    def url(self) -> str:
        """The page that shows the job's progress, and then its result."""
        return f"/jobs/{self.id}"


class JobManager:
    """Holds the running jobs and the most recent finished ones."""

    def __init__(self, temporary_directory: Path) -> None:
        self._temporary_directory, self._lock = temporary_directory, threading.Lock()
        self._jobs: dict[str, Job] = {}

    def get_job(self, job_id: str) -> Job:
        """Return the job `job_id`. Raises `InputError` if it is unknown or was evicted."""
        if job := self._jobs.get(job_id):
            return job
        raise InputError(f"job {job_id!r} is unknown or has expired: start it again")

    def list_running(self, kind: str | None = None) -> list[Job]:
        """Return the unfinished jobs of `kind`, or of all kinds."""
        jobs = list(self._jobs.values())
        return [job for job in jobs if not job.is_finished and kind in (None, job.kind)]

    def start_job(self, kind: str, title: str, function: Callable[[Path], Any]) -> Job:
        """Call `function` with the new job's directory, on a new thread."""
        with self._lock:
            # Trainings run one at a time, and may follow verdicts that are already stored.
            if kind != "learn" and len(self.list_running()) >= MAX_RUNNING_JOBS:
                raise InputError(f"{MAX_RUNNING_JOBS} jobs are running: wait for one to finish")
            finished_jobs = [job for job in self._jobs.values() if job.is_finished]
            for expired_job in finished_jobs[:-MAX_FINISHED_JOBS]:
                shutil.rmtree(self._jobs.pop(expired_job.id).directory, ignore_errors=True)
            job_id = secrets.token_hex(8)
            job = Job(job_id, kind, title, self._temporary_directory / job_id)
            job.directory.mkdir()
            self._jobs[job_id] = job
        threading.Thread(target=_run_job, args=(job, function), daemon=True).start()
        return job


def _run_job(job: Job, function: Callable[[Path], Any]) -> None:
    def update_progress(step: str, completed_count: int, total_count: int) -> None:
        job.progress = step, completed_count, total_count

    try:
        with report_progress(update_progress):
            job.result = function(job.directory)
    except TrainingLossError as error:
        job.error, job.losses = str(error), error.losses
    except (InputError, OSError) as error:
        job.error = str(error).replace(f"{job.directory}{os.sep}", "")
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed", job.title)
        job.error = f"unexpected error (the server's log has the traceback): {error!r}"
    finally:
        job.is_finished = True
