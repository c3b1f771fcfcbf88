import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dipinto.core.categories import Category
from dipinto.core.collection import Collection, Entry
from dipinto.text.language import load_language
from dipinto.text.mentions import compute_image_labels
from dipinto.text.names import parse_names
from dipinto.text.scenes import split_scenes
from dipinto.utils.errors import InputError


def compute_label_weights(caption, lines, language="en"):
    categories = parse_names(lines.split("|"))
    collection = Collection(Path(), (Entry("a", (caption,)),))
    row = compute_image_labels(collection, categories, load_language(language))[0]
    return {c.label: weight for c, weight in zip(categories, row.tolist(), strict=True) if weight}


@pytest.mark.parametrize(
    ("caption", "labels", "expected"),
    [
        ("DOGS, women; Zeus's mules", "dog|woman|zeus|mule|cat", "dog|woman|zeus|mule"),
        ("maenads with kantharoi and leaves", "maenad|kantharos|leaf", "maenad|kantharos|leaf"),
        ("a dogma, a hotdog", "dog", ""),
        ("youth seated, crowned", "seat|crown", ""),
        ("they are here", "ares", ""),
        ("Boston at home", "Bruins: boston, boston bruins", "Bruins"),
        ("one chip", "chips", "chips"),
        ("two hot dogs", "dog|hot dog", "hot dog"),
        ("two dogs", "dog|hot dogs", "dog"),
        ("hot, dog", "dog|hot dog", "dog"),
        ("a hot dog and a dog", "dog|hot dog", "dog|hot dog"),
        ("glasses", "glass|glasses", "glasses"),
        ("glass", "glass|glasses", "glass"),
        ("a child", "person: child|child", "person|child"),
        ("Coca-Cola in a cafe", "coca cola|café", "coca cola|café"),
        ("hot&nbsp;dog, caf&eacute;", "hot dog|café", "hot dog|café"),
        ("St George", "St. George", "St. George"),
        ("St. George", "st george", "st george"),
        ("Body: dog | Neck A: cat", "body|neck|dog|cat", "dog|cat"),
        ("Zeus: seated", "zeus", "zeus"),
        ("\u037a: dog", "dog", "dog"),
        ("=SUM(A1) and <script>", "=SUM(A1)|<script>", "=SUM(A1)|<script>"),
        ("HERAKLES (WITHOUT LION SKIN) AND BULL", "herakles|lion|bull", "herakles|bull"),
        ("man without a red hat or club riding horse", "hat|club|horse", "horse"),
        ("without lionskin fighting lion", "lionskin|lion", "lion"),
        ("no dog here, but a dog there", "dog", "dog"),
    ],
)
def test_label_matching(caption, labels, expected):
    assert compute_label_weights(caption, labels) == dict.fromkeys(
        filter(None, expected.split("|")), 1
    )


@pytest.mark.parametrize(
    ("caption", "zeus", "hera"),
    [
        ("Zeus (?), Hera", 0.5, 1),
        ("Hera, Zeus?", 0.5, 1),
        ("Hera, man (Zeus ?)", 0.5, 1),
        ("couple (Zeus and Hera ?)", 0.5, 0.5),
        ("Zeus (seated ?), Hera", 1, 1),
        ("possibly Zeus, with Hera", 0.5, 1),
        ("Zeus or Hera", 0.5, 0.5),
        ("A. Zeus (?); B. Zeus and Hera", 1, 1),
    ],
)
def test_uncertain_mention_has_half_weight(caption, zeus, hera):
    assert compute_label_weights(caption, "zeus|hera") == {"zeus": zeus, "hera": hera}


@pytest.mark.parametrize(
    ("language", "caption", "labels"),
    [
        ("de", "Zwei LÖWEN mit Pferden, ohne Hund", "Löwe|Pferd|Hund"),
        ("fr", "Des chevaux et l'EPEE, sans chien", "cheval|épée|chien"),
        ("it", "Leoni e cavalli senza il cane", "leone|cavallo|cane"),
        ("el", "ΣΚΥΛΟΙ και άλογα χωρίς λιοντάρι", "σκύλος|άλογο|λιοντάρι"),
    ],
)
def test_other_languages(language, caption, labels):
    assert list(compute_label_weights(caption, labels, language)) == labels.split("|")[:2]


