"""Incremental annotation: only the files without a current result in an index are annotated."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from dipinto.core.detections import SCHEMA, Detections
from dipinto.core.images import LazyImage, open_image
from dipinto.exports.backups import create_backup
from dipinto.exports.csv import DETECTIONS_FORMAT, write_csv
from dipinto.exports.output_guard import check_output_file, replace_output_file
from dipinto.store.cache import compute_cache_key
from dipinto.store.manifest import Manifest
from dipinto.utils.errors import InputError, UnreadableImageError
from dipinto.utils.parallel import map_distributed, map_threaded, use_distributed_mapper
from dipinto.workflow.annotation_index import (
    AnnotationIndex,
    FileRecord,
    get_index_path,
    open_index,
)
from dipinto.workflow.new_images import (
    Images,
    check_any_readable,
    connect_image_cluster,
    list_named_images,
)

if TYPE_CHECKING:
    from dipinto.workflow.project import Project


@dataclass(frozen=True)
class IncrementalResult:
    """The result of an incremental run."""

    detections: Detections  # `skipped` lists this run's unreadable files
    images: Mapping[str, LazyImage]  # this run's readable files, by name
    annotated_count: int  # those of `images` that had no current result


def annotate_incrementally(
    project: "Project", images: Images, output_path: Path, min_score: float, cluster: str | None
) -> IncrementalResult:
    """Implement `Project.annotate_incrementally`. The result has all rows of `output_path`."""
    check_output_file(output_path, DETECTIONS_FORMAT)
    files = list_files(images)
    with open_index(get_index_path(output_path)) as index:
        if not output_path.exists():
            # Removing the output starts a new one, without the rows of files that are not listed.
            index.save_records([], index.records.keys() - map(_get_record_path, files.values()))
        elif not index.records and output_path.read_bytes().strip().count(b"\n"):
            create_backup(output_path)  # it may have rows of files that this run does not list
        result = update_index(project, index, files, min_score, cluster)
        table = _build_table(sorted((r.name, r.boxes) for r in index.records.values()))
        detections = Detections(table, result.detections.skipped)
        with replace_output_file(output_path, DETECTIONS_FORMAT) as temporary_path:
            write_csv(detections, temporary_path)
    return IncrementalResult(detections, result.images, result.annotated_count)


def list_files(images: Images) -> dict[str, Path]:
    """Like `list_named_images`, for paths only. A directory may be empty."""
    files = {}
    for name, source in list_named_images(images, allow_empty=True).items():
        if not isinstance(source, Path):
            raise InputError(f"an incremental run needs paths, got a {type(source).__name__}")
        files[name] = source
    return files


def update_index(
    project: "Project",
    index: AnnotationIndex,
    files: Mapping[str, Path],
    min_score: float,
    cluster: str | None,
) -> IncrementalResult:
    """Annotate the `files` that are new or changed, and return the detections of all `files`."""
    training_id = Manifest.load(project.path).current
    detector_key = compute_cache_key(training_id, project.outcomes, min_score, version("dipinto"))
    records, skipped = _match_records(index, files)
    images = {
        name: LazyImage(name, files[name], record.content_key, record.width, record.height)
        for name, record in records.items()
    }
    pending = [images[name] for name in records if records[name].detector_key != detector_key]
    if pending:
        annotator = project._annotator

        def annotate_image(image: LazyImage) -> Detections:
            with use_distributed_mapper(map):  # already in a worker
                return annotator.annotate([image], lambda image: image, min_score)

        with connect_image_cluster(cluster, files.values()):
            results = map_distributed(annotate_image, pending, "Annotating")
            for image, detections in zip(pending, results, strict=True):
                if detections.skipped:
                    skipped += detections.skipped
                    del images[image.name]
                    continue
                boxes = json.dumps(detections.table.drop("image").rows())
                records[image.name] = records[image.name]._replace(
                    detector_key=detector_key, boxes=boxes
                )
                index.save_records([records[image.name]])
    check_any_readable(len(files), tuple(skipped))
    table = _build_table((name, records[name].boxes) for name in images)
    annotated_count = sum(image.name in images for image in pending)
    return IncrementalResult(Detections(table, tuple(skipped)), images, annotated_count)


def _match_records(
    index: AnnotationIndex, files: Mapping[str, Path]
) -> tuple[dict[str, FileRecord], list[tuple[str, str]]]:
    """Give each readable file a record, by name, and list the name and reason of the others."""

    def read_record(name: str) -> FileRecord | UnreadableImageError:
        path, stat_key = _get_record_path(files[name]), _get_stat_key(files[name])
        if (known := index.records.get(path)) and known.stat_key == stat_key:
            return known
        try:
            image = open_image(files[name], name)
        except UnreadableImageError as error:
            return error
        if known and known.content_key == image.content_key:
            return known._replace(stat_key=stat_key)
        size = image.width, image.height
        name = known.name if known else name
        return FileRecord(path, name, stat_key, image.content_key, *size, "", "[]")

    results = dict(zip(files, map_threaded(read_record, list(files), "Checking"), strict=True))
    records = {name: result for name, result in results.items() if isinstance(result, FileRecord)}
    new_names = [name for name, record in records.items() if record.path not in index.records]
    # A new path with the content of a file that is gone is that file, moved or renamed.
    new_keys = {records[name].content_key for name in new_names}
    missing: dict[str, list[FileRecord]] = {}
    for record in index.records.values():
        if record.content_key in new_keys and not Path(record.path).exists():
            missing.setdefault(record.content_key, []).append(record)
    moved_paths = set()
    for name in new_names:
        if candidates := missing.get(records[name].content_key):
            old = candidates.pop()
            moved_paths.add(old.path)
            records[name] = records[name]._replace(detector_key=old.detector_key, boxes=old.boxes)
    used_names = {
        record.name for record in index.records.values() if record.path not in moved_paths
    }
    for name in used_names.intersection(new_names):  # another directory has this relative path
        records[name] = records[name]._replace(name=records[name].path)
    changed = [record for record in records.values() if record != index.records.get(record.path)]
    index.save_records(changed, moved_paths)
    errors = [result for result in results.values() if isinstance(result, UnreadableImageError)]
    return records, [(error.image, error.reason) for error in errors]


def _get_record_path(path: Path) -> str:
    """Return the absolute path, with escapes for any bytes that SQLite can't store as text."""
    absolute_path = (path.parent.resolve() / path.name).as_posix()
    return absolute_path.encode(errors="backslashreplace").decode()


def _get_stat_key(path: Path) -> str:
    """Return "" for a missing file. The ctime reveals a replacement that preserved the mtime."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _build_table(named_boxes: Iterable[tuple[str, str]]) -> pl.DataFrame:
    """Convert pairs of an image name and `FileRecord.boxes` to a `Detections` table."""
    rows = [(name, *row) for name, boxes in named_boxes for row in json.loads(boxes)]
    return pl.DataFrame(rows, SCHEMA, orient="row")
