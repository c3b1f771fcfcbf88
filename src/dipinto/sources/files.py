"""Dispatch from a file's suffix to its reader."""

from pathlib import Path

from dipinto.core.collection import Collection
from dipinto.core.images import IMAGE_SUFFIXES
from dipinto.sources import coco, delimited, iiif, json_tables, jsonl, parquet
from dipinto.sources.columns import ReaderConfig
from dipinto.sources.rows import check_document_size, read_document
from dipinto.sources.table_entries import read_table
from dipinto.utils.errors import InputError

UNSUPPORTED_SUFFIXES = {
    ".xls",
    ".xlsb",
    ".ods",
    ".numbers",
    ".zip",
    ".gz",
    ".pdf",
    ".docx",
    ".xml",
    *IMAGE_SUFFIXES,
}


def read_file(path: Path, config: ReaderConfig) -> Collection:
    """Read a table in any supported format, COCO captions or a IIIF document."""
    suffix, encoding = path.suffix.lower(), config.options.encoding
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if suffix in UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path}: a {suffix} file is not a source; use CSV, xlsx or a directory")
    if suffix in (".xlsx", ".xlsm"):
        from dipinto.sources import xlsx  # slow to import

        check_document_size(path.stat().st_size, path)
        grids = xlsx.read_grids(path)
    elif suffix in (".parquet", ".pq"):
        grids = parquet.read_grids(path)
    elif suffix in (".jsonl", ".ndjson"):
        grids = jsonl.read_grids(read_document(path, encoding), path)
    elif suffix in (".json", ".jsonld"):
        return _read_json(path, config)
    else:
        grids = delimited.read_grids(read_document(path, encoding), path)
    return read_table(grids, config, path)


def _read_json(path: Path, config: ReaderConfig) -> Collection:
    document = jsonl.parse_json(read_document(path, config.options.encoding), path)
    if iiif.is_iiif(document):
        return iiif.read_iiif(path, config, document)
    if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
        return coco.read_coco(document, config, path)
    return read_table(json_tables.read_grids(document, path), config, path)
