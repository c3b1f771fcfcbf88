"""Tokenization: case and accent folding, singular forms, and the grammatical roles of words."""

import re
import tomllib
import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files

import simplemma

from dipinto.utils.errors import InputError

# A word, or punctuation that delimits phrases. Hyphens and apostrophes only delimit words.
TOKEN_PATTERN = re.compile(r"[^\W_]+|[,;:.!?()\[\]|/\n]")
STOP_WORD_ROLES = frozenset(
    {"without", "not", "perhaps", "alternative", "between", "article", "function", "punctuation"}
)
# The keys of the word lists in languages/*.toml.
ROLES = STOP_WORD_ROLES | {
    "linking",
    "and",
    "with",
    "generic",
    "verb",
    "noun",
    "location",
    "animal",
    "scene",
    "abstract",
    "state",
}
TOKEN_CACHE_SIZE = 200_000
MAX_ACCENT_POSITIONS = 8  # counted from the end of the word


@dataclass(frozen=True, slots=True, eq=False)
class Word:
    """One token of a caption: a word or a punctuation mark."""

    text: str  # lowercase, with accents
    forms: tuple[str, ...]  # the folded text, then its possible singular forms
    roles: frozenset[str]  # a subset of ROLES and "proper"

    @property
    def is_content(self) -> bool:
        """Whether the token is neither a stop word nor punctuation."""
        return self.roles.isdisjoint(STOP_WORD_ROLES)

    @property
    def is_keyword(self) -> bool:
        """Whether the token can denote an object or a pose."""
        return self.is_content and "generic" not in self.roles

    @property
    def is_object(self) -> bool:
        """Whether the token can denote an object with a bounding box."""
        return self.is_keyword and "verb" not in self.roles

    @property
    def is_pose(self) -> bool:
        """Whether the token can denote a pose: an action, or an animal that is fought or ridden."""
        is_action = "verb" in self.roles and self.roles.isdisjoint({"state", "with", "linking"})
        return self.is_keyword and (is_action or "animal" in self.roles)


def fold_text(text: str) -> str:
    """Remove case and accents from `text`."""
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return "".join(char for char in decomposed if not unicodedata.combining(char)).casefold()


class Language:
    """The lemmatizer of one language, with its rules from languages/ if a file exists."""

    def __init__(self, code: str) -> None:
        try:
            simplemma.is_known("a", code)
        except ValueError:
            raise InputError(
                f"there is no language {code!r}; use an ISO 639 code such as en, de, fr, it or el"
            ) from None
        path = files("dipinto.text") / "languages" / f"{code}.toml"
        self._code = code
        self._rules = tomllib.loads(path.read_text("utf-8")) if path.is_file() else {}
        self._words_by_role = {
            role: set(fold_text(self._rules.get(role, "")).split()) for role in ROLES
        }
        self._stop_words = set().union(*(self._words_by_role[role] for role in STOP_WORD_ROLES))
        self._parse_token_cached = lru_cache(TOKEN_CACHE_SIZE)(self._parse_token)

    def tokenize_text(self, text: str) -> list[Word]:
        """Tokenize `text` into words and punctuation, in order."""
        tokens = TOKEN_PATTERN.findall(unicodedata.normalize("NFKC", text))
        return list(map(self._parse_token_cached, tokens))

    def is_negation_exception(self, words: list[Word], index: int) -> bool:
        """Whether the negation at `index` is part of an idiom that negates nothing."""
        pattern = self._rules.get("negation_exception")
        context = (
            words[i].forms[0] if 0 <= i < len(words) else "" for i in range(index - 1, index + 2)
        )
        return bool(pattern and re.fullmatch(pattern, " ".join(context), re.VERBOSE))

    def is_adjective_form(self, word: Word) -> bool:
        """Whether `word` has an ending that is typical of adjectives."""
        return bool(re.search(self._rules.get("adjective_form", "$^"), word.forms[0]))

    def _parse_token(self, token: str) -> Word:
        text, folded = token.lower(), fold_text(token)
        if not token.isalnum():
            return Word(text, (text,), frozenset({"punctuation"}))
        if accented_roles := self._rules.get("accented_roles", {}).get(text):
            return Word(text, (folded,), frozenset(accented_roles.split()))
        # Title case is ignored, except in German, where it distinguishes nouns from verbs.
        lemma = self._find_lemma(token if self._code == "de" and token.istitle() else text)
        forms = (folded, *self._find_singular_forms(folded, lemma))
        roles = {role for role, words in self._words_by_role.items() if not words.isdisjoint(forms)}
        pattern = self._rules.get("verb_form")
        if lemma and pattern and "noun" not in roles and re.search(pattern, f"{folded} {lemma}"):
            roles.add("verb")
        if not lemma or not lemma.islower():
            roles.add("proper")  # or unknown to the lemmatizer
        elif re.search(self._rules.get("abstract_form", "$^"), folded) and "noun" not in roles:
            roles.add("abstract")
        if len(folded) < 2 or folded.isdigit():
            roles.add("generic")
        return Word(text, forms, frozenset(roles))

    def _find_lemma(self, text: str) -> str | None:
        """Lemmatize `text`. Uppercase Greek omits its accent, so each position is tried."""
        accent = self._rules.get("accent", "")
        positions = range(len(text), 0, -1)[:MAX_ACCENT_POSITIONS] if accent else ()
        for spelling in (text, *(text[:index] + accent + text[index:] for index in positions)):
            composed = unicodedata.normalize("NFC", spelling)
            if simplemma.is_known(composed, self._code):
                return simplemma.lemmatize(composed, self._code)
        return None

    def _find_singular_forms(self, folded: str, lemma: str | None) -> list[str]:
        if folded in self._stop_words:
            return []
        if folded in self._rules.get("irregular", {}):
            forms = [self._rules["irregular"][folded]]
        elif lemma and fold_text(lemma) != folded:
            forms = [fold_text(lemma)] if re.search(self._rules.get("plural", ""), folded) else []
        else:
            endings = self._rules.get("endings", {}).items()
            forms = [folded.removesuffix(old) + new for old, new in endings if folded.endswith(old)]
            # The lemmatizer returns "mules" unchanged, but "glass" and "Paris" are not plurals.
            if lemma:
                forms = [f for f in forms if lemma.islower() and self._find_lemma(f) == f]
        # Exclude stop words: "Ares" is not the plural of "are".
        return [f for f in forms if f != folded and len(f) > 1 and f not in self._stop_words]


@cache
def load_language(code: str) -> Language:
    """Load the language with the ISO 639 `code`. Raises `InputError` if it is unsupported."""
    return Language(code.lower())


def get_canonical_form(word: Word, vocabulary: frozenset[str]) -> str:
    """Return the singular of `word` if it is in `vocabulary`, and otherwise its folded text."""
    return next((form for form in word.forms[1:] if form in vocabulary), word.forms[0])
