"""Selection of the URL for a painted image: its region and size, through the IIIF Image API."""

import re
from typing import Any, NamedTuple

from dipinto.sources.iiif_values import (
    XYWH_PATTERN,
    get_resource_id,
    get_resource_type,
    parse_region,
    to_list,
)

MIN_SIDE, MAX_SIDE = 1000, 2048  # pixels: the range of the longer side that needs no other size
API_VERSION_PATTERN = re.compile(r"(?:ImageService|/api/image/|/image-api/)([123])")
LEVEL_PATTERN = re.compile(r"level(\d)")


class PaintedImage(NamedTuple):
    """The image of one painting annotation."""

    url: str  # ends in #xywh=... if the image must be cropped after downloading
    service: dict[str, str] | None = None  # set only if `url` shows the service's whole image
    problem: str = ""


class _Service(NamedTuple):
    url: str
    version: int
    level: int  # at level 0 only the listed sizes exist
    node: dict[str, Any]


def resolve_painting(body: Any, canvas_size: tuple[float, float]) -> PaintedImage | None:
    """Return the image that an annotation's `body` paints, or None if it is other content."""
    resource, selector = _select_resource(body), None
    if get_resource_type(resource) == "SpecificResource":
        selector = (to_list(resource.get("selector")) or [{}])[0]
        resource = _select_resource(resource.get("source") or resource.get("full"))
    if get_resource_type(resource) not in ("Image", ""):
        return None
    url, service = get_resource_id(resource), _find_service(resource)
    selector, fragment = selector or {}, XYWH_PATTERN.search(f"{selector} {url}")
    region = selector.get("region", "full")
    if fragment:
        region = "pct:" * (fragment[1] == "percent:") + ",".join(fragment.groups()[1:])
    url, rotation = XYWH_PATTERN.sub("", url), str(selector.get("rotation", "0"))
    if service and (service.level or (region, rotation) == ("full", "0")):
        if (region, rotation) != ("full", "0"):
            size = _get_source_size(resource, service, canvas_size)
            region_size = parse_region(_format_fragment(region), *size)[2:]
            return PaintedImage(_build_url(service, region_size, region, rotation))
        link = {"id": service.url, "type": f"ImageService{service.version}"}
        link["profile"] = f"level{service.level}"
        return PaintedImage(_select_whole_url(url, resource, service, canvas_size), link)
    if not url or rotation != "0" or get_resource_type(selector) == "SvgSelector":
        return PaintedImage(url, problem="the canvas paints no image, or not an upright rectangle")
    return PaintedImage(url + _format_fragment(region))


def _select_resource(body: Any) -> dict[str, Any]:
    """Return the resource of an annotation body, or the default resource of a Choice."""
    first = (to_list(body) or [{}])[0]
    if not isinstance(first, dict):
        return {"id": first}
    if get_resource_type(first) == "Choice":
        return _select_resource(first.get("default") or first.get("items") or first.get("item"))
    return first


def _find_service(resource: dict[str, Any]) -> _Service | None:
    for node in to_list(resource.get("service")):
        if isinstance(node, dict) and (url := get_resource_id(node)):
            declaration = f"{get_resource_type(node)} {node.get('@context')} {node.get('profile')}"
            if version := API_VERSION_PATTERN.search(declaration):
                level = LEVEL_PATTERN.search(declaration)
                url = url.removesuffix("/info.json").rstrip("/")
                return _Service(url, int(version[1]), int(level[1]) if level else 0, node)
    return None


def _select_whole_url(
    url: str, resource: dict[str, Any], service: _Service, canvas_size: tuple[float, float]
) -> str:
    """Return the manifest's own `url`, unless the service has a more suitable size."""
    body_side, source_size = (
        max(_get_size(resource)),
        _get_source_size(resource, service, canvas_size),
    )
    is_unscaled = bool(re.search(r"/full/(full|max)/", url))
    if url and not is_unscaled and min(MIN_SIDE, max(source_size)) <= body_side <= MAX_SIDE:
        return url
    if is_unscaled and max(source_size) <= MAX_SIDE:
        return url
    if service.level:
        return _build_url(service, source_size)
    sizes = [size for size in map(_get_size, to_list(service.node.get("sizes"))) if all(size)]
    if not (sizes := [size for size in sizes if MIN_SIDE <= max(size) <= MAX_SIDE]):
        return url or _build_url(service, (0, 0))
    width, height = max(sizes)
    size = f"{width:.0f},{height:.0f}" if service.version == 3 else f"{width:.0f},"
    return _format_url(service, "full", size, "0")


def _get_source_size(
    resource: dict[str, Any], service: _Service, canvas_size: tuple[float, float]
) -> tuple[float, float]:
    """Estimate the size of the service's full image, which a request must not exceed."""
    body_size = _get_size(resource)
    # The specification advises a canvas of twice the size for a small image.
    is_canvas_scaled = canvas_size == (2 * body_size[0], 2 * body_size[1])
    is_body_full = is_canvas_scaled or max(body_size) > MAX_SIDE or not all(canvas_size)
    return (
        _get_size(service.node)
        if all(_get_size(service.node))
        else body_size
        if is_body_full
        else canvas_size
    )


def _build_url(
    service: _Service, region_size: tuple[float, ...], region: str = "full", rotation: str = "0"
) -> str:
    """Request `region` with at most `MAX_SIDE` pixels per side, and never enlarged."""
    limits = (service.node.get(key) or MAX_SIDE for key in ("maxWidth", "maxHeight"))
    max_side = min(MAX_SIDE, *limits, (service.node.get("maxArea") or MAX_SIDE**2) ** 0.5)
    size = "max" if service.version == 3 else "full"
    if max(region_size) > max_side:
        size = f"{max(int(region_size[0] * max_side / max(region_size)), 1)},"
    return _format_url(service, region, size, rotation)


def _format_url(service: _Service, region: str, size: str, rotation: str) -> str:
    quality = "native" if service.version == 1 else "default"
    return f"{service.url}/{region}/{size}/{rotation}/{quality}.jpg"


def _format_fragment(region: str) -> str:
    return f"#xywh={region.replace('pct:', 'percent:')}" if "," in region else ""


def _get_size(node: dict[str, Any]) -> tuple[float, float]:
    return float(node.get("width") or 0), float(node.get("height") or 0)
