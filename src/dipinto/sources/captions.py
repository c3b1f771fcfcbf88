"""Cleaning of caption text: HTML is removed, and a placeholder is no caption."""

import html
import re
from collections.abc import Iterable

from dipinto.core.images import IMAGE_SUFFIX_PATTERN
from dipinto.core.plaintext import URL_PATTERN

FIELD_SEPARATOR = " | "  # also separates scenes, so that no name spans two fields

# Text with one of these is HTML. Other angle brackets are text: "<Zeus>", "a <b".
_HTML_PATTERN = re.compile(r"(?i)</[a-z][\w:]*>|<(p|br|hr|li|div|img|a|span)(\s[^<>]*)?/?>|<!--")
_INVISIBLE_PATTERN = re.compile(r"(?is)<(script|style)\b[^<>]*>[^<]*|<!--[^<>]*-->")
_INLINE_TAG_PATTERN = re.compile(r"(?i)</?(a|b|i|u|em|strong|span|font|sup|sub|mark)\b[^<>]*>")
_BLOCK_END_PATTERN = re.compile(r"(?i)</(p|div|li|td|th|h\d)>")
_TAG_PATTERN = re.compile(r"</?[a-zA-Z][^<>]*>")
_COLOR_CODE_PATTERN = re.compile(r"\x1b\[[\d;]*m")  # from a captioning program's terminal output

_FIELD = "(title|caption|description|subject|keywords?|tags?|text|name|image|photo(graph)?|picture)"
_UNKNOWN = "(unknown|missing|pending|not[ ](yet[ ])?(known|available|recorded|given|identified))"
_CAMERA_MAKERS = (
    "olympus|sony|kodak|samsung|minolta|konica|sanyo|pentax|ricoh|casio|nikon|canon|fujifilm"
    "|panasonic|leica|benq|polaroid|vivitar|hp|ge"
)
# Matched against lowercase words separated by single spaces, without punctuation.
_PLACEHOLDER_PATTERN = re.compile(
    rf"""(
      untitled([ ]{_FIELD})? | {_FIELD}[ ]({_UNKNOWN}|\d+) | {_UNKNOWN}([ ]{_FIELD})?
    | title | caption | description
    | (no|without|add|enter|insert)[ ](an?[ ])?{_FIELD}([ ](available|given|provided|here|yet))?
    | not[ ](titled|applicable|specified) | uncaptioned | unidentified | none | null | n[ ]a
    | tb[acd] | to[ ]be[ ](added|determined|catalogued) | default | undefined | lorem[ ]ipsum.*
    | (ohne|kein|keine)[ ](titel|beschreibung|angabe) | o[ ]t | (titel[ ])?unbekannt | unbetitelt
    | sans[ ](titre|légende) | (titre[ ])?inconnu | senza[ ]titolo | (titolo[ ])?sconosciuto
    | s[ie][nm][ ]t[ií]tulo | zonder[ ]titel | u[dt][ae]n[ ]tit+el | χωρίς[ ]τίτλο | άτιτλο
    # What cameras, phones, scanners and editors write.
    | (({_CAMERA_MAKERS})[ ])+(dsc|digital[ ](still[ ])?camera|camera[ ]pictures|digimax.*)
    | (digimax|kenox|vluu)[ ].* | dcim([ ].*)? | \d{{3}}(media|gopro|canon) | dcf[ ]\d.*
    | exif[ ]?jpeg.* | (created|processed)[ ]with[ ](the[ ])?(gimp|vsco|snapseed).* | ssucv3h.*
    | lead[ ]technologies.* | maker[ ]\w[ ]date.* | creator[ ]gd[ ]jpeg.* | my[ ]beautiful[ ]picture
    | screenshot | scan | scanned[ ](image|document)
    | dav | [rs]?hdr(pl)? | sdr(dl)? | mde | bt[rfy] | cof | [rf]bt | ptr | (oz)?edf | oznor\w*
    | (img|image|dsc[nf]?|dcp|pict|gopr|dji|cimg|imgp|pxl|mg|scan|sam|p)[ ]?\d{{3,}}
    )([ ](no|nr|\d+|[ivx]+))*""",
    re.VERBOSE,
)
_FILE_NAME_PATTERN = re.compile(rf"\S+{IMAGE_SUFFIX_PATTERN}")
_LETTER_PATTERN = re.compile(r"(?!e-\d)[^\W\d_]")  # not the exponent of a YOLO coordinate
_CLASS_NUMBERS_PATTERN = re.compile(r"\d{1,3}(\s*[,;]\s*\d{1,3})*")
_WORD_PATTERN = re.compile(r"[^\W_]+")


def clean_caption(text: str) -> str:
    """Return `text` without HTML, or "" if it says nothing about the image."""
    text = _COLOR_CODE_PATTERN.sub("", text)
    if "<" in text or "&lt;" in text:
        text = strip_html(text)
    return "" if all(map(_is_placeholder, text.split("|"))) else text.strip()


def join_fields(texts: Iterable[str]) -> tuple[str, ...]:
    """Combine the title, description and other fields of one image into at most one caption."""
    caption = FIELD_SEPARATOR.join(dict.fromkeys(filter(None, map(clean_caption, texts))))
    return (caption,) if caption else ()


def strip_html(text: str) -> str:
    """Return the visible text of HTML, which may be escaped. Other text is returned unchanged."""
    markup = text if _HTML_PATTERN.search(text) else html.unescape(text)
    if not _HTML_PATTERN.search(markup):
        return text
    visible = _INVISIBLE_PATTERN.sub("", markup)
    if _LETTER_PATTERN.search(_TAG_PATTERN.sub("", visible)):  # else the code is the caption
        markup = visible
    markup = " ".join(markup.split()).replace("><", "> <")
    markup = _BLOCK_END_PATTERN.sub("\n", _INLINE_TAG_PATTERN.sub("", markup))
    lines = html.unescape(_TAG_PATTERN.sub(" ", markup)).splitlines()
    return FIELD_SEPARATOR.join(filter(None, (" ".join(line.split()) for line in lines)))


def _is_placeholder(text: str) -> bool:
    text = URL_PATTERN.sub("", text).strip()
    if not _LETTER_PATTERN.search(text):
        return not _CLASS_NUMBERS_PATTERN.fullmatch(text)
    words = " ".join(_WORD_PATTERN.findall(text.lower()))
    return bool(_PLACEHOLDER_PATTERN.fullmatch(words) or _FILE_NAME_PATTERN.fullmatch(text))
