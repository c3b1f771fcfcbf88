"""The box editor for one image, and the review actions that it sends."""

from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from fastapi import APIRouter, Path, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel

from dipinto.core.detections import CORNERS
from dipinto.store.review_labels import MOVED
from dipinto.web.context import Context, Offset, build_url, format_box, parse_box
from dipinto.web.image_routes import MAX_IMAGE_SIDE
from dipinto.web.job_routes import start_class_training
from dipinto.workflow.annotate import DEFAULT_SCORE_THRESHOLD

router = APIRouter()

MAX_LOW_SCORE_BOXES = 20  # per image, below the default threshold


class ReviewAction(BaseModel):
    """The body of POST /verdict. "accept" may come with a corrected label, box or pose."""

    action: Literal["accept", "reject"]
    image: str
    label: str
    xyxy: tuple[float, float, float, float]
    pose: str = ""
    version: list[int] = []  # of the image when the page showed it
    new_label: str | None = None
    new_xyxy: tuple[float, float, float, float] | None = None
    new_pose: str | None = None


@router.get("/picture")
def show_editor(
    context: Context,
    image: str = "",
    upload: str = "",
    label: str = "",
    box: str = "",
    draft: bool = False,
    review: bool = False,
    name: str = "",
    skip: Offset = 0,
) -> HTMLResponse:
    """Show an `image` of the collection, or of the job `upload`.

    `label` and `box` select a box, or with `draft` propose a new one. With `review`, the box is
    item `skip` of the queue for `name`.
    """
    state, entry = context.review.get_state(), None
    if upload:
        source = context.open_image(image, upload)
        table = context.get_upload(upload).detections.table.filter(image=image)
        size, content_key = (source.width, source.height), source.content_key
    else:
        entry = state.index.get_entry(image)
        table, size = state.detections.filter(image=image), entry.size or (0, 0)
        content_key = entry.content_key
    boxes, selected_index = _build_editor_boxes(table, label, box)
    if draft:
        selected_index = len(boxes)
        boxes.append({"label": label, "xyxy": parse_box(box), "pose": "", "origin": "draft"})
    review_labels = state.review_labels.filter(label=name) if name else state.review_labels
    return context.render_page(
        "editor",
        data={
            "image": image,
            "upload": upload,
            "size": size,
            "boxes": boxes,
            "version": state.get_version(image) if entry else [],
            "posesByLabel": state.poses_by_label,
            "selectedIndex": selected_index,
            "imageUrl": build_url("/image", image=image, upload=upload, v=content_key),
            "maxImageSide": MAX_IMAGE_SIDE,
            "queue": {"review": 1, "name": name, "skip": skip} if review else None,
        },
        label=label,
        entry=entry,
        index=state.index,
        labels=sorted(state.labels, key=str.casefold),
        reviewed_count=(review_labels["verdict"] != MOVED).sum(),
    )


@router.get("/boxes")
def list_boxes(context: Context, image: str, label: str = "", box: str = "") -> dict[str, Any]:
    """Return the current boxes of `image` and their version. `label` and `box` select one."""
    state = context.review.get_state()
    boxes, _ = _build_editor_boxes(state.detections.filter(image=image), label, box)
    return {"boxes": boxes, "version": state.get_version(image)}


@router.get("/review")
def show_queue_item(context: Context, name: str = "", skip: Offset = 0) -> Response:
    """Redirect to the editor for item `skip` of the review queue."""
    for row in context.review.queue(name or None).slice(skip, 1).to_dicts():
        selection = {"image": row["image"], "label": row["label"], "box": format_box(row)}
        url = build_url("/picture", **selection, review=1, name=name, skip=skip)
        return RedirectResponse(url, 303)
    return context.render_page("message", title="Nothing left to review", text="")


@router.post("/verdict")
def apply_review_action(context: Context, body: ReviewAction) -> dict[str, Any]:
    """Store a review label, and return its step and the resolved class label of its box."""
    detection = body.model_dump(include={"image", "label", "pose", "version"})
    detection |= dict(zip(CORNERS, body.xyxy, strict=True))
    if body.action == "reject":
        step = context.review.reject(detection)
    elif (body.new_xyxy, body.new_label, body.new_pose) == (None, None, None):
        step = context.review.accept(detection)
    else:
        xyxy = body.new_xyxy or body.xyxy
        step = context.review.adjust(detection, xyxy, body.new_label, body.new_pose)
    label = context.review.get_index().resolve_label(body.new_label or body.label)
    return context.describe_step(step) | {"label": label}


@router.post("/steps/{step}/{action}")
def change_step(
    context: Context, step: Annotated[int, Path(ge=0, lt=2**63)], action: Literal["undo", "redo"]
) -> dict[str, Any]:
    """Undo or redo `step`. Returns its description and, if it is current, one of its boxes."""
    rows = context.review.undo(step) if action == "undo" else context.review.redo(step)
    image_count, first = rows["image"].n_unique(), rows.row(0, named=True)
    subject = f"{first['label']} in {first['image']}"
    current = rows.join(context.review.get_state().detections, ["image", "label", *CORNERS], "semi")
    selection = {"image": first["image"], "label": "", "box": ""}
    for row in current.head(1).to_dicts():
        selection |= {"label": row["label"], "box": format_box(row)}
    return context.describe_step(step) | {
        "text": subject if image_count == 1 else f"the verdicts on {image_count} pictures",
        "selection": selection if image_count == 1 else None,
    }


@router.post("/rename")
def move_verdicts(context: Context, name: str, new_name: str | None = None) -> dict[str, Any]:
    """Rename a class or merge it into another one. Without `new_name`, remove it."""
    trained_label = context.review.get_index().resolver.find_label(name)
    step = context.review.move_verdicts(name, new_name)
    url = "/" if new_name is None else build_url("/name", name=new_name)
    # A detector that was trained on these verdicts must not outlive them.
    url = start_class_training(context, new_name, trained_label) if trained_label else url
    return context.describe_step(step) | {"url": url}


def _build_editor_boxes(
    detections: pl.DataFrame, label: str, box_text: str
) -> tuple[list[dict[str, Any]], int | None]:
    """Return the boxes to show, and the index of the one that `label` and `box_text` select.

    Without `box_text`, the best box of `label` is selected, unless its score is low.
    """
    selected_xyxy = parse_box(box_text) if box_text else None
    boxes: list[dict[str, Any]] = []
    selected_index, low_score_count = None, 0
    for row in detections.sort("score", descending=True, maintain_order=True).to_dicts():
        xyxy = [row[corner] for corner in CORNERS]
        is_low_score = row["score"] < DEFAULT_SCORE_THRESHOLD
        is_match = np.allclose(xyxy, selected_xyxy, 0, 0.05) if selected_xyxy else not is_low_score
        if row["label"] == label and is_match and selected_index is None:
            selected_index = len(boxes)
        elif is_low_score and (low_score_count := low_score_count + 1) > MAX_LOW_SCORE_BOXES:
            continue
        boxes.append(row | {"xyxy": xyxy, "isLowScore": is_low_score})
    return boxes, selected_index
