"""Search of the collection's images by their detections and captions."""

from typing import Any

import polars as pl
from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from dipinto.retrieval.query import describe_query, list_terms
from dipinto.utils.errors import InputError
from dipinto.web.context import PAGE_SIZE, Context, Offset, slice_page
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD
from dipinto.workflow.review.image_search import search_collection_images

router = APIRouter()


@router.get("/search")
def show_search_results(
    context: Context, shows: str = "", caption: str = "", start: Offset = 0
) -> HTMLResponse:
    """Show the images that match the label query `shows` and the phrases of `caption`."""
    state = context.review.get_state()
    counts = state.count_detections()
    form_values: dict[str, Any] = {
        "query": {"shows": shows, "caption": caption},
        "labels": sorted(counts, key=lambda label: (-counts[label].box_count, label)),
        "index": state.index,
    }
    try:
        result = search_collection_images(state, shows, caption, DEFAULT_SCORE_THRESHOLD)
    except InputError as error:
        return context.render_page("search", 400, error=str(error), **form_values)
    page_images = result.images["image"].slice(start, PAGE_SIZE)
    boxes = result.boxes.filter(pl.col("image").is_in(page_images.implode()))
    return context.render_page(
        "search",
        200,
        error="",
        query_description=describe_query(result.query),
        phrases=result.phrases,
        boxes_by_image=boxes.rows_by_key("image", named=True, include_key=True),
        required_labels=list(dict.fromkeys(term.label for term in list_terms(result.query))),
        **slice_page(result.images, start),
        **form_values,
    )
