"""Routes for exports, CSV downloads and the import of review labels."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import FileResponse

from dipinto.core.plaintext import sanitize_file_name
from dipinto.core.rights import classify_column
from dipinto.exports.destination import METADATA_DIRECTORY
from dipinto.store.review_labels import MOVED
from dipinto.utils.errors import InputError
from dipinto.web.context import Context, Score, build_csv_response
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD
from dipinto.workflow.export import DIRECTORY_FORMATS, FILE_FORMATS, ExportResult

router = APIRouter()


@router.get("/export")
def show_exports(context: Context) -> Response:
    """Show the download page."""
    state = context.review.get_state()
    column_names = state.index.collection.get_column_names()
    return context.render_page(
        "export",
        reviewed_count=(state.review_labels["verdict"] != MOVED).sum(),
        columns=[name for name in column_names if not classify_column(name)],
    )


@router.post("/export")
def start_export(
    context: Context,
    format: str,  # noqa: A002
    min_score: Score = DEFAULT_SCORE_THRESHOLD,
    columns: Annotated[list[str] | None, Query()] = None,
    base_url: str = "",
    flip: bool = False,
) -> dict[str, str]:
    """Start an export to a single file. Directory formats are zipped."""

    def run_export(job_directory: Path) -> ExportResult:
        suffix = "" if format in DIRECTORY_FORMATS else ".json"
        path = job_directory / (sanitize_file_name(format) + suffix)
        result = context.review.get_index().project.export(
            format, path, min_score, base_url=base_url or None, flip=flip, columns=columns
        )
        return replace(result, path=_compress_directory(path) if path.is_dir() else path)

    if format not in FILE_FORMATS | DIRECTORY_FORMATS:
        raise InputError(f"unknown export format {format!r}")
    return {"url": context.jobs.start_job("export", f"Exporting as {format}", run_export).url}


@router.get("/jobs/{job_id}/file")
def download_export(context: Context, job_id: str) -> FileResponse:
    """Return the file that an export job wrote."""
    if not isinstance(result := context.jobs.get_job(job_id).result, ExportResult):
        raise InputError(f"job {job_id!r} has no exported file")
    return FileResponse(result.path, filename=result.path.name)


@router.get("/download/annotations.csv")
def download_annotations(context: Context, min_score: Score = DEFAULT_SCORE_THRESHOLD) -> Response:
    """Return the current detections as CSV."""
    return build_csv_response(context.review.finds(min_score=min_score), "annotations")


@router.get("/download/verdicts.csv")
def download_review_labels(context: Context) -> Response:
    """Return the current review labels as CSV."""
    return build_csv_response(context.review.verdicts(), "verdicts")


@router.post("/import")
async def start_import(context: Context, request: Request, name: str) -> dict[str, str]:
    """Start importing review labels from the CSV or COCO file in the request body."""
    content = await request.body()

    def run_import(job_directory: Path) -> object:
        (path := job_directory / sanitize_file_name(name)).write_bytes(content)
        return context.review.import_verdicts(path)

    return {"url": context.jobs.start_job("import", f"Importing {name}", run_import).url}


def _compress_directory(directory: Path) -> Path:
    zip_path = directory.with_suffix(".zip")
    with zipfile.ZipFile(zip_path, "w", strict_timestamps=False) as archive:
        for path in sorted(directory.rglob("*")):
            if METADATA_DIRECTORY not in path.parts:
                archive.write(path, path.relative_to(directory.parent))
    return zip_path
