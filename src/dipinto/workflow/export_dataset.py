"""The content of an export: the project's own collection, or new images that are annotated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dipinto.core.categories import Category
from dipinto.core.collection import SERVICE_COLUMNS, Collection, Entry
from dipinto.core.detections import Detections
from dipinto.core.images import LazyImage, open_image
from dipinto.core.rights import merge_columns
from dipinto.exports.columns import select_columns
from dipinto.exports.dataset import Dataset
from dipinto.sources.embedded import read_embedded_metadata
from dipinto.sources.images import open_entry_image
from dipinto.utils.errors import InputError, UnreadableImageError
from dipinto.utils.parallel import map_threaded
from dipinto.workflow.annotation_index import open_index
from dipinto.workflow.export_filters import Conditions, select_entries
from dipinto.workflow.incremental import list_files, update_index
from dipinto.workflow.new_images import Images, annotate_images, list_named_images

if TYPE_CHECKING:
    from dipinto.workflow.project import Project


@dataclass(frozen=True)
class Selection:
    """The candidate images of an export, and their detections."""

    entries: Sequence[Entry]  # with only the columns to publish
    detections: Detections
    open_entry: Callable[[Entry], LazyImage]  # raises `UnreadableImageError`
    root: Path | None = None  # the directory that the entries' paths are relative to, if any


def select_collection(
    project: "Project",
    min_score: float,
    columns: str | Sequence[str] | None,
    where: Conditions | None,
) -> Selection:
    """Select the entries of the project's collection that meet `where`."""
    collection = project.collection
    names = select_columns(collection, columns) | set(SERVICE_COLUMNS.values())
    entries = [
        replace(entry, columns={k: v for k, v in entry.columns.items() if k in names})
        for entry in (select_entries(collection, where) if where else collection.entries)
    ]
    return Selection(
        entries,
        project.annotate(min_score=min_score),
        lambda entry: open_entry_image(collection, entry, project.store.cache),
        collection.root,
    )


def select_new_images(
    project: "Project",
    images: Images,
    min_score: float,
    columns: str | Sequence[str] | None,
    index_path: Path | None,
) -> Selection:
    """Annotate `images`. With `index_path`, only the files that it has no result for."""
    select_columns(Collection(Path(), ()), columns)  # rejects every catalog column
    if index_path:
        files = list_files(images)
        with open_index(index_path) as index:
            result = update_index(project, index, files, min_score, None)
        entries = [Entry(name) for name in result.images]
        return Selection(entries, result.detections, lambda entry: result.images[entry.image])
    sources = list_named_images(images)
    detections = annotate_images(project._annotator, sources, min_score, None)
    unreadable = {name for name, _ in detections.skipped}
    entries = [Entry(name) for name in sources if name not in unreadable]
    return Selection(entries, detections, lambda e: open_image(sources[e.image], e.image))


def build_dataset(
    selection: Selection,
    categories: Sequence[Category],
    *,
    lists_all_images: bool,
    needs_file: Callable[[Entry, bool], bool],
    reads_rights: bool,
) -> tuple[Dataset, list[tuple[str, str]]]:
    """Return the dataset of `categories`, and the name and reason of each unreadable image.

    Args:
        lists_all_images: Whether to include the images without a box.
        needs_file: Whether an entry of known size must be opened, given whether it has a box.
        reads_rights: Whether to add the rights and credit that are embedded in each opened file.
    """
    labels = [category.label for category in categories]
    detections = selection.detections.filter(label=labels)
    boxed_images = set(detections.table["image"].unique())
    entries = [e for e in selection.entries if lists_all_images or e.image in boxed_images]

    def open_entry(entry: Entry) -> tuple[Entry, LazyImage] | UnreadableImageError:
        if entry.size and selection.root and not needs_file(entry, entry.image in boxed_images):
            path = selection.root / entry.image
            return entry, LazyImage(entry.image, path, entry.content_key, *entry.size)
        try:
            image = selection.open_entry(entry)
        except UnreadableImageError as error:
            return error
        return _add_embedded_rights(entry, image) if reads_rights else entry, image

    results = list(map_threaded(open_entry, entries, "Opening images"))
    readable = [result for result in results if isinstance(result, tuple)]
    skipped = [(e.image, e.reason) for e in results if isinstance(e, UnreadableImageError)]
    if skipped and not readable:
        raise InputError(
            f"this format needs the collection's images, and none in {selection.root} could be"
            f" read; {': '.join(skipped[0])}"
        )
    dataset = replace(
        Dataset.from_detections(categories, readable, detections), root=selection.root
    )
    return dataset, list(dict.fromkeys([*detections.skipped, *skipped]))


def _add_embedded_rights(entry: Entry, image: LazyImage) -> Entry:
    """Add the image file's own rights and credit, which stripping its metadata would drop."""
    embedded = read_embedded_metadata(image.source)[1] if isinstance(image.source, Path) else {}
    return replace(entry, columns=merge_columns([*entry.columns.items(), *embedded.items()]))
