import polars as pl
import pytest

from dipinto import InputError
from dipinto.core.categories import Category
from dipinto.retrieval.caption_search import CaptionIndex, parse_phrases
from dipinto.retrieval.query import describe_query, parse_query, search_images
from dipinto.text.language import load_language

CATEGORIES = [Category(label) for label in ("zeus", "athena", "nike", "goat", "christ (child)")]


def parse(text, language="en"):
    return parse_query(text, CATEGORIES, load_language(language), {"zeus": ["seated"]})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Zeus and athena or nike without goats", "zeus and (athena or nike) and not goat"),
        ("neither zeus nor nike", "not (zeus or nike)"),
        ("zeus -goat", "zeus and not goat"),
        ("zeus but not the goat", "zeus and not goat"),
        ("(zeus and athena) or nike", "(zeus and athena) or nike"),
        ("-(zeus, nike)", "not (zeus and nike)"),
        ("seated zeus or (not goat)", "seated zeus or not goat"),
        ("zeus seated with nike", "seated zeus and nike"),
        ("(christ (child) or nike) zeus", "(christ (child) or nike) and zeus"),
    ],
)
def test_query_is_described_with_explicit_operators(text, expected):
    assert describe_query(parse(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("the", "zeus or not goat", "zeus nor nike", "(zeus", "zeus)", "zeus and", "zeus - goat"),
        *("zeus near nike", "seated nike", "!goat", "-", "*", "(" * 999),
    ],
    ids=lambda text: text[:20],
)
def test_ambiguous_or_incomplete_query_is_rejected(text):
    with pytest.raises(InputError):
        parse(text)


def test_image_score_is_minimum_over_operands_of_best_detection():
    rows = [("a", "zeus", 0.9), ("a", "nike", 0.6), ("a", "nike", 0.7), ("b", "zeus", 0.8)]
    detections = pl.DataFrame(rows, ["image", "label", "score"], orient="row")
    images = pl.DataFrame({"image": ["a", "b"], "record": ["1", "2"]})
    assert search_images(images, detections, parse("zeus and nike")).rows() == [("a", 0.7, "1")]
    assert search_images(images, detections, parse("zeus -nike")).rows() == [("b", 0.8, "2")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("man", {"Old men"}), ("lions", {"Woman and lion"}), ("\u201cold man\u201d", {"Old men"})],
)
def test_caption_words_match_whole_and_in_either_number(text, expected):
    index = CaptionIndex(["Woman and lion", "Old men", "Pavilion, old"], load_language("en"))
    assert index.find_captions(parse_phrases(text)) == expected
