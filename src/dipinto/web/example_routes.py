"""Search by example boxes or by text, and saving the marked results as a class.

The URL holds a search's whole state, so it survives a restart, and Back takes back a mark.
"""

from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Depends, Query
from fastapi.responses import HTMLResponse

from dipinto.core.detections import CORNERS
from dipinto.store.review_labels import ACCEPTED, REJECTED
from dipinto.utils.errors import InputError
from dipinto.web.context import AppContext, Context, Offset, build_url, parse_box, slice_page
from dipinto.web.image_routes import compute_crop_size
from dipinto.web.job_routes import start_class_training
from dipinto.web.jobs import Redirect
from dipinto.workflow.box_joins import RIGHT_SUFFIX, compute_intersection_area, join_by_iou
from dipinto.workflow.review.collection_index import CollectionIndex
from dipinto.workflow.review_labels import COVER_IOU_THRESHOLD

router = APIRouter()

MARK_SCHEMA = {
    **dict.fromkeys(("mark", "verdict", "image", "upload"), pl.String),
    **dict.fromkeys(CORNERS, pl.Float64),
}


@dataclass(frozen=True)
class Search:
    """A query. A mark is "x0,y0,x1,y1,upload,image", with an empty upload in the collection."""

    accept: tuple[str, ...]
    reject: tuple[str, ...]
    text: str  # ranks the results until a box is accepted

    def parse_marks(self) -> pl.DataFrame:
        """Return the rejected and then the accepted marks, in the columns of `MARK_SCHEMA`."""
        rows = []
        for verdict, marks in ((REJECTED, self.reject), (ACCEPTED, self.accept)):
            for mark in marks:
                if len(fields := mark.split(",", 5)) < 6:
                    raise InputError(f"a mark must be x0,y0,x1,y1,upload,image, got {mark!r}")
                rows.append((mark, verdict, fields[5], fields[4], *parse_box(",".join(fields[:4]))))
        return pl.DataFrame(rows, MARK_SCHEMA, orient="row")


def _parse_search(
    accept: Annotated[tuple[str, ...], Query()] = (),
    reject: Annotated[tuple[str, ...], Query()] = (),
    text: str = "",
) -> Search:
    return Search(tuple(dict.fromkeys(accept)), tuple(dict.fromkeys(reject)), text.strip())


SearchQuery = Annotated[Search, Depends(_parse_search)]


@router.post("/similar")
def start_search(context: Context, search: SearchQuery, name: str = "") -> dict[str, str]:
    """Start a search as a job, because the first one may compute every image's features."""

    def run_search(_job_directory: Path) -> Redirect:
        _rank_boxes(context, context.review.get_index(), search)
        return Redirect(build_url("/similar", **asdict(search), name=name))

    return {"url": context.jobs.start_job("similar", "Searching the pictures", run_search).url}


@router.get("/similar")
def show_results(
    context: Context, search: SearchQuery, name: str = "", start: Offset = 0
) -> HTMLResponse:
    """Show the marked boxes, and one page of the best boxes that have no mark."""
    state, marks = context.review.get_state(), search.parse_marks()
    ranked = _rank_boxes(context, state.index, search)
    return context.render_page(
        "similar",
        **slice_page(_drop_marked_boxes(ranked, marks), start),
        query=asdict(search) | {"name": name},
        marks=marks.sort("verdict", maintain_order=True).to_dicts(),
        entries=state.index.entries,
        labels=sorted(state.labels, key=str.casefold),
        crop_size=compute_crop_size(marks.filter(verdict=ACCEPTED) if search.accept else ranked),
    )


@router.post("/similar/save")
def save_search(context: Context, search: SearchQuery, name: str) -> dict[str, Any]:
    """Store the marks as review labels of `name`, and start a training that ends on its page."""
    marks = search.parse_marks().filter(upload="").with_columns(label=pl.lit(name))
    if ACCEPTED not in marks["verdict"]:
        raise InputError("a name needs at least one accepted box in the collection's pictures")
    step = context.review.store_labels(marks.to_dicts())
    return context.describe_step(step) | {"url": start_class_training(context, name)}


def _drop_marked_boxes(ranked: pl.DataFrame, marks: pl.DataFrame) -> pl.DataFrame:
    """Drop the boxes that match a mark, and those that lie mostly inside an accepted one."""
    rows, marks = ranked.with_row_index("row"), marks.filter(upload="")
    is_part = compute_intersection_area("", RIGHT_SUFFIX) > compute_intersection_area("", "") / 2
    parts = join_by_iou(rows, marks.filter(verdict=ACCEPTED), 0).filter(is_part)
    marked = pl.concat([parts, join_by_iou(rows, marks, COVER_IOU_THRESHOLD)])
    return rows.join(marked, "row", "anti", maintain_order="left").drop("row")


@lru_cache(2)  # serves the page after its job, and its further pages
def _rank_boxes(context: AppContext, index: CollectionIndex, search: Search) -> pl.DataFrame:
    # Imported here because they load the pretrained models' runtime.
    from dipinto.retrieval.similarity import RESULT_SCHEMA
    from dipinto.retrieval.text_search import search_by_text
    from dipinto.workflow.review.example_search import search_by_examples

    if search.text and not search.accept:
        cache, config = index.project.store.cache, index.project.summary.config
        return search_by_text(search.text, list(index.entries), index.open_image, cache, config)
    if not search.accept:
        return pl.DataFrame(schema=RESULT_SCHEMA)
    accepted, rejected = (
        [
            (context.open_image(row["image"], row["upload"]), [row[corner] for corner in CORNERS])
            for row in search.parse_marks().filter(verdict=verdict).to_dicts()
        ]
        for verdict in (ACCEPTED, REJECTED)
    )
    return search_by_examples(index, accepted, rejected)
