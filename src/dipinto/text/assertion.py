"""Negation and uncertainty: the weight with which a scene asserts each of its words."""

from collections.abc import Iterable

from dipinto.text.language import Language, Word

UNCERTAIN_WEIGHT = 0.5
MAX_PHRASE_NOUNS = 2  # "without a red lion skin"
MAX_LEADING_WORDS = 3  # articles and linking words: "not even with a dog"
NEGATION_ROLES = frozenset({"without", "not"})


def compute_weights(words: list[Word], language: Language) -> list[float]:
    """Return one weight per word: 1 if asserted, `UNCERTAIN_WEIGHT` if hedged, 0 if negated."""
    weights = [1.0] * len(words)

    def clamp_weights(indices: Iterable[int], max_weight: float) -> None:
        for index in indices:
            weights[index] = min(weights[index], max_weight)

    bracket_index = None
    for index, word in enumerate(words):
        if not word.roles:
            continue
        if word.text in ("(", "["):
            bracket_index = index
        elif word.text in (")", "]"):
            bracket_index = None
        elif word.text == "?":
            # "(Zeus and Hera ?)" hedges the whole bracket; "Zeus (?)" and "Zeus?" hedge one word.
            start = index - 1
            if bracket_index is not None:
                start = bracket_index - (bracket_index == index - 1)
            clamp_weights(range(max(start, 0), index), UNCERTAIN_WEIGHT)
            bracket_index = None if bracket_index is None else index
        elif not NEGATION_ROLES.isdisjoint(word.roles):
            if not language.is_negation_exception(words, index):
                phrase = _find_negated_phrase(words, index)
                clamp_weights(phrase, 0.0)
                if phrase:
                    clamp_weights(_find_list_items(words, phrase.stop), 0.0)
                    clamp_weights(_find_conjunct(words, phrase.stop), UNCERTAIN_WEIGHT)
        elif "perhaps" in word.roles:
            clamp_weights(_find_noun_phrase(words, index), UNCERTAIN_WEIGHT)
        elif "alternative" in word.roles and index:
            weight = 0.0 if weights[index - 1] == 0 else UNCERTAIN_WEIGHT
            clamp_weights([index - 1, *_find_noun_phrase(words, index)], weight)
    return weights


def _find_negated_phrase(words: list[Word], index: int) -> range:
    """Return the noun phrase that the negation at `index` applies to."""
    phrase = _find_noun_phrase(words, index, ("article", "linking", "with"))
    # The word directly after "not" may be a verb, whose object exists: "do not feed birds".
    return phrase[:1] if "not" in words[index].roles and phrase.start == index + 1 else phrase


def _find_list_items(words: list[Word], start: int) -> range:
    """Return the rest of a list that ends in "or": "without dog[, cat or bird]"; else empty."""
    index = start
    while index < len(words) and words[index].text == ",":
        if _has_role(words, index + 1, "alternative"):  # a serial comma
            index += 1
        elif item := _find_noun_phrase(words, index):
            index = item.stop
        else:
            return range(0)
    if not _has_role(words, index, "alternative"):
        return range(0)
    end = _find_noun_phrase(words, index).stop
    # "without helmet, Athena or Artemis with bow": the alternatives are a new clause's subject.
    return range(0) if _has_role(words, end, "with", "verb") else range(start, end)


def _find_conjunct(words: list[Word], index: int) -> range:
    """Return a bare final noun after "and", possibly negated too: "without hat and [coat]"."""
    if not _has_role(words, index, "and"):
        return range(0)
    phrase = _find_noun_phrase(words, index, ())
    is_final = phrase.stop == len(words) or _has_role(words, phrase.stop, "punctuation")
    return phrase if is_final else range(0)


def _find_noun_phrase(
    words: list[Word], index: int, leading_roles: tuple[str, ...] = ("article",)
) -> range:
    """Return the short noun phrase after `index`, without the words in `leading_roles`."""
    start = index + 1
    while start <= index + MAX_LEADING_WORDS and _has_role(words, start, *leading_roles):
        start += 1
    end, noun_count = start, 0
    while end < len(words) and noun_count < MAX_PHRASE_NOUNS:
        if not words[end].is_content or "verb" in words[end].roles:
            break
        # Leading adjectives are skipped only until the first noun: "a big red hat".
        noun_count += 1 if words[end].is_keyword or noun_count else 0
        end += 1
    return range(start, end)


def _has_role(words: list[Word], index: int, *roles: str) -> bool:
    return index < len(words) and not words[index].roles.isdisjoint(roles)
