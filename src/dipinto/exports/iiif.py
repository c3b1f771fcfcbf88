"""IIIF Presentation 3: an annotation page for each canvas, and a manifest that shows them."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dipinto.core.collection import Canvas, is_url
from dipinto.core.rights import join_distinct
from dipinto.exports.box_table import write_item_box_table
from dipinto.exports.dataset import Dataset, DatasetItem, DetectionRow, round_box
from dipinto.exports.image_files import copy_image, get_image_file_name
from dipinto.utils.parallel import map_threaded

Json = dict[str, Any]

CONTEXT = {"@context": "http://iiif.io/api/presentation/3/context.json"}
LABEL = {"en": ["Found by dipinto"]}
# The file's prefix, which distinguishes an earlier export from a user's own file.
FILE_PREFIX = json.dumps(CONTEXT | {"label": LABEL}).removesuffix("}")
# The standard lets `rights` hold only these, and only in their http form.
RIGHTS_URI_PATTERN = re.compile(r"https?(://(creativecommons|rightsstatements)\.org/[\w./-]+)")


def build_document(dataset: Dataset) -> Json:
    """Return one annotation page with the boxes of all canvases."""
    return CONTEXT | _build_annotation_page(
        dataset.base_url + "annotations.json", dataset.items, dataset.base_url
    )


def write_dataset(dataset: Dataset, directory: Path) -> None:
    """Write annotations/, manifest.json and, for images that aren't on the web, images/."""
    base_url, items = dataset.base_url, dataset.annotated_items
    canvas_items = defaultdict(list)
    for item in items:
        canvas_items[_get_canvas(item, base_url).id].append(item)
    canvases: list[Json] = []
    page_paths: dict[str, str] = {}
    for shared_items in canvas_items.values():
        page_path = f"annotations/{shared_items[0].stem}.json"
        page = {"id": base_url + quote(page_path), "type": "AnnotationPage"}
        _write_json(
            _build_annotation_page(page["id"], shared_items, base_url), directory / page_path
        )
        canvases.append(_build_canvas(shared_items, base_url) | {"annotations": [page]})
        page_paths |= {item.stem: page_path for item in shared_items}
    if canvases:  # a manifest may not be empty
        manifest = {"id": base_url + "manifest.json", "type": "Manifest", "label": LABEL}
        _write_json(manifest | {"items": canvases}, directory / "manifest.json")
    else:
        page_path = "annotations/none.json"
        _write_json(
            _build_annotation_page(base_url + page_path, [], base_url), directory / page_path
        )
    local_items = [item for item in items if not is_url(item.entry.image)]
    list(
        map_threaded(partial(copy_image, directory=directory / "images"), local_items, "Exporting")
    )
    write_item_box_table(directory, items, [page_paths[item.stem] for item in items])


def _build_annotation_page(url: str, items: Sequence[DatasetItem], base_url: str) -> Json:
    boxes = [(item, box) for item in items for box in item.boxes]
    annotations = [
        {"id": f"{url}#{number}"} | _build_annotation(item, box, base_url)
        for number, (item, box) in enumerate(boxes, 1)
    ]
    return {"label": LABEL, "id": url, "type": "AnnotationPage", "items": annotations}


def _get_canvas(item: DatasetItem, base_url: str) -> Canvas:
    """Return the source manifest's canvas, or else a canvas of the image's size."""
    width, height = item.image.width, item.image.height
    url = f"{base_url}canvas/{quote(item.stem)}"
    return item.entry.canvas or Canvas(url, width, height, (0, 0, width, height))


