"""Annotation of uploaded images, for the pages and as a JSON API. None joins the collection."""

import secrets
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import polars as pl
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from dipinto.core.detections import Detections
from dipinto.core.images import LazyImage, open_image
from dipinto.utils.errors import InputError, UnreadableImageError
from dipinto.web.context import (
    PAGE_SIZE,
    Context,
    Offset,
    Score,
    Upload,
    build_csv_response,
    build_url,
)
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD
from dipinto.workflow.project import Project

router, api_router = APIRouter(), APIRouter()

_IMAGE_BODY = {
    "required": True,
    "description": "The bytes of an image file",
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}
_ERROR_RESPONSE = {
    "description": "The cause of the error",
    "content": {"text/plain": {"schema": {"type": "string"}}},
}


class Box(BaseModel):
    """A detection. Corners are in pixels of the upright image, from its top left corner."""

    label: str
    score: float = Field(description="The probability that this box is right")
    x0: float
    y0: float
    x1: float
    y1: float
    pose: str = Field(description="Empty if it has none")


class Annotation(BaseModel):
    """An image's size after Exif orientation, and its detections by descending score."""

    width: int
    height: int
    boxes: list[Box]


async def _read_body(request: Request) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_read_body)]


@api_router.post(
    "/api/annotate",
    operation_id="annotate",
    openapi_extra={"requestBody": _IMAGE_BODY},
    responses={"4XX": _ERROR_RESPONSE},
)
def annotate_image(
    context: Context, content: Body, min_score: Score = DEFAULT_SCORE_THRESHOLD
) -> Annotation:
    """Detect the project's names in one image. The image is not kept."""
    with tempfile.TemporaryDirectory(dir=context.temporary_directory) as directory:
        (path := Path(directory) / "upload").write_bytes(content)
        upload = _annotate_files(context.review.get_index().project, {"the image": path})
    (image,) = upload.images.values()
    table = upload.detections.table.filter(pl.col("score") >= min_score)
    rows = table.sort("score", descending=True).to_dicts()
    return Annotation(width=image.width, height=image.height, boxes=[Box(**row) for row in rows])


@router.post("/uploads")
def add_upload(context: Context, content: Body, name: str, batch: str = "") -> dict[str, str]:
    """Add the file in the request body to `batch`, or to a new batch."""
    if not batch:
        context.pending_uploads[batch := secrets.token_hex(8)] = []
        (context.temporary_directory / batch).mkdir()
    if (names := context.pending_uploads.get(batch)) is None:
        raise InputError(f"batch {batch!r} is unknown")
    (context.temporary_directory / batch / str(len(names))).write_bytes(content)
    names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return {"batch": batch}


@router.post("/annotate")
def start_annotation(context: Context, batch: str) -> dict[str, str]:
    """Start annotating the files of `batch`."""
    if (names := context.pending_uploads.pop(batch, None)) is None:
        raise InputError(f"batch {batch!r} is unknown")

    def run_annotation(job_directory: Path) -> Upload:
        directory = (context.temporary_directory / batch).rename(job_directory / batch)
        paths = {name: directory / str(index) for index, name in enumerate(names)}
        return _annotate_files(context.review.get_index().project, paths)

    title = f"Annotating {names[0]}" if len(names) == 1 else f"Annotating {len(names)} files"
    return {"url": context.jobs.start_job("annotate", title, run_annotation).url}


@router.get("/uploads/{job_id}")
def show_uploads(context: Context, job_id: str, start: Offset = 0, csv: bool = False) -> Response:
    """Show the images that a job annotated, or return their boxes as CSV."""
    upload = context.get_upload(job_id)
    table = upload.detections.table.filter(pl.col("score") >= DEFAULT_SCORE_THRESHOLD)
    if csv:
        return build_csv_response(table, "boxes")
    images = list(upload.images.values())
    if len(images) == 1 and not upload.detections.skipped:
        return RedirectResponse(build_url("/picture", upload=job_id, image=images[0].name), 303)
    return context.render_page(
        "uploads",
        job_id=job_id,
        images=images[start : start + PAGE_SIZE],
        start=start,
        total_count=len(images),
        boxes_by_image=table.rows_by_key("image", named=True),
        skipped=upload.detections.skipped,
    )


def _annotate_files(project: Project, paths: Mapping[str, Path]) -> Upload:
    """Annotate the readable files of `paths`. Results and errors have its keys as image names."""
    images: dict[str, LazyImage] = {}
    skipped = []
    for name, path in paths.items():
        try:
            image = open_image(path, name)
            image.load(16, 16)  # decode here, so that the error for a corrupt file reports `name`
            images[name] = image
        except UnreadableImageError as error:
            skipped.append((name, error.reason))
    if not images:
        raise InputError(": ".join(skipped[0]))
    table = project.annotate([paths[name] for name in images], min_score=0).table
    names = {path.as_posix(): name for name, path in paths.items()}
    table = table.with_columns(pl.col("image").replace(names))
    return Upload(images, Detections(table, tuple(skipped)))
