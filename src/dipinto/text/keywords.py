"""Keywords and visually consistent clusters (Crowley and Zisserman 2013, section 3)."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dipinto.core.categories import Category
from dipinto.core.collection import Collection
from dipinto.text.headings import has_scene_headings
from dipinto.text.language import Language, Word, get_canonical_form
from dipinto.text.mentions import LabelMatch, LabelMatcher, group_captions_by_record
from dipinto.text.scenes import Scene, parse_scenes

# For one class: record index to the keywords of each caption that mentions the class.
RecordKeywords = dict[int, list[list[Word]]]


@dataclass(frozen=True)
class KeywordCluster:
    """The records of one class and style that are assigned to a keyword."""

    keyword: str  # empty for the single cluster of an animal
    style: str
    mention_count: int  # records with the keyword, including those of more frequent keywords
    record_indices: frozenset[int]  # record indices


def find_keyword_clusters(
    collection: Collection,
    categories: Sequence[Category],
    persons: Sequence[Category],
    language: Language,
    styles: Mapping[int, str],
    *,
    poses_only: bool = False,
) -> list[list[KeywordCluster]]:
    """Return each category's clusters, in descending order of keyword frequency.

    A category's keywords end at the next of `persons`. `styles` is keyed by record index. With
    `poses_only`, attributes and companions are not keywords.
    """
    extractor = _KeywordExtractor(categories, persons, language)
    has_headings = has_scene_headings(collection, language)
    keywords_by_class: list[RecordKeywords] = [{} for _ in categories]
    for record_index, captions in group_captions_by_record(collection).items():
        for caption in captions:
            for class_index, words in extractor.extract_keywords(caption, has_headings).items():
                selected = [word for word in words if word.is_pose or not poses_only]
                keywords_by_class[class_index].setdefault(record_index, []).append(selected)
    return [
        group_records_by_style(list(keywords), styles)
        if is_animal
        else _cluster_greedily(keywords, styles)
        for keywords, is_animal in zip(keywords_by_class, extractor.is_animal, strict=True)
    ]


def group_records_by_style(
    record_indices: list[int], styles: Mapping[int, str]
) -> list[KeywordCluster]:
    """Return one cluster per style, without a keyword, in descending order of size."""
    groups: dict[str, list[int]] = {}
    for record_index in record_indices:
        groups.setdefault(styles.get(record_index, ""), []).append(record_index)
    clusters = (KeywordCluster("", style, len(g), frozenset(g)) for style, g in groups.items())
    return sorted(clusters, key=lambda cluster: (-cluster.mention_count, cluster.style))


class _KeywordExtractor:
    """Extracts the words that follow each category's label, up to the next person."""

    def __init__(
        self, categories: Sequence[Category], persons: Sequence[Category], language: Language
    ) -> None:
        self._language, self._class_count = language, len(categories)
        self._matcher = LabelMatcher([*categories, *persons], language)
        person_matcher = LabelMatcher(persons, language)
        spellings_by_class = [
            [
                scene
                for text in (category.label, *category.aliases)
                for scene in parse_scenes(text, language, has_headings=False)
            ]
            for category in categories
        ]
        self._is_person = [
            any(
                match.end - match.start == len(spelling.words)
                for spelling in spellings
                for match in person_matcher.find_matches(spelling)
            )
            for spellings in spellings_by_class
        ] + [True] * len(persons)
        self.is_animal = [
            any(len(s.words) == 1 and "animal" in s.words[0].roles for s in spellings)
            for spellings in spellings_by_class
        ]

    def extract_keywords(self, caption: str, has_headings: bool) -> dict[int, list[Word]]:
        """Map the index of each class that `caption` mentions to its keywords."""
        keywords: dict[int, list[Word]] = {}
        for scene in parse_scenes(caption, self._language, has_headings=has_headings):
            matches_by_start = {match.start: match for match in self._matcher.find_matches(scene)}
            for match in matches_by_start.values():
                for class_index in set(match.class_indices) if match.weight else ():
                    if class_index < self._class_count:
                        words = self._iter_keywords(class_index, match.end, scene, matches_by_start)
                        keywords.setdefault(class_index, []).extend(words)
        return keywords

    def _iter_keywords(
        self, class_index: int, start: int, scene: Scene, matches_by_start: Mapping[int, LabelMatch]
    ) -> Iterator[Word]:
        is_list, skip_until = False, 0
        for index in range(start, len(scene.words)):
            word = scene.words[index]
            if word.text in (".", ";") or "between" in word.roles:
                return
            is_list |= word.text == ","
            if match := matches_by_start.get(index):
                # If the subject is not a known person, any other category ends its keywords.
                if not self._is_person[class_index] or any(
                    self._is_person[i] for i in match.class_indices
                ):
                    return
                # "Herakles and the lion" is a pose, but "child, halo" is a list of labels.
                skip_until = match.end if is_list else 0
            if index >= skip_until and word.is_keyword and scene.weights[index]:
                yield word


def _cluster_greedily(keywords: RecordKeywords, styles: Mapping[int, str]) -> list[KeywordCluster]:
    """Assign each record to the most frequent keyword that it has."""
    spellings = {
        word.forms[0]: word.text
        for captions in keywords.values()
        for words in captions
        for word in words
    }
    vocabulary = frozenset(spellings)
    records_by_form: dict[str, list[int]] = {}
    for record_index, captions in keywords.items():
        # With several captions for one record, a majority of them must contain the keyword.
        votes = Counter(
            form
            for words in captions
            for form in {get_canonical_form(w, vocabulary) for w in words}
        )
        for form, count in votes.items():
            if 2 * count > len(captions):
                records_by_form.setdefault(form, []).append(record_index)
    unassigned, clusters = set(keywords), []
    for form in sorted(records_by_form, key=lambda form: (-len(records_by_form[form]), form)):
        for group in group_records_by_style(records_by_form[form], styles):
            assigned = group.record_indices & unassigned
            clusters.append(
                KeywordCluster(spellings[form], group.style, group.mention_count, assigned)
            )
            unassigned -= assigned
    return clusters
