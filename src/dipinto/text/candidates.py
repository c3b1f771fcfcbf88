"""Category proposals from captions alone: frequent words and collocations that can be objects.

Rare words are dropped as in Jamieson et al. 2007, section 6.3.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby
from typing import TypeAlias

from dipinto.core.categories import Category
from dipinto.core.collection import Collection
from dipinto.text.headings import has_scene_headings
from dipinto.text.language import Language, Word, get_canonical_form
from dipinto.text.mentions import group_captions_by_record
from dipinto.text.scenes import parse_scenes
from dipinto.text.word_usage import WordUsage

MIN_RECORD_FRACTION = 0.01
MIN_COUNT_FLOOR, MIN_COUNT_CEILING = 5, 20  # bounds on the count that the fraction gives
MAX_RECORD_FRACTION = 0.9  # a more frequent word leaves too few negative records
SMALL_COLLECTION_SIZE = 10  # with fewer records, no word is too rare or too frequent
MIN_COLLOCATION_COUNT = 3
MAX_PHRASE_LENGTH = 6  # words
HIGH_USAGE_FRACTION, LOW_USAGE_FRACTION = 0.7, 0.1
IDENTIFIER_PATTERN = re.compile(r"(?<=\d)[./-][A-Za-z]{1,3}[./-](?=\d)")  # 86.AE.205

Phrase: TypeAlias = tuple[str, ...]  # canonical word forms


def propose_categories(collection: Collection, language: Language) -> list[Category]:
    """Return the candidate categories in descending order of record count."""
    has_headings = has_scene_headings(collection, language)
    captions_by_record, usage = group_captions_by_record(collection), WordUsage(language)
    records = [
        list(_extract_chunks(captions, language, has_headings, usage))
        for captions in captions_by_record.values()
    ]
    # Ascending frequency, so that the most frequent spelling is the last written to a dict.
    occurrence_counts = Counter(chain.from_iterable(records))
    chunks = [chunk for chunk, _ in reversed(occurrence_counts.most_common())]
    words_by_form = {word.forms[0]: word for chunk in chunks for word in chunk}
    vocabulary = frozenset(words_by_form)
    keys = {
        chunk: tuple(get_canonical_form(word, vocabulary) for word in chunk) for chunk in chunks
    }
    chunk_counts = Counter(key for record in records for key in {keys[chunk] for chunk in record})

    min_count, max_count = _compute_count_limits(len(records))
    objects = {form for form, word in words_by_form.items() if word.is_object}
    verbs = {form for form, word in words_by_form.items() if "verb" in word.roles}
    collocations = _find_collocations(
        chunk_counts, objects, verbs, max(min_count, MIN_COLLOCATION_COUNT)
    )
    terms = {chunk: list(_segment_chunk(key, collocations)) for chunk, key in keys.items()}
    view_counts = Counter(collection.get_record_indices())
    record_counts: Counter[Phrase] = Counter()
    image_counts: Counter[Phrase] = Counter()
    for record_index, record in zip(captions_by_record, records, strict=True):
        record_terms = {term for chunk in record for term in terms[chunk]}
        record_counts.update(record_terms)
        image_counts.update(dict.fromkeys(record_terms, view_counts[record_index]))

    # A collocation keeps its most frequent spelling: "chili chips", although "chip" occurs too.
    spellings = {keys[chunk]: chunk for chunk in chunks if len(chunk) > 1}
    ranks: dict[str, tuple[int, int]] = {}
    for term, count in record_counts.items():
        words = spellings.get(term) or [words_by_form[form] for form in term]
        # A word of few records needs many views, and grammatical evidence that it is a noun.
        has_many_views = image_counts[term] >= max(min_count, MIN_COUNT_FLOOR)
        is_frequent = count >= min_count or (has_many_views and usage.is_introduced(words[-1]))
        if is_frequent and count <= max_count and usage.can_be_boxed(words):
            ranks[" ".join(word.text for word in words)] = -count, -image_counts[term]
    labels = sorted(ranks, key=lambda label: (ranks[label], label))
    return [Category(label, listed=False) for label in labels]


def _compute_count_limits(record_count: int) -> tuple[int, float]:
    """Return the minimum and maximum number of records in which a candidate may occur."""
    floor = min(MIN_COUNT_FLOOR, 1 + record_count // SMALL_COLLECTION_SIZE)
    min_count = max(min(math.ceil(MIN_RECORD_FRACTION * record_count), MIN_COUNT_CEILING), floor)
    is_small = record_count < SMALL_COLLECTION_SIZE
    return min_count, record_count if is_small else MAX_RECORD_FRACTION * record_count


def _extract_chunks(
    captions: list[str], language: Language, has_headings: bool, usage: WordUsage
) -> Iterator[tuple[Word, ...]]:
    """Yield the maximal sequences of content words that are not negated, and fill `usage`."""
    for caption in captions:
        text = IDENTIFIER_PATTERN.sub(",", caption)
        for scene in parse_scenes(text, language, has_headings=has_headings):
            usage.add_words(scene.words)
            pairs = zip(scene.words, scene.weights, strict=True)
            for is_chunk, group in groupby(pairs, lambda pair: pair[0].is_content and pair[1] > 0):
                if is_chunk:
                    yield tuple(word for word, _ in group)


def _find_collocations(
    chunk_counts: Counter[Phrase], objects: set[str], verbs: set[str], min_count: int
) -> set[Phrase]:
    """Find the word sequences that act as one term. Longer sequences take priority."""
    word_counts: Counter[str] = Counter()
    # Occurrences as the only object word of a chunk: "white cat", "cat sitting".
    sole_object_counts: Counter[str] = Counter()
    for chunk, count in chunk_counts.items():
        word_counts.update(dict.fromkeys(chunk, count))
        if len(chunk_objects := objects.intersection(chunk)) == 1:
            sole_object_counts.update(dict.fromkeys(chunk_objects, count))
    collocations: set[Phrase] = set()
    for length in range(MAX_PHRASE_LENGTH, 1, -1):
        for ngram, count in _count_ngrams(chunk_counts, length, collocations).items():
            first, last = ngram[0], ngram[-1]
            if count < min_count or "" in ngram or last not in objects or verbs & {*ngram[1:]}:
                continue
            # "teddy bear": each word occurs in the n-gram more often than outside it.
            is_cohesive = all(2 * count > word_counts[word] for word in ngram)
            # "chili chips", "hot dog": usually a whole chunk, with an end that rarely occurs alone.
            is_standalone = chunk_counts[ngram] >= HIGH_USAGE_FRACTION * count
            own_count = chunk_counts[ngram] * objects.isdisjoint(ngram[:-1])
            is_last_bound = (
                sole_object_counts[last] - own_count < LOW_USAGE_FRACTION * word_counts[last]
            )
            is_first_bound = count >= HIGH_USAGE_FRACTION * word_counts[first] and (
                first in objects or first in verbs
            )
            if is_cohesive or (is_standalone and (is_first_bound or is_last_bound)):
                collocations.add(ngram)
    return collocations


def _count_ngrams(
    chunk_counts: Counter[Phrase], length: int, collocations: set[Phrase]
) -> Counter[Phrase]:
    """Count the n-grams of `length` words, with each known collocation masked as ""."""
    ngram_counts: Counter[Phrase] = Counter()
    for chunk, count in chunk_counts.items():
        if len(chunk) >= length:
            terms = _segment_chunk(chunk, collocations)
            masked = [term[0] if len(term) == 1 else "" for term in terms]
            for start in range(len(masked) - length + 1):
                ngram_counts[tuple(masked[start : start + length])] += count
    return ngram_counts


def _segment_chunk(chunk: Phrase, collocations: set[Phrase]) -> Iterator[Phrase]:
    """Split `chunk` greedily into its longest collocations and the single words between them."""
    start = 0
    while start < len(chunk):
        ends = range(min(start + MAX_PHRASE_LENGTH, len(chunk)), start + 1, -1)
        ngrams = (chunk[start:end] for end in ends)
        term = next((ngram for ngram in ngrams if ngram in collocations), chunk[start : start + 1])
        yield term
        start += len(term)
