"""Scene headings such as "A.", "A,B:" and "Neck:", and whether a collection uses them."""

import html
import re
from collections.abc import Iterator

from dipinto.core.collection import Collection
from dipinto.text.language import Language

MIN_HEADED_FRACTION = 0.2  # of the distinct captions
MIN_DISTINCT_HEADINGS = 2  # one repeated prefix is more probably an initial: "A. Dürer"

# The letter of a side, in Latin or Greek: "A", "A2", "A,B", "A and B".
SIDE = r"[ABCI\u0391\u0392]\d?"
SIDES = rf"{SIDE}(?:(?:, ?| and |-|/){SIDE}){{0,3}}"
SIDE_HEADING = re.compile(rf"(?:^|(?<=[\s;|])){SIDES}(?::(?!\d)|\.(?!\S))")
CLAUSE_PREFIX = re.compile(r"(?:^|(?<=[;.|\n])) {0,3}([^\W_][^;.|:\n]{0,31}):(?!(?<=\d:)\d)")
CLAUSE_END = re.compile(r"(?:^|[;.,:|\n])\s*$")
CODE = re.compile(r"[A-Z]{1,2}\d?")  # "BD" for the body, "UH" for under the handle


def has_scene_headings(collection: Collection, language: Language) -> bool:
    """Whether enough of the collection's captions have headings for these to be a convention."""
    captions = {caption for entry in collection.entries for caption in entry.captions}
    distinct_headings: set[str] = set()
    headed_count = 0
    for caption in captions:
        matches = find_headings(html.unescape(caption), language)
        headings = {match[0].strip(" .:") for match in matches}
        distinct_headings |= headings
        # A code alone is no evidence, because brands have the same form: "BP:", "VW:".
        headed_count += any(not CODE.fullmatch(h) or re.fullmatch(SIDE, h) for h in headings)
    is_frequent = headed_count >= MIN_HEADED_FRACTION * len(captions)
    return is_frequent and len(distinct_headings) >= MIN_DISTINCT_HEADINGS


def find_headings(caption: str, language: Language) -> Iterator[re.Match[str]]:
    """Yield the non-overlapping spans of `caption` that have the form of a heading, in order."""
    prefixes = CLAUSE_PREFIX.finditer(caption) if ":" in caption else ()
    matches = [match for match in prefixes if _is_location(match[1], language)]
    matches += SIDE_HEADING.finditer(caption)
    end = 0
    for match in sorted(matches, key=lambda match: (match.start(), -match.end())):
        start = match.start()
        # Inside a clause, "B." is an initial ("Susan B. Anthony") unless a heading precedes it.
        if start >= end and (
            end or match.re is CLAUSE_PREFIX or CLAUSE_END.search(caption[:start])
        ):
            end = match.end()
            yield match


def _is_location(prefix: str, language: Language) -> bool:
    """Whether `prefix` names only a part of the object: "Neck A", but not "A dog" or "Zeus"."""
    words = language.tokenize_text(re.sub(rf"\b{CODE.pattern}\b", "", prefix))
    if any(word.is_object and "location" not in word.roles for word in words):
        return False
    if "".join(prefix.split()[:1]) == "A" and any(word.is_content for word in words):
        return False  # the article: "A figure:"
    first_word = language.tokenize_text(prefix)[:1]  # empty for a lone combining accent
    return bool(CODE.fullmatch(re.split(r"\W", prefix)[0])) or any(
        "location" in word.roles for word in first_word
    )
