"""The listing pages: classes, one class's detections and counts, and caption mismatches."""

from typing import Literal

import polars as pl
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from dipinto.web.context import PAGE_SIZE, Context, Offset, Score, build_csv_response, slice_page
from dipinto.web.image_routes import compute_crop_size
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD
from dipinto.workflow.review.state import DetectionCounts

router = APIRouter()

CARD_WIDTH, CARD_HEIGHT = 660, 220  # pixels, shared by the sample crops of one class
MAX_SAMPLES_PER_CARD = 4
MAX_SUGGESTED_VALUES = 100  # per catalogue column
MAX_CHART_ROWS = 60


@router.get("/")
def show_classes(context: Context) -> HTMLResponse:
    """Show each class with its samples and metrics, or with the reason why it was not learnt."""
    state = context.review.get_state()
    counts = state.count_detections()
    top_detections = (
        state.filter_detections(None, None, DEFAULT_SCORE_THRESHOLD, {})
        .group_by("label", maintain_order=True)
        .head(MAX_SAMPLES_PER_CARD)
    )
    cards = []
    for label in sorted(state.labels, key=str.casefold):
        results = [result for result in state.index.project.outcomes if result.name == label]
        learnt_results = [result for result in results if result.learnt]
        samples = top_detections.filter(label=label)
        width, height = compute_crop_size(samples)
        sample_count = min(round(CARD_WIDTH / CARD_HEIGHT * height / width), MAX_SAMPLES_PER_CARD)
        cards.append(
            {
                "label": label,
                "is_learnt": bool(learnt_results),
                "class_result": next(iter(learnt_results or results), None),
                "poses": list(dict.fromkeys(r.pose for r in learnt_results if r.pose)),
                "counts": counts.get(label, DetectionCounts()),
                "samples": samples.head(sample_count).to_dicts(),
                "crop_size": (CARD_WIDTH // sample_count, CARD_HEIGHT),
            }
        )
    return context.render_page("classes", cards=cards, index=state.index)


@router.get("/name")
def show_detections(
    context: Context,
    name: str,
    pose: str = "",
    min_score: Score = DEFAULT_SCORE_THRESHOLD,
    column: str = "",
    value: str = "",
    start: Offset = 0,
) -> HTMLResponse:
    """Show one page of a class's crops, by descending score."""
    state = context.review.get_state()
    index = state.index
    where = {column: value} if column and value.strip() else {}
    ranked = context.review.finds(name, pose=pose or None, min_score=0, where=where)
    detections = ranked.filter(pl.col("score") >= min_score)
    label = index.resolve_label(name)
    results = [result for result in index.project.outcomes if result.name == label]
    poses = {pose, *state.poses_by_label.get(label, ())}
    return context.render_page(
        "detections",
        **slice_page(detections, start),
        query={
            "name": label,
            "pose": pose,
            "min_score": min_score,
            "column": column,
            "value": value,
        },
        # A class with few detections gains most from the review of its next best.
        weak_rows=ranked.head(PAGE_SIZE).slice(detections.height).to_dicts(),
        class_results=results,
        poses=sorted(poses - {""}),
        columns=index.column_names,
        crop_size=compute_crop_size(detections if detections.height else ranked),
        state=state,
        has_verdicts=label in state.review_labels["label"],
    )


@router.get("/counts")
def show_counts(context: Context, name: str, column: str = "", csv: bool = False) -> Response:
    """Show a class's counts by the values of a catalogue column, or return them as CSV."""
    index = context.review.get_index()
    column = column or next(iter(index.column_names), "")
    counts = context.review.count_by_column(name, column)
    if csv:
        return build_csv_response(counts, "counts")
    return context.render_page(
        "counts",
        query={"name": index.resolve_label(name), "column": column},
        columns=index.column_names,
        value_count=counts.height,
        rows=counts.join(
            counts.top_k(MAX_CHART_ROWS, by=["records_with_name", "records"]),
            "value",
            "semi",
            maintain_order="left",
        ).to_dicts(),
    )


@router.get("/values")
def list_column_values(context: Context, column: str) -> list[str]:
    """Return the most frequent values of a catalogue column."""
    values = context.review.get_index().get_column(column).rename("value")
    value_counts = values.filter(values != "").value_counts(sort=True)
    return sorted(value_counts["value"].head(MAX_SUGGESTED_VALUES))


@router.get("/missed")
def show_mismatches(
    context: Context,
    which: Literal["unnamed", "doubtful", "unfound"] = "unnamed",
    start: Offset = 0,
    csv: bool = False,
) -> Response:
    """Show the detections that no caption mentions, or the mentions with no detection."""
    unnamed, is_confident = context.review.unnamed(), pl.col("score") >= DEFAULT_SCORE_THRESHOLD
    tables = {
        "unnamed": unnamed.filter(is_confident),
        "doubtful": unnamed.filter(~is_confident),
        "unfound": context.review.unfound(),
    }
    if csv:
        return build_csv_response(tables[which], which)
    return context.render_page(
        "mismatches",
        **slice_page(tables[which], start),
        table_name=which,
        row_counts={table_name: table.height for table_name, table in tables.items()},
        state=context.review.get_state(),
    )
