"""Reader for COCO captions JSON."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dipinto.core.collection import Collection
from dipinto.sources.columns import ReaderConfig
from dipinto.sources.jsonl import convert_objects
from dipinto.sources.rows import format_value, normalize_image_path
from dipinto.sources.table_entries import read_table
from dipinto.utils.errors import InputError

PROBE_IMAGE_COUNT = 20  # images checked for in each candidate directory


def read_coco(document: dict[str, Any], config: ReaderConfig, path: Path) -> Collection:
    """Read each image with its license and its captions."""
    try:
        rows = _build_rows(document, path, config.options.image_root)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not COCO captions JSON: missing or invalid field {error}"
        ) from error
    options = replace(config.options, image_column=config.options.image_column or "file_name")
    grids = convert_objects(list(enumerate(rows, 1)), path)
    return read_table(grids, replace(config, options=options), path)


def _build_rows(
    document: dict[str, Any], path: Path, image_root: str | None
) -> list[dict[str, Any]]:
    licenses = {
        item.get("id"): item.get("url") or item.get("name")
        for item in document.get("licenses") or ()
    }
    file_names = [
        normalize_image_path(format_value(image["file_name"])) for image in document["images"]
    ]
    image_directory = (
        "" if image_root else _find_image_directory(path, file_names[:PROBE_IMAGE_COUNT])
    )
    images = {
        format_value(image["id"]): image
        | {"file_name": image_directory + file_name, "license": licenses.get(image.get("license"))}
        for image, file_name in zip(document["images"], file_names, strict=True)
    }
    rows = list(images.values())
    for annotation in document["annotations"]:
        image_id = format_value(annotation["image_id"])
        if (image := images.get(image_id)) is None:
            raise InputError(f"{path}: a caption refers to the unknown image_id {image_id}")
        rows.append(image | {"caption": annotation["caption"]})
    return rows


def _find_image_directory(path: Path, file_names: list[str]) -> str:
    """Return the images' relative directory: ../val2017/ for annotations/captions_val2017.json."""
    split = path.stem.rpartition("_")[2]
    subdirectories = ("", "images/", f"{split}/", f"images/{split}/")
    candidates = [parent + child for parent in ("", "../") for child in subdirectories]

    def count_existing_images(directory: str) -> int:
        return sum((path.parent / directory / file_name).exists() for file_name in file_names)

    return max(candidates, key=count_existing_images)
