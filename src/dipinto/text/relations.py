"""Spatial relations stated in captions: "X between Y and Z" and "X with Y"."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import polars as pl

from dipinto.core.categories import Category
from dipinto.core.collection import Collection
from dipinto.text.headings import has_scene_headings
from dipinto.text.language import Language
from dipinto.text.mentions import LabelMatcher
from dipinto.text.scenes import Scene, parse_scenes

# If `second` is null, `subject` is with `first`. Otherwise it is between `first` and `second`.
RELATION_SCHEMA = pl.Schema(dict.fromkeys(("image", "subject", "first", "second"), pl.String()))
MAX_GAP_WORDS = 2  # between a label and "with": "Zeus seated with a long sceptre"

Relation = tuple[int, int, int | None]  # the class indices of subject, first and second


def extract_relations(
    collection: Collection, categories: Sequence[Category], language: Language
) -> pl.DataFrame:
    """Return each image's relations among `categories`, with the columns of `SCHEMA`."""
    matcher, has_headings = (
        LabelMatcher(categories, language),
        has_scene_headings(collection, language),
    )

    @lru_cache(64)  # the views of a record often share captions
    def parse_caption(caption: str) -> list[Relation]:
        scenes = parse_scenes(caption, language, has_headings=has_headings)
        return [relation for scene in scenes for relation in _parse_relations(scene, matcher)]

    rows = [
        (entry.image, *(None if index is None else categories[index].label for index in relation))
        for entry in collection.entries
        for caption in entry.captions
        for relation in parse_caption(caption)
    ]
    return pl.DataFrame(rows, RELATION_SCHEMA, orient="row").unique(maintain_order=True)


def _parse_relations(scene: Scene, matcher: LabelMatcher) -> Iterator[Relation]:
    figures: list[int] = []  # class indices in the current clause, except the objects of "with"
    subject_index = None  # the index in `figures` of the subject of "between"
    previous_end = 0
    for match in matcher.find_matches(scene):
        gap, class_index = scene.words[previous_end : match.start], match.class_indices[0]
        previous_end = match.end
        if match.weight < 1 or any("punctuation" in word.roles for word in gap):
            figures, subject_index = [], None
        with_index = next((index for index, word in enumerate(gap) if "with" in word.roles), None)
        has_between = any("between" in word.roles for word in gap)
        is_attribute = False
        if figures and with_index is not None and not has_between:
            after_with = gap[with_index + 1 :]
            # In "between Athena with shield and Zeus", "with" applies to the shield, not to Zeus.
            has_other_object = subject_index == len(figures) - 2 and any(
                word.is_object for word in after_with
            )
            is_adjacent = max(with_index, len(after_with)) <= MAX_GAP_WORDS
            is_attribute = is_adjacent and not has_other_object
        if is_attribute:
            if figures[-1] != class_index:
                yield figures[-1], class_index, None
        elif match.weight == 1:
            if figures and has_between:
                subject_index = len(figures) - 1
            figures.append(class_index)
            triple = [] if subject_index is None else figures[subject_index:]
            if len(triple) == len(set(triple)) == 3:
                yield triple[0], triple[1], triple[2]
