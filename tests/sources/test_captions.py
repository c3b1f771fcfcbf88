import pytest

import dipinto
from dipinto.sources.captions import clean_caption


@pytest.mark.parametrize(
    "text",
    [
        *("[title not known]", "Untitled", "UNTITLED #3", "Untitled (1965)", "Ohne Titel"),
        *("No description available.", "Untitled | Sans titre", "???", "<p>&nbsp;</p>"),
        *("DCF 1.0", "dav", "OLYMPUS DIGITAL CAMERA", "<Digimax S500 / Kenox S500>", "IMG_0042"),
        *(r"DCIM\100MEDIA\DJI_0001.JPG", "scans/0042.tif", "https://example.org/dog/3"),
        "0 0.50 0.50 0.20 0.30",
    ],
)
def test_placeholder_is_no_caption(text):
    assert clean_caption(text) == ""


@pytest.mark.parametrize(
    "text",
    [
        "Untitled (Dog)",
        "[Dog on a porch]",
        "A man with a digital camera",
        "sony",
        "picture",
        "23",
        "<Zeus> & a < b",
    ],
)
def test_real_caption_is_unchanged(text):
    assert clean_caption(text) == text


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<p>A <em>drinking</em>\nhorn</p><p>caf&eacute;</p>", "A drinking horn | café"),
        ("<table><tr><td>hot</td><td>dog</td></tr></table>", "hot | dog"),
        ("&lt;b&gt;O&lt;/b&gt;wl", "Owl"),
        ('<style>table {}</style><img alt="x" src="cat.png">jug<br>cup', "jug cup"),
    ],
)
def test_html_is_reduced_to_its_text(markup, expected):
    assert clean_caption(markup) == expected


def test_url_mentions_nothing(tmp_path):
    (tmp_path / "t.csv").write_text("caption\nA jug https://example.org/dog/3 www.cat.org\n")
    counts = dipinto.words(tmp_path / "t.csv", names=["jug", "dog", "cat"])
    assert dict(counts.rows()) == {"jug": 1, "dog": 0, "cat": 0}
