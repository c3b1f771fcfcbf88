"""Image search by detected labels: a boolean query's parser, description and evaluation."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import polars as pl

from dipinto.core.categories import Category
from dipinto.text.language import Language, Word
from dipinto.text.mentions import LabelMatcher
from dipinto.text.scenes import Scene
from dipinto.utils.errors import InputError

MINUS_PATTERN = re.compile(r"(?<![^\s(,])[-\u2013\u2212](?=[\w(\"])")
DASH_PATTERN = re.compile(r"(?<!\S)[-\u2013\u2212](?!\S)")
MAX_TOKENS = 200  # bounds the parser's recursion
# These apply in every language, in addition to its own words.
OPERATORS_BY_TEXT = {
    **dict.fromkeys(("and", "with", "but", ",", ";"), "and"),
    **dict.fromkeys(("not", "without", "except"), "not"),
    **{text: text for text in ("or", "(", ")")},
}


@dataclass(frozen=True)
class Term:
    """Requires a detection of `label`, in `pose` unless that is empty."""

    label: str
    pose: str = ""

    def match_detections(self) -> pl.Expr:
        """Return a filter for the detections that satisfy this term."""
        has_label = pl.col("label") == self.label
        return has_label & (pl.col("pose") == self.pose) if self.pose else has_label


@dataclass(frozen=True)
class Operation:
    """A boolean operation. "not" has one operand, and an "and" of none matches every image."""

    operator: Literal["and", "or", "not"]
    operands: tuple["Query", ...]


Query: TypeAlias = Term | Operation


def parse_query(
    text: str,
    categories: Sequence[Category],
    language: Language,
    poses_by_label: Mapping[str, Sequence[str]],
) -> Query:
    """Parse `text`. "or" binds tightest, then "without", then "and"; brackets override that.

    Raises `InputError` for any word that is not a category, one of its poses or an operator.
    """
    if DASH_PATTERN.search(text) and not any(DASH_PATTERN.search(c.label) for c in categories):
        raise InputError(f"a minus must directly precede the name that it excludes, got {text!r}")
    words = language.tokenize_text(MINUS_PATTERN.sub(" not ", text))
    if len(words) > MAX_TOKENS:
        raise InputError(f"a query may have {MAX_TOKENS} words, got {len(words)}")
    if not text.strip():
        return Operation("and", ())
    parser = _Parser(text, list(_scan_tokens(words, categories, language, poses_by_label)))
    query = parser.parse_conjunction()
    if parser.tokens:
        raise InputError(f"{text!r} closes a bracket that is not open")
    return query


def describe_query(query: Query, is_nested: bool = False) -> str:
    """Return `query` as text with explicit operators and brackets."""
    if isinstance(query, Term):
        return f"{query.pose} {query.label}".strip()
    operands = [describe_query(operand, is_nested=True) for operand in query.operands]
    if query.operator == "not":
        return f"not {operands[0]}"
    text = f" {query.operator} ".join(operands)
    return f"({text})" if is_nested else text


def list_terms(query: Query, *, is_negated: bool = False) -> list[Term]:
    """Return the terms under an even number of negations or, if `is_negated`, an odd number."""
    if isinstance(query, Term):
        return [] if is_negated else [query]
    is_negated ^= query.operator == "not"
    return [term for item in query.operands for term in list_terms(item, is_negated=is_negated)]


def search_images(images: pl.DataFrame, detections: pl.DataFrame, query: Query) -> pl.DataFrame:
    """Return the rows of `images` whose `detections` satisfy `query`, by descending `score`.

    A term scores its best detection, "or" its best operand, "and" its worst, and "not" 1.
    """

    def compute_score(node: Query) -> pl.Expr:  # -1 where the node does not hold
        if isinstance(node, Term):
            best = detections.filter(node.match_detections()).group_by("image").agg(pl.max("score"))
            scores = images.select("image").join(best, "image", "left", maintain_order="left")
            return pl.lit(scores["score"].fill_null(-1.0))
        operands = [compute_score(operand) for operand in node.operands]
        if node.operator == "not":
            return pl.when(operands[0] < 0).then(1.0).otherwise(-1.0)
        return (
            pl.max_horizontal(operands)
            if node.operator == "or"
            else pl.min_horizontal(1.0, *operands)
        )

    results = images.select("image", compute_score(query).alias("score"), pl.exclude("image"))
    return results.filter(pl.col("score") >= 0).sort("score", "image", descending=[True, False])


class _Parser:
    """Recursive descent over tokens, which are names or operators. It consumes `tokens`."""

    def __init__(self, text: str, tokens: list[Query | str]) -> None:
        self._text, self.tokens = text, tokens

    def parse_conjunction(self) -> Query:
        operands = [self._parse_negation()]
        while self.tokens and self.tokens[0] != ")":
            while self._consume_token("and"):
                pass
            operands.append(self._parse_negation())
        return _combine_operands("and", operands)

    def _parse_negation(self) -> Query:
        is_negated = self._consume_token("not")
        operands = [self._parse_operand()]
        while self._consume_token("or") or (is_negated and self._consume_token("nor")):
            operands.append(self._parse_operand())
        query = _combine_operands("or", operands)
        return Operation("not", (query,)) if is_negated else query

    def _parse_operand(self) -> Query:
        token = self.tokens.pop(0) if self.tokens else None
        if isinstance(token, Term | Operation):
            return token
        if token != "(":
            position = f"in place of {token!r}" if token else "at its end"
            raise InputError(f"{self._text!r} needs a name or a bracket {position}")
        query = self.parse_conjunction()
        if not self._consume_token(")"):
            raise InputError(f"{self._text!r} has a bracket that is not closed")
        return query

    def _consume_token(self, operator: str) -> bool:
        return self.tokens[:1] == [operator] and bool(self.tokens.pop(0))


def _scan_tokens(
    words: list[Word],
    categories: Sequence[Category],
    language: Language,
    poses_by_label: Mapping[str, Sequence[str]],
) -> Iterator[Query | str]:
    terms, phrases = [Term(category.label) for category in categories], list(categories)
    for category in categories:
        names = category.label, *category.aliases
        for pose in poses_by_label.get(category.label, ()):
            spellings = [text for name in names for text in (f"{pose} {name}", f"{name} {pose}")]
            terms.append(Term(category.label, pose))
            phrases.append(Category(spellings[0], tuple(spellings[1:])))
    matches = LabelMatcher(phrases, language).find_matches(Scene(words, [1.0] * len(words)))
    matches_by_start, index = {match.start: match for match in matches}, 0
    while index < len(words):
        if match := matches_by_start.get(index):
            indices = dict.fromkeys(match.class_indices)  # may repeat, once per spelling
            yield _combine_operands("or", [terms[term_index] for term_index in indices])
            # A label's final bracket is outside its match: "christ (child)".
            texts = [word.text for word in words[index : match.end]]
            index = match.end + (texts.count("(") > texts.count(")"))
            continue
        word, index = words[index], index + 1
        if operator := _find_operator(word):
            yield operator
        elif "article" not in word.roles:
            raise InputError(
                f"{word.text!r} is not one of this project's names, nor a pose of its neighbor"
            )


def _find_operator(word: Word) -> str | None:
    if word.text in OPERATORS_BY_TEXT:
        return OPERATORS_BY_TEXT[word.text]
    if "alternative" in word.roles:
        return "nor" if "without" in word.roles else "or"
    if word.roles & {"without", "not"}:
        return "not"
    return "and" if word.roles & {"and", "with"} and not word.is_content else None


def _combine_operands(operator: Literal["and", "or"], operands: Sequence[Query]) -> Query:
    return operands[0] if len(operands) == 1 else Operation(operator, tuple(operands))
