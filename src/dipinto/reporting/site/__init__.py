"""A static gallery: a wall of crops for each class, and a page for each image."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from dipinto.core.rights import classify_column
from dipinto.exports.box_table import write_item_box_table
from dipinto.exports.dataset import Dataset, DatasetItem, DetectionRow, make_unique_stems
from dipinto.exports.image_files import save_credited_jpeg
from dipinto.utils.parallel import map_threaded
from dipinto.visualization.drawing import crop_box

IMAGE_SIZE, THUMBNAIL_SIZE = 1600, 400  # pixels along the longer side, at most
CROP_SIZE = 280
MAX_FILTER_VALUES = 300  # a column with more distinct values is only searched as text
STATIC_FILES = ("gallery.css", "gallery.js")


@dataclass(frozen=True)
class Card:
    """One tile of a wall: a box, or a whole image."""

    item: DatasetItem
    boxes: Sequence[DetectionRow]  # by descending score
    image_path: str  # relative to the site's root
    fragment: str = ""  # of the link to the image's page

    @property
    def facets(self) -> list[tuple[str, str]]:
        """The (column, value) pairs by which the card can be filtered."""
        pairs = [("name", box.category.label) for box in self.boxes]
        pairs += [("pose", box.pose) for box in self.boxes if box.pose]
        columns = self.item.entry.columns.items()
        return pairs + [(name, value) for name, value in columns if not classify_column(name)]


def write_dataset(dataset: Dataset, directory: Path) -> None:
    """Write index.html, pictures.html, names/, pictures/, their images and boxes.csv."""
    items = dataset.annotated_items
    class_cards = defaultdict(list)
    for cards in map_threaded(lambda item: _write_images(item, directory), items, "Exporting"):
        for card in cards:
            class_cards[card.boxes[0].category.label].append(card)
    walls = {
        label: sorted(class_cards[label], key=lambda card: -card.boxes[0].score)
        for label in sorted(class_cards, key=str.casefold)
    }
    environment = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )
    stems = dict(zip(walls, make_unique_stems(list(walls)), strict=True))
    environment.globals |= {"title": dataset.title, "stems": stems}

    def write_page(path: str, template: str, **context: object) -> None:
        page = environment.get_template(template).render(root="../" * path.count("/"), **context)
        (directory / path).parent.mkdir(exist_ok=True)
        (directory / path).write_bytes(page.encode())

    def write_wall(path: str, heading: str, cards: Sequence[Card]) -> None:
        write_page(path, "wall.html", heading=heading, cards=cards, filters=_list_filters(cards))

    write_page("index.html", "index.html", heading="", walls=walls, image_count=len(items))
    image_cards = [Card(item, item.boxes, f"thumbnails/{item.stem}.jpg") for item in items]
    write_wall("pictures.html", "Pictures", image_cards)
    for label, cards in walls.items():
        write_wall(f"names/{stems[label]}.html", label, cards)
    for item in items:
        heading = item.entry.record or item.entry.image
        write_page(f"pictures/{item.stem}.html", "picture.html", heading=heading, item=item)
    for name in STATIC_FILES:
        (directory / name).write_bytes((files(__name__) / name).read_bytes())
    write_item_box_table(directory, items, [f"images/{item.stem}.jpg" for item in items])


def _write_images(item: DatasetItem, directory: Path) -> list[Card]:
    """Write the image, its thumbnail and its crops. Return a card for each crop."""
    for subdirectory, max_side in ("images", IMAGE_SIZE), ("thumbnails", THUMBNAIL_SIZE):
        pixels = item.image.load(*item.image.compute_bounded_size(max_side))
        save_credited_jpeg(pixels, item, directory / subdirectory / f"{item.stem}.jpg")
    cards = []
    for number, box in enumerate(item.boxes, 1):
        x0, y0, x1, y1 = box.xyxy
        scale = CROP_SIZE / max(x1 - x0, y1 - y0, 1)
        size = max(round((x1 - x0) * scale), 1), max(round((y1 - y0) * scale), 1)
        path = f"crops/{item.stem}.{number}.jpg"
        save_credited_jpeg(crop_box(item.image, box.xyxy, size), item, directory / path)
        cards.append(Card(item, [box], path, f"#box-{number}"))
    return cards


def _list_filters(cards: Sequence[Card]) -> Mapping[str, Mapping[str, str]]:
    """Map each column that can narrow the wall to its values, and each value to a unique token."""
    values, card_counts = defaultdict(set), defaultdict[str, int](int)
    for card in cards:
        for column, value in card.facets:
            values[column].add(value)
        for column in dict(card.facets):
            card_counts[column] += 1
    return {
        column: {value: f"{index}-{rank}" for rank, value in enumerate(sorted(distinct))}
        for index, (column, distinct) in enumerate(values.items())
        if len(distinct) <= MAX_FILTER_VALUES
        and (len(distinct) > 1 or card_counts[column] < len(cards))
    }
