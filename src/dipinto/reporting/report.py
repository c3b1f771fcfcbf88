"""The training report: one self-contained HTML page with the results of every class."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files

import numpy as np
import polars as pl
from jinja2 import Environment, StrictUndefined
from PIL import Image

from dipinto.core.arrays import Pixels
from dipinto.core.class_results import ClassResult
from dipinto.core.collection import Collection
from dipinto.core.detections import CORNERS, Detections
from dipinto.core.images import LazyImage, Region
from dipinto.learners.protocol import Figure
from dipinto.store.summary import Summary
from dipinto.utils.errors import UnreadableImageError
from dipinto.utils.parallel import map_threaded
from dipinto.visualization.drawing import crop_box, draw_boxes, encode_jpeg


@dataclass(frozen=True)
class TileBudget:
    """The maximum number of tiles of one kind, which bounds the size of the page."""

    per_class: int
    per_page: int

    def compute_quota(self, rank: int, class_count: int) -> int:
        """Divide `per_page` evenly among classes. Those of lowest `rank` get the remainder."""
        quotient, remainder = divmod(self.per_page, class_count)
        return min(self.per_class, quotient + (rank < remainder))


CROP_BUDGET = TileBudget(per_class=48, per_page=1000)
UNLEARNED_CROP_BUDGET = TileBudget(per_class=8, per_page=200)
CONTEXT_BUDGET = TileBudget(per_class=4, per_page=120)
FIGURE_BUDGET = TileBudget(per_class=8, per_page=60)
CROP_AREA = 190**2  # in pixels
CROP_ASPECT_RATIO_RANGE = 0.6, 1.6
MAX_CONTEXT_SIDE, MAX_FIGURE_SIDE = 520, 1000  # in pixels
MAX_SKIPPED_ROWS = 5000
MAX_CAPTION_LENGTH = 240  # in characters
JPEG_QUALITY = 80
MIN_BOX_PROBABILITY = 0.5


@dataclass
class Tile:
    """One embedded image: a crop, a whole image with its boxes (context), or a learner's figure."""

    draw: Callable[[], Pixels]
    caption: str
    image_name: str = ""
    score: float = 0.0
    data_uri: str = ""  # stays empty if the source image is unreadable


@dataclass
class ClassSection:
    """The page's content for one class."""

    label: str
    class_results: list[ClassResult] = field(default_factory=list)  # the class, then its variants
    box_count: int = 0  # at the score threshold
    image_count: int = 0  # that contain such a box
    crop_size: tuple[int, int] = (0, 0)  # width, height
    crops: list[Tile] = field(default_factory=list)
    contexts: list[Tile] = field(default_factory=list)
    figures: list[Tile] = field(default_factory=list)

    @property
    def is_learned(self) -> bool:
        """Whether the class or any of its variants passed validation."""
        return any(result.learnt for result in self.class_results)


def render_report(
    title: str,
    summary: Summary,
    collection: Collection,
    detections: Detections,
    load_image: Callable[[str], LazyImage],
    score_threshold: float,
    figures: Sequence[Figure] = (),
) -> str:
    """Return the report's HTML.

    Args:
        detections: The full ranked list of `collection`, without a score threshold.
        load_image: Opens an image of `collection` by its name.
        score_threshold: The minimum score of the boxes that are presented as results.
        figures: The learner's visualizations, indexed into `summary.class_results`.
    """
    sections = _build_sections(summary.class_results)
    builder = _DetectionTileBuilder(collection, detections, load_image, score_threshold)
    learned = [section for section in sections if section.is_learned]
    unlearned = [section for section in sections if not section.is_learned]
    for rank, section in enumerate(learned):
        crop_count = CROP_BUDGET.compute_quota(rank, len(learned))
        builder.add_tiles(section, crop_count, CONTEXT_BUDGET.compute_quota(rank, len(learned)))
    for rank, section in enumerate(unlearned):
        builder.add_tiles(section, UNLEARNED_CROP_BUDGET.compute_quota(rank, len(unlearned)), 0)
    _add_figures(sections, figures, summary.class_results)

    tiles = [tile for s in sections for tile in (*s.crops, *s.contexts, *s.figures)]
    data_uris = map_threaded(_encode_tile, tiles, "Writing the report")
    for tile, data_uri in zip(tiles, data_uris, strict=True):
        tile.data_uri = data_uri
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template_source = (files("dipinto.reporting") / "report.html").read_text("utf-8")
    return environment.from_string(template_source).render(
        title=title,
        image_count=len(collection),
        sections=sections,
        uncertain_box_labels=list_uncertain_box_labels(summary.class_results),
        config=summary.config,
        skipped=summary.skipped,
        max_skipped_rows=MAX_SKIPPED_ROWS,
        score_threshold=score_threshold,
    )


