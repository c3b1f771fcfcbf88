from pathlib import Path

import pytest

from dipinto.core.categories import Category
from dipinto.core.collection import Collection, Entry
from dipinto.text.language import load_language
from dipinto.text.relations import extract_relations

CATEGORIES = [Category(label) for label in ("zeus", "hera", "goat", "poseidon", "trident")]


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("Zeus, Hera, goat", []),
        ("Zeus seated between Hera and a goat", [("zeus", "hera", "goat")]),
        ("Poseidon holding a long trident", [("poseidon", "trident", None)]),
        (
            "Zeus between Poseidon with trident and Hera",
            [("poseidon", "trident", None), ("zeus", "poseidon", "hera")],
        ),
        (
            "Poseidon with trident between Zeus and Hera",
            [("poseidon", "trident", None), ("poseidon", "zeus", "hera")],
        ),
        ("Zeus between Hera with sceptre and Poseidon", [("zeus", "hera", "poseidon")]),
        ("Zeus with sceptre and goat", [("zeus", "goat", None)]),
        ("Poseidon without trident", []),
        ("Poseidon, youth with trident", []),
        ("A. Zeus between youths; B. Hera and goat", []),
        ("Zeus (?) between Hera and goat", []),
    ],
)
def test_extract_relations(caption, expected):
    collection = Collection(Path(), (Entry("a.jpg", (caption,)),))
    relations = extract_relations(collection, CATEGORIES, load_language("en"))
    assert relations.drop("image").rows() == expected
