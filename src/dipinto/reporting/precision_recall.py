"""Precision against recall, one panel per class (Crowley and Zisserman 2013, Figure 6)."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from dipinto.core import decoding
from dipinto.core.arrays import Pixels
from dipinto.evaluation.metrics import (
    MatchResult,
    compute_average_precision,
    compute_precision_curve,
)
from dipinto.exports.output_guard import OutputFormat, has_prefix, replace_output_file
from dipinto.utils.errors import UnreadableImageError
from dipinto.visualization.drawing import GAP, load_font, make_contact_sheet

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".pdf": "PDF"}
LEFT, TOP, SIDE = 130, 90, 600  # of the axes, in a panel drawn at twice its final size
PANEL = (780, 810)
TEXT_COLOR, GRID_COLOR, CURVE_COLOR = "#2b2622", "#e2ddd5", "#b5532a"
PDF_SIZE_PATTERN = re.compile(rb"created by Pillow.*?/Width (\d+)\s+/Height (\d+)", re.DOTALL)


def is_plot(path: Path) -> bool:
    """Whether the file is a PDF or an image with the exact size of a square grid of panels."""
    width = height = 0
    if has_prefix(path, "%PDF"):
        if match := PDF_SIZE_PATTERN.search(path.read_bytes()):
            width, height = map(int, match.groups())
    else:
        with suppress(UnreadableImageError), decoding.open_image_file(path, path.name) as image:
            width, height = image.size
    column_count, extra_width = divmod(width, PANEL[0] // 2 + GAP)
    row_count, extra_height = divmod(height, PANEL[1] // 2 + GAP)
    return extra_width == extra_height == GAP and column_count - row_count in (0, 1)


PLOT_FORMAT = OutputFormat("a plot from `evaluate`", tuple(FORMATS), is_plot)


def plot_curves(matches: Mapping[str, MatchResult], path: Path) -> None:
    """Write the panels as one image."""
    panels = [_draw_panel(label, match) for label, match in matches.items()]
    with replace_output_file(path, PLOT_FORMAT) as temporary_path:
        page = Image.fromarray(make_contact_sheet(panels, math.ceil(math.sqrt(len(panels)))))
        page.save(temporary_path, FORMATS[path.suffix.lower()])


def _draw_panel(label: str, match: MatchResult) -> Pixels:
    image = Image.new("RGB", PANEL, "white")
    draw, font = ImageDraw.Draw(image), load_font(26)
    for step in range(6):
        x, y = LEFT + SIDE * step / 5, TOP + SIDE * (1 - step / 5)
        draw.line((x, TOP, x, TOP + SIDE), GRID_COLOR, 2)
        draw.line((LEFT, y, LEFT + SIDE, y), GRID_COLOR, 2)
        draw.text((x, TOP + SIDE + 14), f"{20 * step}", TEXT_COLOR, font, "mt")
        draw.text((LEFT - 14, y), f"{20 * step}", TEXT_COLOR, font, "rm")
    draw.text((LEFT + SIDE / 2, TOP + SIDE + 56), "recall, %", TEXT_COLOR, font, "mt")
    upright = Image.new("RGB", (SIDE, 40), "white")
    ImageDraw.Draw(upright).text((SIDE / 2, 20), "precision, %", TEXT_COLOR, font, "mm")
    image.paste(upright.rotate(90, expand=True), (16, TOP))
    score = 100 * compute_average_precision(match.iou_hits, match.true_box_count)
    draw.text((LEFT, TOP - 24), " ".join(label.split())[:26], TEXT_COLOR, load_font(30), "ls")
    draw.text((LEFT + SIDE, TOP - 24), f"AP50 {score:.1f}", CURVE_COLOR, font, "rs")
    if len(match.iou_hits):
        recall, precision = (
            np.cumsum(match.iou_hits) / match.true_box_count,
            compute_precision_curve(match.iou_hits),
        )
        x = LEFT + SIDE * np.concatenate([[0], recall])
        y = TOP + SIDE * (1 - np.concatenate([precision[:1], precision]))
        draw.line(np.column_stack([x, y]).ravel().tolist(), CURVE_COLOR, 5, "curve")
    return np.array(image.reduce(2))
