"""Longest-match search for category labels in captions, and the resulting image-level labels."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dipinto.core.arrays import Floats, Ints, Mask
from dipinto.core.categories import Category
from dipinto.core.collection import Collection
from dipinto.text.assertion import NEGATION_ROLES
from dipinto.text.headings import has_scene_headings
from dipinto.text.language import Language, Word
from dipinto.text.scenes import Scene, parse_scenes

MAX_ABBREVIATION_LENGTH = 2  # letters before a period inside a label: "St. George"


class LabelMatch(NamedTuple):
    """A span [start, end) of a scene's words that equals a label or an alias."""

    start: int
    end: int
    class_indices: list[int]  # class indices; several if categories share an alias
    weight: float  # 1 asserted, 0.5 uncertain, 0 negated


@dataclass(slots=True)
class _TrieNode:
    children: dict[str, "_TrieNode"] = field(default_factory=dict)
    class_indices: list[int] = field(default_factory=list)


class LabelMatcher:
    """Finds the labels and aliases of categories in scenes, using a trie of word forms."""

    def __init__(self, categories: Sequence[Category], language: Language) -> None:
        self._root = _TrieNode()
        phrases = [
            (class_index, words)
            for class_index, category in enumerate(categories)
            for text in (category.label, *category.aliases)
            for words in _list_punctuation_variants(text, language)
        ]
        for class_index, words in phrases:
            self._insert_path([word.forms[0] for word in words]).class_indices.append(class_index)
        # A plural label also matches its singular, unless the singular is a label too.
        for class_index, words in phrases:
            for form in words[-1].forms[1:]:
                node = self._insert_path([*(word.forms[0] for word in words[:-1]), form])
                node.class_indices = node.class_indices or [class_index]

    def find_matches(self, scene: Scene) -> Iterator[LabelMatch]:
        """Yield the non-overlapping matches from left to right, including negated ones."""
        end, first_forms = 0, self._root.children.keys()
        for start, word in enumerate(scene.words):
            if start >= end and not first_forms.isdisjoint(word.forms):
                end, class_indices = self._find_longest_match(scene.words, start)
                if class_indices:
                    # A negation inside the label negates nothing: "No Fear".
                    has_negation = any(NEGATION_ROLES & w.roles for w in scene.words[start:end])
                    weight = scene.weights[start] if has_negation else min(scene.weights[start:end])
                    yield LabelMatch(start, end, class_indices, weight)

    def _find_longest_match(self, words: list[Word], start: int) -> tuple[int, list[int]]:
        """Return the end index and class indices, or (start, []) if nothing matches."""
        longest: tuple[int, list[int]] = (start, [])
        nodes, end = [self._root], start
        while nodes and end < len(words):
            # The literal form precedes the singular forms, so an exact label takes priority.
            nodes = [
                node.children[form]
                for node in nodes
                for form in words[end].forms
                if form in node.children
            ]
            end += 1
            longest = next(((end, n.class_indices) for n in nodes if n.class_indices), longest)
        return longest

    def _insert_path(self, forms: Sequence[str]) -> _TrieNode:
        node = self._root
        for form in forms:
            node = node.children.setdefault(form, _TrieNode())
        return node


def _list_punctuation_variants(text: str, language: Language) -> list[list[Word]]:
    """Tokenize a label without punctuation, with its inner punctuation, and with periods added."""
    words = language.tokenize_text(text)
    indices = [index for index, word in enumerate(words) if "punctuation" not in word.roles]
    if not indices:
        return []
    unpunctuated, with_periods = [words[index] for index in indices], []
    for word in unpunctuated[:-1]:
        with_periods += [
            word,
            *language.tokenize_text("." * (len(word.text) <= MAX_ABBREVIATION_LENGTH)),
        ]
    return [unpunctuated, words[indices[0] : indices[-1] + 1], [*with_periods, unpunctuated[-1]]]


def compute_sparse_labels(
    collection: Collection, categories: Sequence[Category], language: Language
) -> tuple[csr_array, Mask]:
    """Derive image-level labels from the captions, in memory proportional to the mentions.

    Returns:
        (images, classes) float32, which stores 1 if mentioned and 0.5 if mentioned with
        uncertainty, and (images,), which is true for an image with a caption.
    """
    matcher = LabelMatcher(categories, language)
    has_headings = has_scene_headings(collection, language)
    row_indices: dict[tuple[str, ...], int] = {}  # the views of a record often share captions
    image_rows = [
        row_indices.setdefault(tuple(e.captions), len(row_indices)) for e in collection.entries
    ]
    weights, class_indices, offsets = array("f"), array("q"), [0]
    has_caption = np.zeros(len(row_indices), bool)
    for row_index, captions in enumerate(row_indices):
        row: dict[int, float] = {}
        for caption in captions:
            for scene in parse_scenes(caption, language, has_headings=has_headings):
                has_caption[row_index] = True
                for match in matcher.find_matches(scene):
                    for class_index in match.class_indices if match.weight else ():
                        row[class_index] = max(row.get(class_index, 0), match.weight)
        class_indices.extend(row)
        weights.extend(row.values())
        offsets.append(len(weights))
    shape = len(row_indices), len(categories)
    labels = csr_array((np.array(weights), np.array(class_indices), np.array(offsets)), shape)
    return labels[np.array(image_rows, np.int64)], has_caption[image_rows]


def compute_image_labels(
    collection: Collection, categories: Sequence[Category], language: Language
) -> Floats:
    """Return `compute_sparse_labels` as a dense array, with NaN for an image without a caption."""
    labels, has_caption = compute_sparse_labels(collection, categories, language)
    image_labels: Floats = labels.toarray()
    image_labels[~has_caption] = np.nan
    return image_labels


def count_mentions(labels: csr_array) -> Ints:
    """Count the rows of `labels` that mention each class."""
    return np.bincount(labels.indices, minlength=labels.shape[1])


def group_captions_by_record(collection: Collection) -> dict[int, list[str]]:
    """Map the index of each captioned record to its distinct captions."""
    captions: dict[int, dict[str, None]] = {}
    for index, entry in zip(collection.get_record_indices(), collection.entries, strict=True):
        if entry.captions:
            captions.setdefault(index, {}).update(dict.fromkeys(entry.captions))
    return {record_index: list(texts) for record_index, texts in captions.items()}
