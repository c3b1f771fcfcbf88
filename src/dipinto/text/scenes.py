"""Splitting of captions into scenes (Crowley and Zisserman 2013, section 2)."""

import html
import re
from dataclasses import dataclass

from dipinto.core.plaintext import URL_PATTERN
from dipinto.text.assertion import compute_weights
from dipinto.text.headings import find_headings
from dipinto.text.language import Language, Word

SCENE_SEPARATOR = re.compile(r"[|\n]")


@dataclass(frozen=True, slots=True)
class Scene:
    """The tokens that describe one side or zone of an object."""

    words: list[Word]
    weights: list[float]  # per word: 1 asserted, 0.5 uncertain, 0 negated


def split_scenes(caption: str, language: Language, *, has_headings: bool) -> list[str]:
    """Return each scene's text without its heading: "A. ...; B. ..." or "Body: ... | Neck: ...".

    `has_headings` is the result of `has_scene_headings` for the caption's collection.
    """
    # Exports from web catalogues contain &nbsp; and &eacute;.
    caption = URL_PATTERN.sub(" ", html.unescape(caption))
    for heading in reversed(list(find_headings(caption, language)) if has_headings else []):
        caption = f"{caption[: heading.start()]}|{caption[heading.end() :]}"
    return [text for part in SCENE_SEPARATOR.split(caption) if (text := part.strip(" \t\r;"))]


def parse_scenes(caption: str, language: Language, *, has_headings: bool) -> list[Scene]:
    """Split `caption` into scenes, tokenize them and weight each token."""
    texts = split_scenes(caption, language, has_headings=has_headings)
    return [
        Scene(words, compute_weights(words, language))
        for words in map(language.tokenize_text, texts)
    ]
