"""Figures for the report: the search area (the paper's Figure 3), examples (4) and filters (7)."""

from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from dipinto.core.arrays import Floats, Pixels
from dipinto.core.images import LazyImage
from dipinto.learners.parts import dpm
from dipinto.learners.parts.config import PartsConfig
from dipinto.learners.parts.examples import Examples
from dipinto.learners.parts.pyramid_cache import PyramidCache
from dipinto.learners.parts.search import SearchResult
from dipinto.learners.parts.search_space import compute_search_area
from dipinto.learners.protocol import Figure
from dipinto.visualization.drawing import crop_box, make_contact_sheet

GLYPH_SIZE = 16  # pixels per part cell
TILE_SIZE = 320
MAX_SEARCH_AREAS = 3
MAX_EXAMPLES = 16
MAX_REPEATED_BOXES = 4  # per image
RED, YELLOW, GREEN, BLUE = (220, 40, 40), (240, 200, 40), (30, 190, 90), (90, 160, 255)
FILTERS_CAPTION = (
    "The root filter, and the parts in their places. Bright strokes are edges looked for."
)
EXAMPLES_CAPTION = "The first examples trained on, facing one way."
SEARCH_AREA_CAPTION = (
    "The reduced search area. Blue is backdrop, yellow has little gradient, red boxes "
    "recur most in pictures that lack the name, and the green box won the vote."
)


def build_figures(
    target_index: int,
    pyramids: PyramidCache,
    model: dpm.Model,
    result: SearchResult | None,
    examples: Examples,
    config: PartsConfig,
) -> list[Figure]:
    """Return one target's lazily drawn figures. They keep no reference to a pyramid."""
    crops = [
        (pyramids.images[image_index], box, flipped)
        for image_index, box, flipped in examples[:MAX_EXAMPLES].iter_rows()
    ]
    figures = [
        Figure(target_index, FILTERS_CAPTION, partial(_draw_filters, model)),
        Figure(target_index, EXAMPLES_CAPTION, partial(_draw_examples, crops)),
    ]
    if result and result.repeated:
        panels = []
        for image_index, box, _ in result.voted[:MAX_SEARCH_AREAS].iter_rows():
            windows = [window for window in result.repeated if window.image_index == image_index]
            repeated_boxes = [w.compute_box(pyramids) for w in windows[:MAX_REPEATED_BOXES]]
            panels.append((pyramids.images[image_index], box, repeated_boxes))
        draw = partial(_draw_search_areas, panels, config.low_gradient_ratio)
        figures.append(Figure(target_index, SEARCH_AREA_CAPTION, draw))
    return figures


def _draw_filters(model: dpm.Model) -> Pixels:
    """Draw the root filter beside the parts at their anchors."""
    root = _draw_glyphs(model.root, 2 * GLYPH_SIZE)
    canvas = Image.new("RGB", (2 * root.width + GLYPH_SIZE, root.height))
    canvas.paste(root)
    for part, (y, x) in zip(model.parts, model.anchors.tolist(), strict=True):
        tile = _draw_glyphs(part, GLYPH_SIZE)
        ImageDraw.Draw(tile).rectangle((0, 0, tile.width - 1, tile.height - 1), outline=BLUE)
        canvas.paste(tile, (root.width + GLYPH_SIZE * (x + 1), GLYPH_SIZE * y))
    return np.array(canvas)


def _draw_glyphs(weights: Floats, cell_size: int) -> Image.Image:
    """Draw a line per cell and orientation of `weights`, as bright as its positive weight."""
    strength = np.maximum(weights[..., :27], 0).reshape(*weights.shape[:2], 3, 9).sum(2)
    strength = np.minimum(strength / max(float(np.percentile(strength, 99)), 1e-9), 1)
    canvas = Image.new("RGB", (cell_size * weights.shape[1], cell_size * weights.shape[0]))
    draw = ImageDraw.Draw(canvas)
    indices = np.unravel_index(strength.argsort(None), strength.shape)
    for y, x, orientation in zip(*indices, strict=True):
        center, angle = cell_size * (np.array([x, y]) + 0.5), orientation * np.pi / 9
        offset = 0.48 * cell_size * np.array([-np.sin(angle), np.cos(angle)])
        gray = round(255 * float(strength[y, x, orientation]))
        draw.line([*(center - offset), *(center + offset)], (gray,) * 3, cell_size // GLYPH_SIZE)
    return canvas


def _draw_examples(crops: list[tuple[LazyImage, Floats, bool]]) -> Pixels:
    tiles = [
        crop_box(image, box, (TILE_SIZE // 3,) * 2)[:, :: -1 if flipped else 1]
        for image, box, flipped in crops
    ]
    return make_contact_sheet(tiles, min(len(tiles), MAX_EXAMPLES // 2))


def _draw_search_areas(
    panels: list[tuple[LazyImage, Floats, list[Floats]]], low_gradient_ratio: float
) -> Pixels:
    tiles = []
    for image, voted_box, repeated_boxes in panels:
        area = compute_search_area(image, low_gradient_ratio)
        size = image.compute_bounded_size(TILE_SIZE)
        canvas = Image.fromarray(image.load(*size))
        for mask, color in ((area.foreground & ~area.textured, YELLOW), (~area.foreground, BLUE)):
            canvas.paste(color, mask=Image.fromarray(mask * np.uint8(130)).resize(size))
        for box, color in [*((box, RED) for box in repeated_boxes), (voted_box, GREEN)]:
            corners = (box * size[0] / image.width).tolist()
            ImageDraw.Draw(canvas).rectangle(corners, outline=color, width=2)
        tile = Image.new("RGB", (TILE_SIZE, TILE_SIZE), "white")
        tile.paste(canvas, ((TILE_SIZE - size[0]) // 2, (TILE_SIZE - size[1]) // 2))
        tiles.append(np.array(tile))
    return make_contact_sheet(tiles, len(tiles))
