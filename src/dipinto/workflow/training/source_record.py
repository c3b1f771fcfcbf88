"""Recording the inputs of `learn`, and finding them again for `update`.

A project may come from someone else, and its record could name any file or URL. So `update` reads
only a record whose hash this user's cache directory holds, which `learn` puts there.
"""

import logging
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from platformdirs import user_cache_path

from dipinto.core.collection import Collection, is_url
from dipinto.core.provenance import SourceRecord
from dipinto.core.source_options import SourceOptions
from dipinto.sources import Source, read_source
from dipinto.store.cache import compute_cache_key
from dipinto.store.roots import list_locations
from dipinto.utils.errors import InputError
from dipinto.utils.files import write_bytes

logger = logging.getLogger(__name__)


def create_record(source: Source, options: SourceOptions, project_path: Path) -> SourceRecord:
    """Return the record of a source. Complete it with `register_record`."""
    return SourceRecord(
        source=(str(source),) if is_url(str(source)) else _locate(source, project_path),
        options=replace(options, image_root=None),
        image_root=_locate(options.image_root, project_path),
        nonce=uuid.uuid4().hex,
    )


def register_record(
    record: SourceRecord, names: object, examples: object, project_path: Path
) -> SourceRecord:
    """Add `names` and `examples` to `record` if they are paths, and mark it as this user's."""
    record = replace(
        record,
        names=_locate(names, project_path) or record.names,
        examples=_locate(examples, project_path) or record.examples,
    )
    with suppress(OSError):  # with a read-only home directory, `update` uses the stored captions
        write_bytes(_get_marker_path(record), b"", durable=False)
    return record


def verify_record(record: SourceRecord | None) -> SourceRecord | None:
    """Return `record` if this user registered it, and None otherwise."""
    if record is None or _get_marker_path(record).is_file():
        return record
    logger.warning(
        "The source is not read, because this user did not learn the project on this machine."
        " To take in new images or captions, run `dipinto learn`."
    )
    return None


def find_path(locations: tuple[str, ...], project_path: Path) -> Path | None:
    """Return the first of a record's `locations` that exists."""
    paths = (project_path.resolve() / location for location in locations)
    return next((path.parent.resolve() / path.name for path in paths if path.exists()), None)


def read_recorded_source(
    record: SourceRecord, language: str, project_path: Path, *, need_captions: bool
) -> Collection | None:
    """Read the source again. If it is unavailable, log a warning and return None."""
    if not record.source:  # a DataFrame
        return None
    source = find_path(record.source, project_path) or record.source[-1]
    image_root = find_path(record.image_root, project_path)
    options = replace(record.options, image_root=str(image_root) if image_root else None)
    try:
        return read_source(source, options, language=language, need_captions=need_captions)
    except (InputError, OSError) as error:
        logger.warning("The stored captions are used, because the source can't be read: %s", error)
        return None


def _locate(path: object, project_path: Path) -> tuple[str, ...]:
    return list_locations(Path(path), project_path) if isinstance(path, str | Path) else ()


def _get_marker_path(record: SourceRecord) -> Path:
    key = compute_cache_key(record.nonce, record.source, record.image_root, record.names)
    return user_cache_path("dipinto") / "sources" / compute_cache_key(key, record.examples)
