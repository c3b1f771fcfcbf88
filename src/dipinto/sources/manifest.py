"""Parser for one IIIF manifest, version 2 or 3: its images, captions and metadata."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from dipinto.core.collection import SERVICE_COLUMNS, Canvas, Entry, normalize_column_name
from dipinto.core.rights import merge_columns
from dipinto.sources.captions import clean_caption
from dipinto.sources.columns import ReaderConfig
from dipinto.sources.iiif_images import resolve_painting
from dipinto.sources.iiif_values import (
    extract_text,
    get_resource_id,
    get_resource_type,
    parse_region,
    to_list,
)

PageLoader: TypeAlias = Callable[[str], dict[str, Any]]  # an annotation page by its URL

# Substrings of the labels of metadata fields that describe the image content.
DESCRIPTIVE_FIELD_PATTERN = re.compile(
    "descri|beschr|caption|legende|légende|didascal|περιγρ|titl|titel|titre|titolo|τίτλ|subject"
    "|sujet|soggett|topic|keyword|decoration|iconogr|ikonogr|depict|obverse|reverse"
)
# A canvas label that consists only of these matches is a position, not a caption.
POSITION_LABEL_PATTERN = re.compile(
    r"(?i)\S+\.(jpe?g|jp2|png|p?tiff?)$|\d+[a-z]?\b|\b([a-z]|[ivxl]+|pp|pl|fol|folio|page|seite"
    r"|plate|img|image|photo|scan|canvas|object|view|side|detail|front|back|left|right|top|bottom"
    r"|inside|outside|cover|spine|recto|verso|obverse|reverse|blank|untitled|of|np|fig|figure|abb"
    r"|tafel|planche|tav|vorderseite|rückseite|ansicht|von|oben|unten|vue|de|du)"
    r"(\b|(?=[\d_]))|[\W_]"
)
# No list has every language's positions, so labels alone separate records only in these numbers.
MIN_DISTINCT_LABELS = 8
MIN_TITLE_WORDS = 3
# Transcriptions, and the scores in an export.
IGNORED_PURPOSE_PATTERN = re.compile("supplementing|painting|transcribing|assessing")


@dataclass(frozen=True)
class _Metadata:
    """The descriptive properties of a manifest or a canvas."""

    label: str
    title: str  # the label, if it is a caption
    descriptions: list[str]
    fields: dict[str, str]


def parse_manifest(
    manifest: dict[str, Any], config: ReaderConfig, load_page: PageLoader
) -> Iterator[Entry]:
    """Yield one row per painted image. A bare canvas is treated as a single-canvas manifest."""
    if get_resource_type(manifest) == "Canvas":
        manifest = {"items": [manifest]}
    sequences = to_list(manifest.get("sequences"))
    canvases = to_list(sequences[0].get("canvases") if sequences else manifest.get("items"))
    manifest_id, parent = get_resource_id(manifest), _parse_metadata(manifest, "", config)
    canvas_metadata = [_parse_metadata(canvas, parent.label, config) for canvas in canvases]
    has_separate_records, shared_captions = _classify_canvases(parent, canvas_metadata)
    comments = _collect_comments(manifest, canvases, config, load_page)
    for canvas, metadata in zip(canvases, canvas_metadata, strict=True):
        canvas_id = get_resource_id(canvas)
        fields = merge_columns([*parent.fields.items(), *metadata.fields.items()], keep_last=True)
        record = "" if has_separate_records else manifest_id
        if config.options.record_column:
            record = " | ".join(_get_field_values(fields, config.options.record_column))
        texts = [metadata.title, *metadata.descriptions, *comments.get(canvas_id, ())]
        texts += shared_captions + comments.get(None, [])
        captions = tuple(dict.fromkeys(filter(None, texts)))
        width, height = float(canvas.get("width") or 0), float(canvas.get("height") or 0)
        for annotation in _iter_annotations(canvas, ("images", "items"), load_page):
            xywh = parse_region(annotation.get("target") or annotation.get("on"), width, height)
            body = annotation.get("body") or annotation.get("resource")
            if painted := resolve_painting(body, xywh[2:]):
                title = metadata.label or parent.label
                placement = Canvas(canvas_id, width, height, xywh, manifest_id, title)
                yield Entry(
                    painted.url or canvas_id,
                    captions,
                    record,
                    fields | {SERVICE_COLUMNS[k]: v for k, v in (painted.service or {}).items()},
                    placement if canvas_id and width > 0 and height > 0 else None,
                    painted.problem,
                )


def _classify_canvases(parent: _Metadata, canvases: list[_Metadata]) -> tuple[bool, list[str]]:
    """Return whether the canvases are separate records, and the manifest's captions for each.

    The manifest's text describes the set, and is dropped, if most canvases have their own
    descriptions. A label may be a position in any language, so it never replaces a description.
    """
    majority = max(len(canvases) / 2, 1)
    descriptions = {tuple(canvas.descriptions) for canvas in canvases}
    if sum(bool(c.descriptions) for c in canvases) > majority and len(descriptions) > 1:
        return True, []
    stems = {tuple(POSITION_LABEL_PATTERN.sub(" ", c.title).split()) for c in canvases} - {()}
    has_titles = sum(len(stem) >= MIN_TITLE_WORDS for stem in stems) > majority
    if has_titles and not parent.descriptions:
        return True, []
    is_set = len(stems) > majority and len(stems) >= MIN_DISTINCT_LABELS
    return is_set, [parent.title, *parent.descriptions]


def _parse_metadata(node: dict[str, Any], parent_label: str, config: ReaderConfig) -> _Metadata:
    def get_text(value: Any) -> str:
        return extract_text(value, config.language)

    fields: dict[str, str] = {}
    for pair in to_list(node.get("metadata")):
        name, value = get_text(pair.get("label")), get_text(pair.get("value"))
        if name and value:
            fields[name] = f"{fields[name]} | {value}" if name in fields else value
    label = get_text(node.get("label"))
    summary = get_text(node.get("summary") or node.get("description"))
    if names := config.options.caption_columns:
        available = {"label": label, "summary": summary} | fields
        title, texts = "", [text for name in names for text in _get_field_values(available, name)]
    else:
        is_repeated = parent_label and parent_label in label
        title = "" if is_repeated or _is_position(label) else clean_caption(label)
        texts = [v for k, v in fields.items() if DESCRIPTIVE_FIELD_PATTERN.search(k.casefold())]
        texts = [text for text in (summary, *texts) if text != label and not _is_position(text)]
    statement = node.get("requiredStatement") or {}
    rights_fields = {
        "rights": " | ".join(
            map(get_resource_id, to_list(node.get("rights") or node.get("license")))
        ),
        "credit": get_text(node.get("attribution") or statement.get("value")),
    }
    fields = merge_columns(pair for pair in (*fields.items(), *rights_fields.items()) if pair[1])
    return _Metadata(label, title, list(filter(None, map(clean_caption, texts))), fields)


def _is_position(text: str) -> bool:
    return not POSITION_LABEL_PATTERN.sub("", text)


def _collect_comments(
    manifest: dict[str, Any], canvases: list[Any], config: ReaderConfig, load_page: PageLoader
) -> dict[str | None, list[str]]:
    """Map each canvas's URI to the text of its annotations, and None to the manifest's."""
    comments: dict[str | None, list[str]] = {}
    canvas_ids = set(map(get_resource_id, canvases))
    for node in [] if config.options.caption_columns else [manifest, *canvases]:
        owner_id = None if node is manifest else get_resource_id(node)
        for annotation in _iter_annotations(node, ("annotations", "otherContent"), load_page):
            target_id = _get_target_id(annotation)
            texts = comments.setdefault(target_id if target_id in canvas_ids else owner_id, [])
            for body in to_list(annotation.get("body") or annotation.get("resource")):
                if isinstance(body, dict) and not IGNORED_PURPOSE_PATTERN.search(
                    f"{annotation.get('motivation')} {body.get('purpose')}"
                ):
                    value = body.get("value") or body.get("chars")
                    texts.append(clean_caption(extract_text(value, config.language)))
    return comments


def _get_target_id(annotation: dict[str, Any]) -> str:
    target = (to_list(annotation.get("target") or annotation.get("on")) or [""])[0]
    if isinstance(target, dict):
        target = target.get("source") or target.get("full") or target
    return get_resource_id(target).partition("#xywh=")[0]


def _get_field_values(fields: dict[str, str], name: str) -> list[str]:
    return [
        value
        for key, value in fields.items()
        if normalize_column_name(key) == normalize_column_name(name)
    ]


def _iter_annotations(
    node: dict[str, Any], keys: tuple[str, ...], load_page: PageLoader
) -> Iterator[dict[str, Any]]:
    """Yield the annotations under `keys`: `images` has them directly, the others in pages."""
    for key in keys:
        for item in to_list(node.get(key)):
            if key == "images":
                yield item
                continue
            is_embedded = isinstance(item, dict) and ("items" in item or "resources" in item)
            page = item if is_embedded else load_page(get_resource_id(item))
            yield from to_list(page.get("items") or page.get("resources"))