@pytest.mark.parametrize(
    ("language", "caption", "labels", "expected"),
    [
        ("en", "Not a dog", "dog", ""),
        ("en", "a cat, not dogs", "dog|cat", "cat"),
        ("en", "this isn't a dog", "dog", ""),
        ("en", "man not wearing a big red hat", "man|hat", "man"),
        ("en", "without dog, cat or bird", "dog|cat|bird", ""),
        ("en", "man without a dog, a cat, or a bird; horse", "dog|cat|bird|horse", "horse"),
        ("en", "no dogs or cats", "dog|cat", ""),
        ("en", "neither a dog nor a cat, but a fox", "dog|cat|fox", "fox"),
        ("en", "without helmet, Athena with shield", "helmet|athena|shield", "athena|shield"),
        ("en", "without helmet, Athena and Zeus", "helmet|athena|zeus", "athena|zeus"),
        ("en", "man without a hat and a dog", "hat|dog", "dog"),
        ("en", "not only a dog but also a cat", "dog|cat", "dog|cat"),
        ("en", "not merely dogs", "dog", "dog"),
        ("en", "not without a dog", "dog", "dog"),
        ("en", "not far from a dog", "dog", "dog"),
        ("en", "do not feed birds", "bird", "bird"),
        ("en", "a no parking sign, No 10 bus", "sign|bus", "sign|bus"),
        ("en", "man in T shirt", "shirt", "shirt"),
        ("en", "cap by No Fear", "no fear", "no fear"),
        ("de", "weder Hund noch Katze", "Hund|Katze", ""),
        ("de", "ohne Hund, Katze oder Vogel", "Hund|Katze|Vogel", ""),
        ("de", "eine Katze, nicht ein Hund", "Hund|Katze", "Katze"),
        ("de", "nicht nur ein Hund", "Hund", "Hund"),
        ("de", "der Hund jagt nicht die Katze", "Hund|Katze", "Hund|Katze"),
        ("fr", "ce n'est pas un chien", "chien", ""),
        ("fr", "pas de chien, de chat ni d'oiseau", "chien|chat|oiseau", ""),
        ("fr", "ni chien ni chat", "chien|chat", ""),
        ("fr", "pas seulement un chien", "chien", "chien"),
        ("fr", "le chat ne voit pas le chien", "chien|chat", "chien|chat"),
        ("it", "non è un cane", "cane", ""),
        ("it", "senza cane, gatto o uccello", "cane|gatto|uccello", ""),
        ("it", "né cane né gatto", "cane|gatto", ""),
        ("it", "non solo un cane", "cane", "cane"),
        ("el", "δεν είναι σκύλος", "σκύλος", ""),
        ("el", "χωρίς σκύλο, γάτα ή πουλί", "σκύλος|γάτα|πουλί", ""),
        ("el", "ούτε σκύλος ούτε γάτα", "σκύλος|γάτα", ""),
        ("el", "όχι μόνο ένας σκύλος", "σκύλος", "σκύλος"),
    ],
)
def test_negation_scope(language, caption, labels, expected):
    assert compute_label_weights(caption, labels, language) == dict.fromkeys(
        filter(None, expected.split("|")), 1
    )


def test_ambiguous_negation_scope_has_half_weight():
    assert compute_label_weights("man without hat and coat", "hat|coat") == {"coat": 0.5}
    caption = "without helmet, Athena or Artemis with bow"
    assert compute_label_weights(caption, "helmet|athena|artemis") == {
        "athena": 0.5,
        "artemis": 0.5,
    }


def test_unknown_language_raises_input_error():
    with pytest.raises(InputError, match="no language 'klingon'"):
        load_language("klingon")


def test_missing_caption_gives_nan():
    entries = (Entry("a"), Entry("b", ("cat",)), Entry("c", ("cat", "dog")), Entry("d", (" ",)))
    image_labels = compute_image_labels(
        Collection(Path(), entries), [Category("dog")], load_language("en")
    )
    np.testing.assert_array_equal(image_labels[:, 0], [np.nan, 0, 1, np.nan])


@pytest.mark.parametrize(
    "caption",
    [
        "A. Zeus, goat; B. Hera",
        "A. Zeus, goat B. Hera",
        "Body: Zeus, goat | Under handle: Hera",
        "A,B: Zeus, goat | I: Hera",
        "BD: Zeus, goat; Neck A and B: Hera",
    ],
)
def test_split_scenes_removes_headings(caption):
    assert split_scenes(caption, load_language("en"), has_headings=True) == ["Zeus, goat", "Hera"]


@given(st.text(max_size=60), st.text(max_size=60))
def test_mention_is_independent_of_other_scenes(before, after):
    assert compute_label_weights(f"{before} | the dog | {after}", "dog") == {"dog": 1}


@given(
    st.lists(st.sampled_from(["élan", "dogs", "hot", "and", "without", ",", "(?)"]), max_size=8),
    st.sampled_from([str.upper, str.title]),
    st.sampled_from(["NFC", "NFD"]),
    st.sampled_from([" ", "  ", "\t", "\u00a0"]),
)
def test_matching_is_invariant_to_case_whitespace_and_unicode_form(
    words, convert_case, form, whitespace
):
    plain, labels = ["vase", *words], "elan|dog|hot dog"
    varied = unicodedata.normalize(form, convert_case(whitespace.join(plain)))
    assert compute_label_weights(varied, labels) == compute_label_weights(" ".join(plain), labels)


def test_parse_names():
    lines = ["# gods", "", " Zeus <https://example.org/z>: dias, father  of gods", '"zeus: jove,"']
    assert parse_names([*lines, "hot dog;;"]) == [
        Category("Zeus", ("dias", "father of gods", "jove"), "https://example.org/z"),
        Category("hot dog"),
    ]
    with pytest.raises(InputError, match="line 2"):
        parse_names(["dog", ": hound"])
