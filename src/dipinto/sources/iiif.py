"""Breadth-first crawl of IIIF Presentation 2 and 3 collections, manifests and canvases."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin

from dipinto.core.collection import Collection, Entry, is_url
from dipinto.core.plaintext import decode_text
from dipinto.sources.columns import ReaderConfig
from dipinto.sources.download import DownloadError, download_url
from dipinto.sources.iiif_values import get_resource_id, get_resource_type, to_list
from dipinto.sources.jsonl import parse_json
from dipinto.sources.manifest import parse_manifest
from dipinto.sources.rows import (
    build_collection,
    check_row_count,
    get_host,
    normalize_image_path,
    read_document,
)
from dipinto.sources.throttle import HostBusyError
from dipinto.utils.errors import InputError
from dipinto.utils.parallel import map_threaded

Location = str | Path  # a URL, or a local file

DOCUMENT_TYPES = ("Collection", "Manifest", "Canvas")
MEMBER_KEYS = ("items", "members", "collections", "manifests")
MAX_CRAWL_DEPTH = 10_000  # nested collections or consecutive pages


def is_iiif(document: Any) -> bool:
    """Whether parsed JSON is a IIIF document that can contain images."""
    return isinstance(document, dict) and get_resource_type(document) in DOCUMENT_TYPES


def read_iiif(source: Location, config: ReaderConfig, document: Any = None) -> Collection:
    """Read the images of `source` and of all documents that it references.

    `document` is the parsed JSON of `source`, if already loaded. An unreadable referenced
    document becomes an entry with its `problem` set.
    """
    root = source.parent if isinstance(source, Path) else Path()
    crawler = _Crawler(root, config, {get_host(str(source))} - {""})
    rows, frontier = crawler.parse_document(source, document or crawler.load_document(source))
    visited = {source}
    for _ in range(MAX_CRAWL_DEPTH):
        frontier = [location for location in dict.fromkeys(frontier) if location not in visited]
        visited.update(frontier)
        results = map_threaded(crawler.visit_document, list(frontier), "Reading manifests")
        for new_rows, locations in results:
            rows += new_rows
            frontier += locations
            check_row_count(len(rows) + len(frontier), source)
        if visited.issuperset(frontier):
            break
    else:
        raise InputError(f"{source} nests more than {MAX_CRAWL_DEPTH:,} collections or pages")
    if rows and all(row.problem for row in rows):
        raise InputError(f"{source} has no usable image; {rows[0].image}: {rows[0].problem}")
    fields = list(config.options.caption_columns)
    return replace(
        build_collection(rows, source, root),
        hosts=frozenset(crawler.allowed_hosts),
        layout={"caption sources": fields or ["IIIF labels, summaries, metadata and annotations"]},
        unread_documents=tuple(sorted(crawler.unread_pages.items())),
    )


class _Crawler:
    """Loads and parses documents. Only local ones may reference files and private hosts."""

    def __init__(self, root: Path, config: ReaderConfig, allowed_hosts: set[str]) -> None:
        self.root, self.config, self.allowed_hosts = root, config, allowed_hosts
        self.unread_pages: dict[str, str] = {}  # the reason for each annotation page

    def visit_document(self, location: Location) -> tuple[list[Entry], list[Location]]:
        try:
            return self.parse_document(location, self.load_document(location))
        except HostBusyError:
            raise
        except InputError as error:
            return [Entry(str(location), problem=str(error))], []

    def load_document(self, location: Location) -> Any:
        if isinstance(location, Path):
            return parse_json(read_document(location, self.config.options.encoding), location)
        try:
            content = download_url(location, self.allowed_hosts)
        except DownloadError as error:
            raise InputError(f"can't read {location}: {error}") from error
        return parse_json(decode_text(content, location), location)

    def load_page(self, location: Location, reference: str) -> dict[str, Any]:
        """Load an annotation page that `location` references. An unreadable one is empty."""
        try:
            page = self.load_document(self._resolve_reference(location, reference))
        except HostBusyError:
            raise
        except InputError as error:
            self.unread_pages[reference] = f"its annotations are not read: {error}"
            return {}
        return page if isinstance(page, dict) else {}

    def parse_document(
        self, location: Location, document: Any
    ) -> tuple[list[Entry], list[Location]]:
        """Return the rows of `document` and the locations of the documents that it references."""
        if not is_iiif(document):
            raise InputError(f"{location} is not a IIIF manifest or collection")
        rows, locations, load_page = [], [], cache(partial(self.load_page, location))
        try:
            for member in _iter_members(document):
                if isinstance(member, str):
                    locations.append(self._resolve_reference(location, member))
                else:
                    manifest_rows = parse_manifest(member, self.config, load_page)
                    rows += [self._resolve_image(location, row) for row in manifest_rows]
        except (TypeError, ValueError, LookupError, AttributeError, RecursionError) as error:
            raise InputError(f"{location} is not valid IIIF: {error!r}") from error
        return rows, locations

    def _resolve_reference(self, location: Location, reference: str) -> Location:
        if isinstance(location, str):
            return urljoin(location, reference)  # a string is never opened as a file
        if is_url(reference):
            self.allowed_hosts.add(get_host(reference))
            return reference
        return Path(os.path.normpath(location.parent / unquote(reference.removeprefix("file://"))))

    def _resolve_image(self, location: Location, row: Entry) -> Entry:
        if row.problem:
            return row
        resolved = self._resolve_reference(location, row.image)
        if isinstance(resolved, Path):
            return replace(row, image=normalize_image_path(os.path.relpath(resolved, self.root)))
        problem = "" if is_url(resolved) else "a remote document may reference only http(s) URLs"
        return replace(row, image=resolved, problem=problem)


def _iter_members(document: dict[str, Any]) -> Iterator[dict[str, Any] | str]:
    """Yield the embedded manifests of `document`, and the URLs of the referenced ones."""
    if get_resource_type(document) != "Collection":
        yield document
        return
    for key in (*MEMBER_KEYS, "first", "next"):
        for item in to_list(document.get(key)):
            if isinstance(item, dict) and any(map(item.get, (*MEMBER_KEYS, "sequences"))):
                yield from _iter_members(item)
            else:
                yield get_resource_id(item)
