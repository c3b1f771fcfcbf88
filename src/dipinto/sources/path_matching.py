"""Matching of image paths that two files spell with different directory prefixes."""

import posixpath
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

PathKey = tuple[str, ...]  # normalized path components, file name first


@dataclass(frozen=True)
class PathMatches:
    """The result of `match_paths`. All paths keep the caller's spelling.

    Attributes:
        matches: Query path to candidate path. Unmatched and ambiguous queries are absent.
        ambiguous: Each path, query or candidate, that matches several paths of the other list,
            to those paths in sorted order.
    """

    matches: dict[str, str]
    ambiguous: dict[str, list[str]]


def match_paths(query_paths: Iterable[str], candidate_paths: Iterable[str]) -> PathMatches:
    """Match equal paths first, then the remaining paths where one is a suffix of the other.

    Paths are compared by whole components, with either slash, in Unicode NFC. Several spellings
    of one candidate resolve to the first, so `match_paths(paths, paths)` deduplicates `paths`.
    The cost is linear in the number of paths, even if all of them share one file name.
    """
    queries, candidates = _group_by_key(query_paths), _group_by_key(candidate_paths)
    candidates_by_query: dict[PathKey, list[PathKey]] = {}
    queries_by_candidate: dict[PathKey, list[PathKey]] = {}
    for query, candidate in _find_key_pairs(queries, candidates):
        candidates_by_query.setdefault(query, []).append(candidate)
        queries_by_candidate.setdefault(candidate, []).append(query)
    matches = {
        path: candidates[keys[0]][0]
        for query, keys in candidates_by_query.items()
        if len(keys) == len(queries_by_candidate[keys[0]]) == 1
        for path in queries[query]
    }
    ambiguous = {
        paths[key][0]: sorted(other_paths[other_key][0] for other_key in other_keys)
        for keys_by_key, paths, other_paths in (
            (candidates_by_query, queries, candidates),
            (queries_by_candidate, candidates, queries),
        )
        for key, other_keys in keys_by_key.items()
        if len(other_keys) > 1
    }
    return PathMatches(matches, ambiguous)


def _group_by_key(paths: Iterable[str]) -> dict[PathKey, list[str]]:
    groups: dict[PathKey, list[str]] = {}
    for path in paths:
        normalized = posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))
        groups.setdefault(PurePosixPath(normalized).parts[::-1], []).append(path)
    return groups


def _find_key_pairs(
    queries: dict[PathKey, list[str]], candidates: dict[PathKey, list[str]]
) -> Iterator[tuple[PathKey, PathKey]]:
    """Yield matching (query, candidate) keys. Each longer key looks up its own prefixes."""
    unmatched_queries = queries.keys() - candidates.keys()
    unmatched_candidates = candidates.keys() - queries.keys()
    for query in queries:
        if query in candidates:
            yield query, query
        else:
            yield from ((query, key) for key in _find_prefixes(query, unmatched_candidates))
    for candidate in candidates:
        if candidate not in queries:
            yield from ((key, candidate) for key in _find_prefixes(candidate, unmatched_queries))


def _find_prefixes(key: PathKey, keys: set[PathKey]) -> list[PathKey]:
    return [key[:length] for length in range(1, len(key)) if key[:length] in keys]