def list_uncertain_box_labels(class_results: Sequence[ClassResult]) -> list[str]:
    """Return the learnt classes whose `box_probability` is under `MIN_BOX_PROBABILITY`."""
    # A class precedes its poses and styles, so its own result takes priority.
    probabilities = {r.name: r.box_probability for r in reversed(class_results) if r.learnt}
    return sorted(label for label, value in probabilities.items() if value < MIN_BOX_PROBABILITY)


def _build_sections(class_results: Sequence[ClassResult]) -> list[ClassSection]:
    """Return one section per class: the learned ones first, each group in alphabetical order."""
    sections: dict[str, ClassSection] = {}
    for result in class_results:
        sections.setdefault(result.name, ClassSection(result.name)).class_results.append(result)
    return sorted(sections.values(), key=lambda s: (not s.is_learned, s.label.casefold()))


def _add_figures(
    sections: list[ClassSection], figures: Sequence[Figure], class_results: Sequence[ClassResult]
) -> None:
    tiles_by_label: dict[str, list[Tile]] = {}
    for figure in figures:
        result = class_results[figure.target_index]
        variant = ", ".join(filter(None, (result.pose, result.style)))
        caption = f"{figure.caption} ({variant})" if variant else figure.caption
        tiles_by_label.setdefault(result.name, []).append(Tile(figure.draw, caption))
    for rank, section in enumerate(s for s in sections if s.label in tiles_by_label):
        figure_count = FIGURE_BUDGET.compute_quota(rank, len(tiles_by_label))
        section.figures = tiles_by_label[section.label][:figure_count]


class _DetectionTileBuilder:
    """Selects each class's top detections, and creates their crop and context tiles."""

    def __init__(
        self,
        collection: Collection,
        detections: Detections,
        load_image: Callable[[str], LazyImage],
        score_threshold: float,
    ) -> None:
        self._load_image, self._score_threshold = load_image, score_threshold
        self._captions = {entry.image: entry.captions for entry in collection.entries}
        self._record_indices = dict(
            zip(self._captions, collection.get_record_indices(), strict=True)
        )
        ranked = detections.table.sort("score", descending=True, maintain_order=True)
        self._boxes_by_label = ranked.partition_by("label", as_dict=True)

    def add_tiles(self, section: ClassSection, crop_count: int, context_count: int) -> None:
        """Fill in the section's counts, and add up to this many tiles of each kind."""
        if (boxes := self._boxes_by_label.get((section.label,))) is None:
            return
        confident = boxes.filter(pl.col("score") >= self._score_threshold)
        section.box_count, section.image_count = confident.height, confident["image"].n_unique()
        boxes = confident if confident.height else boxes.head(UNLEARNED_CROP_BUDGET.per_class)
        top_boxes = boxes.head(crop_count)
        if top_boxes.is_empty():
            return
        section.crop_size = _compute_crop_size(top_boxes)
        for row in top_boxes.iter_rows(named=True):
            xyxy = tuple(row[column] for column in CORNERS)
            draw = partial(self._draw_crop, row["image"], xyxy, section.crop_size)
            section.crops.append(Tile(draw, row["pose"], row["image"], row["score"]))
        image_by_record: dict[int, str] = {}  # one view per record is enough context
        for image_name in top_boxes["image"]:
            image_by_record.setdefault(self._record_indices[image_name], image_name)
        for image_name in list(image_by_record.values())[:context_count]:
            draw = partial(self._draw_context, image_name, boxes.filter(image=image_name))
            caption = " / ".join(self._captions[image_name])
            caption = caption[:MAX_CAPTION_LENGTH] + "…" * (len(caption) > MAX_CAPTION_LENGTH)
            section.contexts.append(Tile(draw, caption, image_name))

    def _draw_crop(self, image_name: str, xyxy: Region, size: tuple[int, int]) -> Pixels:
        return crop_box(self._load_image(image_name), xyxy, size)

    def _draw_context(self, image_name: str, boxes: pl.DataFrame) -> Pixels:
        xyxy = boxes.select(CORNERS).to_numpy()
        return draw_boxes(self._load_image(image_name), xyxy, side=MAX_CONTEXT_SIDE)


def _compute_crop_size(boxes: pl.DataFrame) -> tuple[int, int]:
    """Return the width and height that have `CROP_AREA` and the boxes' median aspect ratio."""
    x0, y0, x1, y1 = boxes.select(CORNERS).to_numpy().T
    median_ratio = np.median((x1 - x0) / np.maximum(y1 - y0, 1))
    aspect_ratio = float(np.clip(median_ratio, *CROP_ASPECT_RATIO_RANGE))
    return round((CROP_AREA * aspect_ratio) ** 0.5), round((CROP_AREA / aspect_ratio) ** 0.5)


def _encode_tile(tile: Tile) -> str:
    try:
        image = Image.fromarray(tile.draw())
    except UnreadableImageError:
        return ""
    image.thumbnail((MAX_FIGURE_SIDE, MAX_FIGURE_SIDE))
    content = encode_jpeg(np.asarray(image), JPEG_QUALITY)
    return "data:image/jpeg;base64," + base64.b64encode(content).decode()
