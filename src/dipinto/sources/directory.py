"""Reader for image directories with sidecar files, Hugging Face metadata or embedded captions."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dipinto.core.collection import Collection, Entry, is_url
from dipinto.core.file_listing import fold_file_name, list_files
from dipinto.core.images import IMAGE_SUFFIXES
from dipinto.core.rights import merge_columns
from dipinto.sources.captions import clean_caption
from dipinto.sources.columns import ReaderConfig
from dipinto.sources.embedded import read_embedded_metadata
from dipinto.sources.files import read_file
from dipinto.sources.path_matching import match_paths
from dipinto.sources.rows import build_collection, format_value, normalize_image_path, read_document
from dipinto.utils.errors import InputError
from dipinto.utils.progress import track_progress

METADATA_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
CAPTION_SUFFIXES = (".txt", ".caption")


def read_directory(directory: Path, config: ReaderConfig) -> Collection:
    """List the images recursively. Caption priority: text file, metadata file, XMP and embedded."""
    if config.options.image_root:
        raise InputError(f"--image-root applies to a table, but {directory} is a directory")
    paths = list_files(directory)
    paths_by_key = {fold_file_name(str(path)): path for path in paths}
    paths_by_key |= {str(path): path for path in paths}  # an exact name takes priority
    image_paths = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    image_names = [format_value(path.relative_to(directory).as_posix()) for path in image_paths]
    metadata_rows = _match_rows(list(_read_metadata_files(directory, paths, config)), image_names)

    def find_sidecars(path: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
        """Yield a.jpg.txt, then a.txt, for each suffix."""
        for name in (f"{stem}{s}" for s in suffixes for stem in (path, path.with_suffix(""))):
            if sidecar := paths_by_key.get(name) or paths_by_key.get(fold_file_name(name)):
                yield sidecar

    entries: list[Entry] = []
    origin_counts: Counter[str] = Counter()
    named_paths = zip(image_names, image_paths, strict=True)
    for name, path in track_progress(named_paths, "Reading captions", len(image_paths)):
        entry, origin = metadata_rows.pop(name, Entry(name)), "metadata file"
        for sidecar in find_sidecars(path, CAPTION_SUFFIXES):
            if captions := _read_sidecar(sidecar, config.options.encoding):
                entry, origin = replace(entry, captions=captions), f"{sidecar.suffix.lower()} files"
                break
        if not entry.captions:
            xmp_path = next(find_sidecars(path, (".xmp",)), None)
            captions, fields = read_embedded_metadata(path, xmp_path, config.language)
            merged = merge_columns([*entry.columns.items(), *fields.items()])
            entry = replace(entry, captions=captions, columns=merged)
            origin = ".xmp files" if xmp_path else "embedded metadata"
        origin_counts[origin] += bool(entry.captions)
        entries.append(entry)
    entries += metadata_rows.values()  # missing or remote; resolved when they are opened
    if not entries or (config.need_captions and not any(entry.captions for entry in entries)):
        raise _make_empty_error(directory, bool(image_paths))
    origins = [f"{origin} ({count})" for origin, count in origin_counts.most_common() if count]
    collection = build_collection(entries, directory, directory)
    return replace(collection, layout={"caption sources": origins})


def _read_metadata_files(
    directory: Path, paths: list[Path], config: ReaderConfig
) -> Iterator[Entry]:
    """Yield the rows of all metadata files, with paths relative to `directory`."""
    for path in paths:
        if path.stem == "metadata" and path.suffix.lower() in METADATA_SUFFIXES:
            subdirectory = path.parent.relative_to(directory)
            for row in read_file(path, replace(config, need_images=True)).entries:
                image = normalize_image_path((subdirectory / row.image).as_posix())
                yield row if is_url(row.image) else replace(row, image=image)


def _match_rows(rows: list[Entry], image_names: list[str]) -> dict[str, Entry]:
    """Key each row by its image's name on disk, which may differ in case or subdirectory."""
    exact_names, names_by_key = set(image_names), {fold_file_name(n): n for n in image_names}
    local_keys = [fold_file_name(row.image) for row in rows if not is_url(row.image)]
    matches = match_paths(local_keys, names_by_key).matches
    matched_rows: dict[str, Entry] = {}
    for row in rows:
        name, key = row.image, fold_file_name(row.image)
        if name not in exact_names and matches.get(key, "").endswith(key):
            name = names_by_key[matches[key]]
        pairs = [*row.columns.items(), *matched_rows.get(name, row).columns.items()]
        matched_rows[name] = replace(row, image=name, columns=merge_columns(pairs))
    return matched_rows


def _read_sidecar(path: Path, encoding: str | None) -> tuple[str, ...]:
    """Return the lines that are captions. Those of a YOLO label file are not."""
    lines = read_document(path, encoding).splitlines() if path.is_file() else []
    return tuple(filter(None, map(clean_caption, lines)))


def _make_empty_error(directory: Path, has_images: bool) -> InputError:
    tables = sorted(
        p.name for p in directory.iterdir() if p.suffix in (*METADATA_SUFFIXES, ".xlsx")
    )
    cause = "no caption in a sidecar, a metadata file or an image" if has_images else "no image"
    hint = f"; if {tables[0]} lists the captions, pass it as the source" if tables else ""
    return InputError(f"{directory} has {cause}{hint}")
