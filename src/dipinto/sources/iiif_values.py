"""Access to JSON-LD values, which IIIF versions 2 and 3 spell differently."""

import html
import re
from typing import Any

from dipinto.sources.captions import strip_html
from dipinto.sources.rows import format_value

XYWH_PATTERN = re.compile(r"[#&]?xywh=(pixel:|percent:)?([\d.]+),([\d.]+),([\d.]+),([\d.]+)")


def to_list(value: Any) -> list[Any]:
    """Normalize a JSON-LD value to a list: a single item may be written without brackets."""
    return value if isinstance(value, list) else [value] if value else []


def get_resource_id(node: Any) -> str:
    """Return the URI of a resource in either IIIF version."""
    return format_value(node.get("id") or node.get("@id") if isinstance(node, dict) else node)


def get_resource_type(node: dict[str, Any]) -> str:
    """Return the type of a resource, without the namespace prefix of version 2."""
    return format_value(node.get("type") or node.get("@type")).rpartition(":")[2]


def extract_text(value: Any, language: str) -> str:
    """Convert `value` to plain text, preferring `language`, then untagged text, then the first."""
    by_language: dict[str, list[str]] = {}
    for item in to_list(value):
        if not isinstance(item, dict):
            item = {"none": item}
        elif "@value" in item or "value" in item:
            tag = item.get("@language") or item.get("language") or "none"
            item = {tag: item.get("@value") or item.get("value")}
        for tag, texts in item.items():
            by_language.setdefault(tag.partition("-")[0], []).extend(
                map(format_value, to_list(texts))
            )
    preferred = by_language.get(language) or by_language.get("none")
    text = " | ".join(preferred or next(iter(by_language.values()), []))
    return " ".join(html.unescape(strip_html(text)).split())


def parse_region(target: Any, width: float, height: float) -> tuple[float, float, float, float]:
    """Return the xywh region that `target` selects in a `width` by `height` area, or all of it."""
    if not (match := XYWH_PATTERN.search(str(target))):
        return 0.0, 0.0, width, height
    x, y, w, h = map(float, match.groups()[1:])
    x_scale, y_scale = (width / 100, height / 100) if match[1] == "percent:" else (1, 1)
    return x * x_scale, y * y_scale, w * x_scale, h * y_scale
