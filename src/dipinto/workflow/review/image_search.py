"""Search of a project's images by their detections and their captions."""

from dataclasses import dataclass

import polars as pl

from dipinto.retrieval.caption_search import Phrase, parse_phrases
from dipinto.retrieval.query import Query, list_terms, parse_query, search_images
from dipinto.utils.errors import InputError
from dipinto.workflow.review.state import ReviewState


@dataclass(frozen=True)
class SearchResult:
    """A search's parsed input and its matches."""

    query: Query
    phrases: list[Phrase]
    images: pl.DataFrame  # image, score, record and caption, best first
    boxes: pl.DataFrame  # the detections that a term of `query` requires, best first


def search_collection_images(
    state: ReviewState, shows: str, caption: str, min_score: float
) -> SearchResult:
    """Find the images that satisfy the label query `shows` and the phrases of `caption`."""
    index = state.index
    categories = index.extend_categories(state.labels)
    query = parse_query(shows, categories, index.language, state.poses_by_label)
    detections = state.filter_detections(None, None, min_score, {})
    for term in list_terms(query, is_negated=True):
        if term.label not in index.learnt_labels:
            raise InputError(f"{term.label!r} is not learnt, so nothing tells where it is absent")
    terms = list_terms(query)
    for term in terms:
        if term.label not in index.learnt_labels and term.label not in detections["label"]:
            raise InputError(f"{term.label!r} is not learnt, so nothing tells where it is shown")
    images = index.image_table.select("image", index.get_column("record"), index.captions)
    if phrases := parse_phrases(caption):
        images = images.filter(pl.col("caption").is_in(index.caption_index.find_captions(phrases)))
    is_required = pl.any_horizontal(False, *(term.match_detections() for term in terms))
    matches = search_images(images, detections, query)
    return SearchResult(query, phrases, matches, detections.filter(is_required))
