"""Crops and whole images. They are always re-encoded, so no source file is sent verbatim."""

from functools import lru_cache
from typing import Annotated

import numpy as np
import polars as pl
from fastapi import APIRouter, Query, Response
from PIL import Image, ImageDraw

from dipinto.core.images import LazyImage
from dipinto.visualization.drawing import crop_box, encode_jpeg
from dipinto.web.context import Context, parse_box

router = APIRouter()

CROP_AREA = 230**2  # pixels
CROP_MARGIN = 0.08  # the least context on each side, relative to the box
OUTLINE_COLOR = "#ffe14d"
MAX_IMAGE_SIDE = 6400  # pixels
# Each image URL contains the image's content key, so browsers may cache the response.
CACHE_HEADERS = {"Cache-Control": "private, max-age=86400"}

CropSide = Annotated[int, Query(ge=16, le=512)]


@router.get("/crop")
def get_crop(
    context: Context,
    image: str,
    box: str,
    width: CropSide = 230,
    height: CropSide = 230,
    upload: str = "",
    outline: bool = False,
) -> Response:
    """Return a JPEG of `width` x `height` pixels, centered on `box`, which `outline` draws."""
    content = _encode_crop(
        context.open_image(image, upload), parse_box(box), (width, height), outline
    )
    return Response(content, media_type="image/jpeg", headers=CACHE_HEADERS)


@router.get("/image")
def get_image(
    context: Context,
    image: str = "",
    upload: str = "",
    side: Annotated[int, Query(ge=16, le=MAX_IMAGE_SIDE)] = 1600,
) -> Response:
    """Return the upright image as a JPEG whose longer side is at most `side` pixels."""
    source = context.open_image(image, upload)
    content = encode_jpeg(source.load(*source.compute_bounded_size(side)))
    return Response(content, media_type="image/jpeg", headers=CACHE_HEADERS)


def compute_crop_size(detections: pl.DataFrame) -> tuple[int, int]:
    """Return one (width, height) for all crops of `detections`, from their median aspect ratio."""
    aspect_ratios = (pl.col("x1") - pl.col("x0")) / (pl.col("y1") - pl.col("y0"))
    # Rounded, so that a review label rarely changes the size and invalidates the browser's cache.
    aspect_ratio = detections.select(aspect_ratios.median().clip(0.6, 1.6).round(1)).item() or 1
    return round((CROP_AREA * aspect_ratio) ** 0.5), round((CROP_AREA / aspect_ratio) ** 0.5)


@lru_cache(2048)
def _encode_crop(
    image: LazyImage, xyxy: tuple[float, float, float, float], size: tuple[int, int], outline: bool
) -> bytes:
    crop = Image.fromarray(crop_box(image, xyxy, size, CROP_MARGIN))
    if outline:
        box_size, center = np.subtract(xyxy[2:], xyxy[:2]), np.divide(size, 2)
        half_size = box_size * (center / box_size).min() / (1 + 2 * CROP_MARGIN)
        corners = [*(center - half_size), *(center + half_size)]
        ImageDraw.Draw(crop).rectangle(corners, outline=OUTLINE_COLOR, width=2)
    return encode_jpeg(np.asarray(crop), 85)
