"""Search of captions by whole words and quoted phrases, matched as category labels are."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from dipinto.core.categories import Category
from dipinto.text.language import TOKEN_PATTERN, Language
from dipinto.text.mentions import LabelMatcher
from dipinto.text.scenes import Scene
from dipinto.utils.errors import InputError

QUOTE_PATTERN = re.compile("[\u201c\u201d\u201e\u00ab\u00bb]")
PHRASE_PATTERN = re.compile(r'(-?)(?:"([^"]*)"|([^\s",;]+))')


@dataclass(frozen=True)
class Phrase:
    """Consecutive words that a caption must contain or, if `is_negated`, must lack."""

    text: str
    is_negated: bool


def parse_phrases(text: str) -> list[Phrase]:
    """Split `text` into words and quoted phrases. A leading minus negates one."""
    text = QUOTE_PATTERN.sub('"', text)
    if text.count('"') % 2:
        raise InputError(f"{text!r} has a quotation mark that is not closed")
    matches = PHRASE_PATTERN.findall(text)
    phrases = [Phrase(quoted or word, bool(minus)) for minus, quoted, word in matches]
    for phrase in phrases:
        if not any(map(str.isalnum, phrase.text)):
            raise InputError(f"a caption is searched by words, and {phrase.text!r} has none")
    return phrases


def find_match_spans(
    caption: str, matcher: LabelMatcher, language: Language
) -> Iterator[tuple[int, int, list[int]]]:
    """Yield the start, end and class indices of each match. Offsets refer to NFC `caption`."""
    spans, words = [], []
    for token in TOKEN_PATTERN.finditer(unicodedata.normalize("NFC", caption)):
        for word in language.tokenize_text(token[0]):
            spans.append(token.span())
            words.append(word)
    for match in matcher.find_matches(Scene(words, [1.0] * len(words))):
        yield spans[match.start][0], spans[match.end - 1][1], match.class_indices


class CaptionIndex:
    """An inverted index from word forms to captions."""

    def __init__(self, captions: Iterable[str], language: Language) -> None:
        self._language, self._captions = language, set(captions)
        self._captions_by_form: dict[str, set[str]] = defaultdict(set)
        for caption in self._captions:
            for word in language.tokenize_text(caption):
                for form in word.forms:
                    self._captions_by_form[form].add(caption)

    def find_captions(self, phrases: Sequence[Phrase]) -> set[str]:
        """Return the captions that satisfy all `phrases`."""
        captions = self._captions
        for phrase in phrases:
            matches = self._match_phrase(phrase.text, captions)
            captions = captions - matches if phrase.is_negated else matches
        return captions

    def _match_phrase(self, text: str, captions: set[str]) -> set[str]:
        words = [w for w in self._language.tokenize_text(text) if "punctuation" not in w.roles]
        for word in words:
            postings = (self._captions_by_form.get(form, ()) for form in word.forms)
            captions = captions & set().union(*postings)
        if len(words) == 1:
            return captions
        matcher = LabelMatcher([Category(text)], self._language)
        return {c for c in captions if any(find_match_spans(c, matcher, self._language))}
