"""Rendering of boxes: fixed-size crops, annotated images and contact sheets."""

import io
import textwrap
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dipinto.core.arrays import Floats, Pixels
from dipinto.core.images import LazyImage, Region

# After Okabe and Ito's colorblind-safe palette. Black text is legible on each color.
PALETTE = ("#56b4e9", "#f0e442", "#00c08b", "#e69f00", "#e08fbf", "#ffffff")
# Pillow's default font has no Greek and few accents, so the usual system fonts are tried first.
FONT_FILES = ("DejaVuSans.ttf", "Arial.ttf", "arial.ttf", "LiberationSans-Regular.ttf")
GAP = 4  # pixels between the tiles of a contact sheet
CROP_MARGIN = 0.08
LEGEND_FONT_SIZE, LEGEND_LINE_HEIGHT = 12, 15  # pixels
MAX_LEGEND_LENGTH = 400  # characters in each of its two parts


def crop_box(
    image: LazyImage, xyxy: Region, size: tuple[int, int] = (256, 256), margin: float = CROP_MARGIN
) -> Pixels:
    """Return an RGB crop of `size` (width, height) with the box centered and undistorted.

    Args:
        xyxy: The box, in pixels.
        margin: The minimum context on each side, as a fraction of the box's size.
    """
    top_left, bottom_right = np.asarray(xyxy, np.float64).reshape(2, 2)
    half_size = np.array(size) * ((bottom_right - top_left) / size).max() * (0.5 + margin)
    center = (top_left + bottom_right) / 2
    return image.load_region(np.concatenate([center - half_size, center + half_size]), *size)


def draw_boxes(
    image: LazyImage,
    xyxy: Floats,
    labels: Sequence[str] = (),
    scores: Sequence[float | str] = (),
    side: int = 1024,
) -> Pixels:
    """Return the image as RGB pixels with its boxes drawn on it.

    Args:
        xyxy: Boxes (n, 4) in pixels of `image`, by descending score.
        labels: The label of each box, which also selects its color.
        scores: The score, or any text, to print after each label.
        side: The maximum width and height of the result.
    """
    width, height = image.compute_bounded_size(side)
    canvas = Image.fromarray(image.load(width, height))
    draw, font = ImageDraw.Draw(canvas), load_font(max(11, max(width, height) // 55))
    line_width = max(2, max(width, height) // 400)
    scale = (width / image.width, height / image.height) * 2
    # In reverse order, so that the box with the highest score is on top.
    for index, box in reversed(list(enumerate(np.reshape(xyxy, (-1, 4)) * scale))):
        label = labels[index] if len(labels) else ""
        color = PALETTE[zlib.crc32(label.encode()) % len(PALETTE)]
        x0, y0, x1, y1 = box.tolist()
        draw.rectangle((x0 - 1, y0 - 1, x1, y1), outline="black", width=line_width + 2)
        draw.rectangle((x0, y0, max(x0, x1 - 1), max(y0, y1 - 1)), outline=color, width=line_width)
        score = scores[index] if len(scores) else ""
        if text := " ".join(f"{label} {score:{'' if isinstance(score, str) else '.2f'}}".split()):
            _, _, text_width, text_height = draw.textbbox((0, 0), text, font)
            x, y = max(0, min(x0, width - text_width - 4)), max(0, y0 - text_height - 3)
            draw.rectangle((x, y, x + text_width + 4, y + text_height + 2), fill=color)
            draw.text((x + 2, y), text, "black", font)
    return np.array(canvas)


def add_caption(pixels: Pixels, text: str) -> Pixels:
    """Return a copy of `pixels` with `text` on a colored background at the bottom left."""
    canvas = Image.fromarray(pixels)
    draw, font, origin = ImageDraw.Draw(canvas), load_font(15), (4, canvas.height - 2)
    _, top, right, _ = draw.textbbox(origin, text, font, "ld")
    draw.rectangle((0, top - 4, right + 4, canvas.height), fill=PALETTE[1])
    draw.text(origin, text, "black", font, "ld")
    return np.array(canvas)


def add_legend(pixels: Pixels, heading: str, text: str, width: int) -> Pixels:
    """Return `pixels` on a white tile of `width`, above `heading` in black and `text` in gray."""
    font, image_height = load_font(LEGEND_FONT_SIZE), len(pixels)
    lines = [
        (line, color)
        for part, color in ((heading, "black"), (text, "#555555"))
        for line in _wrap_text(part, font, width - GAP)
    ]
    canvas = Image.new(
        "RGB", (width, image_height + LEGEND_LINE_HEIGHT * (len(lines) + 1)), "white"
    )
    canvas.paste(Image.fromarray(pixels))
    draw = ImageDraw.Draw(canvas)
    for index, (line, color) in enumerate(lines):
        draw.text((0, image_height + GAP + index * LEGEND_LINE_HEIGHT), line, color, font)
    return np.array(canvas)


def _wrap_text(
    text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int
) -> list[str]:
    """Break `text` into lines of at most `width` pixels."""
    text = " ".join(text.split())
    text = text if len(text) <= MAX_LEGEND_LENGTH else text[:MAX_LEGEND_LENGTH] + "..."
    line_length = max(int(len(text) * width / max(font.getlength(text), 1)), 1)
    while line_length > 1 and any(
        font.getlength(line) > width for line in textwrap.wrap(text, line_length)
    ):
        line_length -= 1
    return textwrap.wrap(text, line_length)


def make_contact_sheet(tiles: Sequence[Pixels], max_columns: int) -> Pixels:
    """Arrange RGB `tiles` in rows on white, in cells of the largest tile's size."""
    cell_height, cell_width = (max(tile.shape[axis] for tile in tiles) + GAP for axis in (0, 1))
    column_count = min(max_columns, len(tiles))
    row_count = -(-len(tiles) // column_count)
    shape = row_count * cell_height + GAP, column_count * cell_width + GAP, 3
    sheet = np.full(shape, 255, np.uint8)
    for index, tile in enumerate(tiles):
        row, column = divmod(index, column_count)
        y, x = GAP + row * cell_height, GAP + column * cell_width
        sheet[y : y + tile.shape[0], x : x + tile.shape[1]] = tile
    return sheet


def encode_jpeg(pixels: Pixels, quality: int = 88, xmp: bytes = b"") -> bytes:
    """Return RGB `pixels` as the content of a JPEG file."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality, xmp=xmp)
    return buffer.getvalue()


def encode_png(pixels: Pixels) -> bytes:
    """Return RGB `pixels` as the content of a PNG file."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


@cache
def load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Load a sans-serif font of `size` pixels."""
    for file_name in FONT_FILES:
        with suppress(OSError):
            return ImageFont.truetype(file_name, size)
    return ImageFont.load_default(size)
