"""Label Studio tasks with predictions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

from dipinto.core.collection import is_url
from dipinto.exports.dataset import Dataset, DatasetItem, DetectionRow, hash_text
from dipinto.exports.paths import find_common_directory, normalize_path
from dipinto.utils.errors import InputError

# The file's prefix, which distinguishes an earlier export from a user's own file.
FILE_PREFIX = '[{"meta": {"exported_by": "dipinto"'


def build_document(dataset: Dataset) -> list[dict[str, Any]]:
    """Return a task for every image. Boxes are in percent of the image's width and height."""
    paths = _list_local_paths(dataset)
    root = _find_document_root(dataset, paths)
    urls = {
        name: f"/data/local-files/?d={quote(path.relative_to(root).as_posix())}"
        for name, path in paths.items()
    }
    return [_build_task(i, urls.get(i.entry.image, i.entry.image)) for i in dataset.items]


def describe_setup(dataset: Dataset) -> str:
    """Return the settings and labeling interface with which Label Studio shows the tasks."""
    lines = []
    if paths := _list_local_paths(dataset):
        root = _find_document_root(dataset, paths)
        storages = {root.joinpath(*p.parent.relative_to(root).parts[:1]) for p in paths.values()}
        lines += [
            "Start Label Studio with:",
            "  LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true",
            f"  LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={root}",
            "Add a source storage of the type Local files, and do not sync it, for each of:",
            *(f"  {storage}" for storage in sorted(storages)),
        ]
    lines += [
        "Labeling interface:",
        '  <View><Image name="image" value="$image"/><RectangleLabels name="label" toName="image">',
        *(f"    <Label value={quoteattr(category.label)}/>" for category in dataset.categories),
        "  </RectangleLabels></View>",
    ]
    return "\n".join(lines)


def _list_local_paths(dataset: Dataset) -> dict[str, Path]:
    """Return the absolute path of each image that is not on the web, by name."""
    paths = {}
    for item in dataset.items:
        if not isinstance(item.image.source, Path):
            raise InputError("label-studio refers to image files, so it needs paths, not arrays")
        if not is_url(item.entry.image):
            paths[item.entry.image] = normalize_path(item.image.source)
    return paths


def _find_document_root(dataset: Dataset, paths: Mapping[str, Path]) -> Path:
    """Label Studio serves only files in a storage, which must be a subdirectory of this root."""
    directories = {path.parent.parent for path in paths.values()}
    if dataset.root:
        directories.add(normalize_path(dataset.root))
    return find_common_directory(directories)


def _build_task(item: DatasetItem, url: str) -> dict[str, Any]:
    prediction = {
        "model_version": "dipinto",
        "score": max((box.score for box in item.boxes), default=0.0),
        "result": [_build_region(item, box, box_index) for box_index, box in enumerate(item.boxes)],
    }
    return {
        "meta": {"exported_by": "dipinto"},
        "data": item.catalog | {"image": url},
        "predictions": [prediction],
    }


def _build_region(item: DatasetItem, box: DetectionRow, box_index: int) -> dict[str, Any]:
    x0, y0, x1, y1 = box.xyxy
    width, height = item.image.width, item.image.height
    return {
        "id": hash_text(f"{box_index} {item.entry.image}")[:10],
        "type": "rectanglelabels",
        "from_name": "label",
        "to_name": "image",
        "original_width": width,
        "original_height": height,
        "image_rotation": 0,
        "origin": "manual" if box.is_reviewed else "prediction",
        "score": box.score,
        "value": {
            "x": 100 * x0 / width,
            "y": 100 * y0 / height,
            "width": 100 * (x1 - x0) / width,
            "height": 100 * (y1 - y0) / height,
            "rotation": 0,
            "rectanglelabels": [box.category.label],
        },
    } | ({"meta": {"text": [box.pose]}} if box.pose else {})
