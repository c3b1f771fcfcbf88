"""`export`: write detections in the formats of other tools."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from dipinto.core.categories import Category
from dipinto.core.collection import Entry, is_url
from dipinto.core.detections import Detections
from dipinto.core.images import LazyImage
from dipinto.exports import coco, crops, destination, drawn, iiif, label_studio, voc, xmp, yolo
from dipinto.exports.output_guard import (
    OutputFormat,
    check_output_file,
    has_prefix,
    replace_output_file,
)
from dipinto.reporting import site
from dipinto.sources.images import open_entry_image
from dipinto.utils.errors import InputError
from dipinto.workflow.annotation_index import get_index_path
from dipinto.workflow.export_dataset import build_dataset, select_collection, select_new_images
from dipinto.workflow.export_filters import Conditions, select_categories
from dipinto.workflow.new_images import Images, resolve_min_score

if TYPE_CHECKING:
    from dipinto.workflow.project import Project

FILE_FORMATS = {"coco": coco, "label-studio": label_studio, "iiif": iiif}
DIRECTORY_FORMATS = {
    "yolo": yolo,
    "voc": voc,
    "iiif": iiif,
    "crops": crops,
    "drawn": drawn,
    "site": site,
}
SIDECAR_FORMAT = "xmp"  # merges into the files of a directory that it does not own


@dataclass(frozen=True)
class ExportResult:
    """The path of an export, and the number of images and boxes in it."""

    path: Path
    image_count: int
    box_count: int
    skipped: Sequence[tuple[str, str]]  # name and reason of each unreadable image
    instructions: str = ""  # the settings that the other tool needs for this export


def export_detections(
    project: "Project",
    format: str,  # noqa: A002
    path: str | Path,
    min_score: float | None = None,
    *,
    images: Images | None = None,
    incremental: bool = False,
    names: str | Sequence[str] | None = None,
    where: Conditions | None = None,
    columns: str | Sequence[str] | None = None,
    base_url: str | None = None,
    flip: bool = False,
    size: int | str | None = None,
    masks: bool = False,
    split: bool = False,
) -> ExportResult:
    """Implement `Project.export`, which documents the arguments."""
    min_score, crop_size = resolve_min_score(min_score), crops.parse_crop_size(size)
    _check_options(format, base_url, size=size is not None, masks=masks, split=split)
    path, file_format = _check_output(format, Path(path), split)
    is_sidecar = format == SIDECAR_FORMAT
    if images is None:
        if incremental:
            raise InputError("an incremental export needs images or directories to annotate")
        selection = select_collection(project, min_score, columns, where)
    else:
        if where:
            raise InputError("`where` filters by catalogue columns, and new images have none")
        select_categories(project.summary.categories, names or ())  # fails before the annotation
        index_path = get_index_path(path / format if is_sidecar else path) if incremental else None
        selection = select_new_images(project, images, min_score, columns, index_path)
    categories = _list_categories(project.summary.categories, selection.detections)
    categories = select_categories(categories, names) if names else categories

    def needs_file(entry: Entry, has_boxes: bool) -> bool:
        if file_format or is_sidecar:
            return has_boxes and (masks or is_sidecar)
        return not (format == "iiif" and is_url(entry.image))

    dataset, skipped = build_dataset(
        selection,
        categories,
        lists_all_images=bool(file_format) or is_sidecar,
        needs_file=needs_file,
        reads_rights=not is_sidecar,
    )
    dataset = replace(
        dataset,
        title=project.path.resolve().name,
        base_url=(base_url or dataset.base_url).rstrip("/") + "/",
        flip=flip,
        crop_size=crop_size,
    )
    if masks:
        from dipinto.workflow.export_masks import add_masks  # imports the models

        dataset = add_masks(dataset, project.summary.config)
    if file_format:
        with replace_output_file(path, file_format) as temporary_path:
            document = FILE_FORMATS[format].build_document(dataset)
            temporary_path.write_bytes(json.dumps(document).encode())
    elif is_sidecar:
        failures = xmp.write_sidecars(dataset, path)
        written_items = [i for i in dataset.annotated_items if i.entry.image not in failures]
        dataset, skipped = replace(dataset, items=written_items), [*skipped, *failures.items()]
    else:
        destination.check_lost_images(path, [image_name for image_name, _ in skipped])
        with destination.stage_output_directory(path) as staging_directory:
            (coco if split and format == "coco" else DIRECTORY_FORMATS[format]).write_dataset(
                dataset, staging_directory
            )
    box_count = sum(len(item.boxes) for item in dataset.items)
    instructions = label_studio.describe_setup(dataset) if format == "label-studio" else ""
    return ExportResult(path, len(dataset.items), box_count, skipped, instructions)


def make_image_loader(project: "Project") -> Callable[[str], LazyImage]:
    """Return a function that opens an image of the project's collection by its name."""
    get_entries = cache(lambda: {entry.image: entry for entry in project.collection.entries})
    return lambda image_name: open_entry_image(
        project.collection, get_entries()[image_name], project.store.cache
    )


def _check_options(format_name: str, base_url: str | None, **is_given: bool) -> None:
    all_formats = [*(FILE_FORMATS | DIRECTORY_FORMATS), SIDECAR_FORMAT]
    if format_name not in all_formats:
        raise InputError(f"format must be one of {', '.join(all_formats)}, got {format_name!r}")
    if base_url is not None and not is_url(base_url):
        raise InputError(f"base_url must start with http:// or https://, got {base_url!r}")
    option_formats = {"size": ["crops"], "masks": ["coco"], "split": ["coco", "yolo", "voc"]}
    for option, formats in option_formats.items():
        if is_given[option] and format_name not in formats:
            raise InputError(f"{option} needs the format {' or '.join(formats)}, got {format_name}")


def _check_output(format_name: str, path: Path, split: bool) -> tuple[Path, OutputFormat | None]:
    """Apply the output guard. Return the path to write and, for a single file, its format."""
    if format_name == SIDECAR_FORMAT:
        destination.check_directory_location(path)
    elif split or (
        format_name in DIRECTORY_FORMATS
        and not (format_name in FILE_FORMATS and path.suffix.lower() == ".json")
    ):
        destination.check_output_directory(path)
    else:
        path = path / f"{format_name}.json" if path.is_dir() else path
        matches_file = partial(has_prefix, prefix=FILE_FORMATS[format_name].FILE_PREFIX)
        file_format = OutputFormat(f"an export as {format_name}", (".json", ""), matches_file)
        check_output_file(path, file_format)
        return path, file_format
    return path, None


def _list_categories(categories: Sequence[Category], detections: Detections) -> list[Category]:
    """Return `categories`, then one for each other label, which a reviewed box may have."""
    new_labels = set(detections.table["label"].unique()) - {c.label for c in categories}
    return [*categories, *map(Category, sorted(new_labels))]
