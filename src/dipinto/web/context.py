"""State and helpers that all routes share: the review, the jobs and the templates."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import polars as pl
from fastapi import Depends, Query, Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from dipinto.core.detections import CORNERS, Detections
from dipinto.core.images import LazyImage
from dipinto.exports.csv import format_csv
from dipinto.utils.errors import InputError
from dipinto.web.jobs import JobManager
from dipinto.web.security import MAX_BODY_BYTES
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD
from dipinto.workflow.review import Review
from dipinto.workflow.review.image_root import is_root_missing

PAGE_SIZE = 48  # crops or images
EXCERPT_LENGTH, EXCERPT_LEAD = 200, 60  # characters of a caption, and those before its first match


@dataclass(frozen=True)
class Upload:
    """Uploaded images, by name, and their detections."""

    images: dict[str, LazyImage]
    detections: Detections


class AppContext:
    """The server-side state of one project."""

    def __init__(self, review: Review, temporary_directory: Path) -> None:
        self.review, self.jobs = review, JobManager(temporary_directory)
        self.temporary_directory, self.training_lock = temporary_directory, threading.Lock()
        self.pending_uploads: dict[str, list[str]] = {}  # the file names of each batch
        self._templates = Environment(
            loader=PackageLoader("dipinto.web"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.globals |= {
            "build_url": build_url,
            "format_box": format_box,
            "shorten_segments": shorten_segments,
            "score_threshold": DEFAULT_SCORE_THRESHOLD,
            "page_size": PAGE_SIZE,
            "max_body_bytes": MAX_BODY_BYTES,
            "project_name": review.path.resolve().name,
        }
        # Opening an image hashes its whole file, which is too slow to repeat for every crop.
        self._open_cached_image = lru_cache(4096)(
            lambda image_name, _content_key: review.get_index().open_image(image_name)
        )

    def render_page(
        self, template_name: str, status_code: int = 200, **values: Any
    ) -> HTMLResponse:
        """Render the template `template_name`.html with `values`."""
        template = self._templates.get_template(f"{template_name}.html")
        values |= {"is_training": bool(self.jobs.list_running("learn")), "missing_root": None}
        with suppress(InputError, OSError):  # the page may be reporting that very error
            if is_root_missing(index := self.review.get_index()):
                values["missing_root"] = index.collection.root
        return HTMLResponse(template.render(**values), status_code)

    def describe_step(self, step: int) -> dict[str, Any]:
        """Return the fields that every response to a stored, undone or redone step has."""
        return {"step": step, "warning": self.review.annotations_error}

    def open_image(self, image_name: str, upload_id: str = "") -> LazyImage:
        """Open a collection image or an upload. No request can open any other file."""
        if upload_id:
            if uploaded_image := self.get_upload(upload_id).images.get(image_name):
                return uploaded_image
            raise InputError(f"job {upload_id!r} has no image {image_name!r}")
        content_key = self.review.get_index().get_entry(image_name).content_key
        image: LazyImage = self._open_cached_image(image_name, content_key)
        return image

    def get_upload(self, job_id: str) -> Upload:
        """Return the upload that the job `job_id` annotated."""
        if isinstance(result := self.jobs.get_job(job_id).result, Upload):
            return result
        raise InputError(f"job {job_id!r} has no uploaded image")


async def _get_context(request: Request) -> AppContext:
    context: AppContext = request.app.state.context
    return context


Context = Annotated[AppContext, Depends(_get_context)]
Offset = Annotated[int, Query(ge=0, le=10**9)]  # a row index
Score = Annotated[float, Query(ge=0, le=1)]


def build_url(path: str, /, **query: object) -> str:
    """Return `path` with a query string of the non-empty values of `query`."""
    encoded = urlencode({k: v for k, v in query.items() if v not in ("", None)}, doseq=True)
    return f"{path}?{encoded}" if encoded else path


def format_box(row: Mapping[str, Any]) -> str:
    """Format the corners of `row` as the URL parameter "x0,y0,x1,y1"."""
    return ",".join(f"{row[corner]:.2f}".rstrip("0").rstrip(".") for corner in CORNERS)


def parse_box(text: str) -> tuple[float, float, float, float]:
    """Parse the output of `format_box`. Raises `InputError` for an invalid or empty box."""
    try:
        x0, y0, x1, y1 = map(float, text.split(","))
        if 0 <= x0 < x1 < 1e9 and 0 <= y0 < y1 < 1e9:
            return x0, y0, x1, y1
    except ValueError:
        pass
    raise InputError(f"box must be x0,y0,x1,y1 with 0 <= x0 < x1 and 0 <= y0 < y1, got {text!r}")


def slice_page(table: pl.DataFrame, start: int) -> dict[str, Any]:
    """Return the template values for the page of `table` that begins at row `start`."""
    rows = table.slice(start, PAGE_SIZE).to_dicts()
    return {"rows": rows, "start": start, "total_count": table.height}


def shorten_segments(segments: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Cut the result of `CollectionIndex.split_caption` to an excerpt that has its first match."""
    offsets = [0, *accumulate(len(text) for text, _ in segments)]
    match_offset = next((offsets[i] for i, (_, kind) in enumerate(segments) if kind == "match"), 0)
    start = max(0, min(match_offset - EXCERPT_LEAD, offsets[-1] - EXCERPT_LENGTH))
    end = start + EXCERPT_LENGTH
    excerpt = [
        (text[max(start - offset, 0) : max(end - offset, 0)], kind)
        for offset, (text, kind) in zip(offsets, segments, strict=False)
    ]
    excerpt = [("…" * (start > 0), ""), *excerpt, ("…" * (end < offsets[-1]), "")]
    return [segment for segment in excerpt if segment[0]]


def build_csv_response(table: pl.DataFrame, file_stem: str) -> Response:
    """Return `table` as a download. Excel needs the byte-order mark to decode it as UTF-8."""
    headers = {"Content-Disposition": f'attachment; filename="{file_stem}.csv"'}
    return Response(format_csv(table).encode("utf-8-sig"), media_type="text/csv", headers=headers)
