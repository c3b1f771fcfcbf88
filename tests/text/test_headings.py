"""Text is a scene heading only in a collection that uses headings."""

from pathlib import Path

import pytest

from dipinto.core.categories import Category
from dipinto.core.collection import Collection, Entry
from dipinto.sources import read_source
from dipinto.text.candidates import propose_categories
from dipinto.text.headings import has_scene_headings
from dipinto.text.language import load_language
from dipinto.text.mentions import compute_image_labels

ENGLISH = load_language("en")
PROSE_CAPTIONS = [f"street number {number}" for number in range(10)]
HEADED_CAPTIONS = ["A. Zeus; B. Hera", "Body: goat | Neck: lion", "BD: youth"]
UNAMBIGUOUS_CASES = [
    ("Susan B. Anthony", "Susan B. Anthony"),
    ("Portrait of Charles I. Oil on canvas", "Charles I"),
    ("A dog: brown and white", "dog"),
    ("A figure: seated", "figure"),
    ("A train at 10:30", "train"),
    ("At noon 12:30, a train", "noon"),
    ("On a horse: a knight", "horse"),
    ("Top hat: black silk", "top hat"),
    ("Vitamin C: oranges", "vitamin c"),
]
AMBIGUOUS_CASES = [
    ("BP: logo on a tanker", "BP"),
    ("Foot: a study in chalk", "foot"),
    ("A. Lincoln in 1863", "A. Lincoln"),
]


def build_collection(captions):
    entries = (Entry(f"{index}.jpg", (caption,)) for index, caption in enumerate(captions))
    return Collection(Path(), tuple(entries))


def get_first_weight(captions, label):
    return compute_image_labels(build_collection(captions), [Category(label)], ENGLISH)[0, 0]


@pytest.mark.parametrize("other_captions", [[], PROSE_CAPTIONS])
@pytest.mark.parametrize(("caption", "label"), UNAMBIGUOUS_CASES + AMBIGUOUS_CASES)
def test_labels_match_in_collections_without_headings(caption, label, other_captions):
    assert get_first_weight([caption, *other_captions], label) == 1


@pytest.mark.parametrize(("caption", "label"), UNAMBIGUOUS_CASES)
def test_prose_labels_match_among_headed_captions(caption, label):
    assert get_first_weight([caption, *HEADED_CAPTIONS], label) == 1


def test_heading_detection_depends_on_collection():
    assert get_first_weight(["Neck: dog", *HEADED_CAPTIONS], "neck") == 0
    assert get_first_weight(["Neck: dog", "Foot: cat", *PROSE_CAPTIONS], "neck") == 1


def test_brand_prefixes_are_candidates():
    collection = build_collection(["BP: tanker", "BP: station", "VW: van", "VW: car"])
    assert {"bp", "vw"} <= {category.label for category in propose_categories(collection, ENGLISH)}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("beazley-text/records.csv", True),
        ("getty/captions.csv", True),
        ("vases/learn/captions.csv", True),
        ("coco/learn/captions.csv", False),
        ("tweets/learn/captions.csv", False),
        ("saints/learn/captions.csv", False),
    ],
)
def test_heading_detection_on_real_collections(shared, source, expected):
    assert has_scene_headings(read_source(shared / source, need_images=False), ENGLISH) == expected
