import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dipinto.core.plaintext import (
    decode_text,
    escape_cell,
    read_text,
    sanitize_file_name,
    unescape_cell,
)
from dipinto.utils.errors import InputError

ASCII_ROWS = "".join(f"images/{n}.jpg,a dog running beside a horse\n" for n in range(300))


@given(st.text().filter(lambda text: not text.startswith("\ufeff")))
@example('{"caption": "' + "矾齿藉焚" * 8 + '"}\n{"caption": "Löwe and a dog at the café"}\n')
def test_valid_utf8_is_always_read_as_utf8(text):
    assert decode_text(text.encode(), "x") == text


@pytest.mark.parametrize("filler", ["", ASCII_ROWS], ids=["short", "long"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Löwe und Jüngling mit großem Gefäß", "cp1252"),
        ("Héraclès à côté d\u2019un bœuf", "cp1252"),
        ("la città è più bella", "cp1252"),
        ("Würzburg", "cp1252"),
        ("Ηρακλής και λιοντάρι μπροστά στην Αθηνά", "cp1253"),
        ("Löwe σκύλος", "utf-16"),
        ("Löwe σκύλος", "utf-8-sig"),
    ],
)
def test_common_encodings_are_detected(text, encoding, filler):
    content = f"image,caption\na.jpg,{text}\n{filler}"
    assert decode_text(content.encode(encoding), "x") == content


def test_missing_file_error_names_the_path(tmp_path):
    with pytest.raises(InputError, match=r"names\.txt"):
        read_text(tmp_path / "names.txt")


@given(st.text("'=+-@\t\r a.jpg(") | st.text())
def test_cell_escaping_round_trips(text):
    assert unescape_cell(escape_cell(text)) == text


@pytest.mark.parametrize("text", ["=SUM(A1)", "+1+1", "-2+3", "@x", " =1", "\t1", "=a.jpg"])
def test_formulas_are_escaped(text):
    assert escape_cell(text) == "'" + text


@pytest.mark.parametrize("text", ["dog", "'tis", "a=b", "-Xy_1.jpg", ""])
def test_other_text_is_not_escaped(text):
    assert escape_cell(text) == text


@given(st.text() | st.sampled_from(["../x", "..", "C:\\x", "/etc", "nul", "é" * 400, "-rf"]))
def test_sanitized_file_name_is_one_safe_path_component(text):
    name = sanitize_file_name(text)
    assert 0 < len(name.encode()) <= 151
    assert not set(name) & set('/\\:*?"<>|\0')
    assert name[0] not in ".-"
    assert name != "nul"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Héraclès à côté, Löwe", "mac_roman"), ("Геракл и лев перед Афиной", "cp1251")],
)
def test_other_code_page_is_refused_unless_named(text, encoding):
    content = f"image,caption\na.jpg,{text}\n"
    with pytest.raises(InputError, match="x, line 2"):
        decode_text(content.encode(encoding), "x")
    assert decode_text(content.encode(encoding), "x", encoding) == content


def test_unknown_encoding_is_rejected():
    with pytest.raises(InputError, match="got 'ansi-9'"):
        decode_text(b"a", "x", "ansi-9")