def _build_annotation(item: DatasetItem, box: DetectionRow, base_url: str) -> Json:
    canvas = _get_canvas(item, base_url)
    left, top, region_width, region_height = canvas.xywh
    scale_x, scale_y = region_width / item.image.width, region_height / item.image.height
    x0, y0, x1, y1 = box.xyxy
    canvas_xyxy = (left + x0 * scale_x, top + y0 * scale_y, left + x1 * scale_x, top + y1 * scale_y)
    texts = {"tagging": box.category.label, "classifying": box.pose, "assessing": box.assessment}
    body = [
        {"type": "TextualBody", "purpose": purpose, "format": "text/plain", "value": text}
        for purpose, text in texts.items()
        if text
    ]
    if has_authority_url := is_url(box.category.authority):
        link = {
            "type": "SpecificResource",
            "purpose": "identifying",
            "source": box.category.authority,
        }
        body.append(link)
    return {
        "type": "Annotation",
        # With "tagging" alone, Mirador treats every body as text and fails on the link.
        "motivation": ["tagging", "identifying"] if has_authority_url else "tagging",
        "body": body,
        "target": _build_target(canvas, canvas_xyxy),
    } | _build_rights_fields([item])


def _build_target(canvas: Canvas, xyxy: Sequence[float]) -> str | Json:
    x0, y0, x1, y1 = round_box(xyxy, canvas.width, canvas.height)
    fragment = f"xywh={x0},{y0},{x1 - x0},{y1 - y0}"
    if "#" not in canvas.id:
        return f"{canvas.id}#{fragment}"
    selector = {"type": "FragmentSelector", "value": fragment}  # a URL has only one fragment
    return {"type": "SpecificResource", "source": canvas.id, "selector": selector}


def _build_canvas(shared_items: Sequence[DatasetItem], base_url: str) -> Json:
    """Return the canvas on which all `shared_items` are painted."""
    first_item = shared_items[0]
    canvas = _get_canvas(first_item, base_url)
    page_url = f"{base_url}painting/{quote(first_item.stem)}"
    paintings = [
        {"id": f"{page_url}/{number}"} | _build_painting(item, base_url)
        for number, item in enumerate(shared_items, 1)
    ]
    metadata = [
        {"label": _build_language_map(k), "value": _build_language_map(v)}
        for k, v in first_item.catalog.items()
    ]
    return {
        "id": canvas.id,
        "type": "Canvas",
        "label": _build_language_map(canvas.label or first_item.entry.image),
        "width": round(canvas.width),
        "height": round(canvas.height),
        **({"metadata": metadata} if metadata else {}),
        **_build_rights_fields(shared_items),
        "items": [{"id": page_url, "type": "AnnotationPage", "items": paintings}],
    }


def _build_painting(item: DatasetItem, base_url: str) -> Json:
    canvas, path = _get_canvas(item, base_url), item.entry.image
    x, y, region_width, region_height = canvas.xywh
    xyxy = x, y, x + region_width, y + region_height
    fills_canvas = canvas.xywh == (0, 0, canvas.width, canvas.height)
    return {
        "type": "Annotation",
        "motivation": "painting",
        "body": {
            "id": path if is_url(path) else f"{base_url}images/{quote(get_image_file_name(item))}",
            "type": "Image",
            "width": item.image.width,
            "height": item.image.height,
            **({"service": [service]} if (service := item.entry.get_image_service()) else {}),
        },
        "target": canvas.id if fills_canvas else _build_target(canvas, xyxy),
    }


def _build_rights_fields(items: Sequence[DatasetItem]) -> Json:
    fields: Json = {}
    rights = join_distinct(item.rights for item in items)
    # `rights` holds one statement. With conflicting ones, only `requiredStatement` lists them.
    statements = {match[1].rstrip("/"): match[1] for match in RIGHTS_URI_PATTERN.finditer(rights)}
    if len(statements) == 1:
        fields["rights"] = "http" + statements.popitem()[1]
    if notice := join_distinct([*(item.credit for item in items), rights]):
        fields["requiredStatement"] = {
            "label": _build_language_map("Credit"),
            "value": _build_language_map(notice),
        }
    return fields


def _build_language_map(text: str) -> Json:
    # A viewer renders a value of the form <...> as HTML. A leading space prevents that.
    return {"none": [" " + text if text.startswith("<") else text]}


def _write_json(document: Json, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(CONTEXT | document, indent=1), "utf-8")
