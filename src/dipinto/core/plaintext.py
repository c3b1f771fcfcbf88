"""Decoding of users' text, and its escaping for spreadsheet cells and file names."""

import codecs
import math
import re
import unicodedata
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from dipinto.utils.errors import InputError

URL_PATTERN = re.compile(r"(?i)\b(?:https?://|www\.)[^\s<>|]*")
CODE_PAGES = ["cp1252", "cp1253"]  # accepted without `encoding`, for text that has no UTF-8
# Text that fits one of these better is refused: detection cannot tell them apart reliably.
REFUSED_CODE_PAGES = ["cp1250", "cp1251", "mac_roman", "cp932"]

_BOM_ENCODINGS = (
    (codecs.BOM_UTF8, "UTF-8"),
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
)
_FORMULA_PATTERN = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
# A path such as -x1.jpg executes nothing, and other programs need it unescaped.
_IMAGE_PATH_PATTERN = re.compile(r"'*[-+@][\w./-]+\.(jpe?g|png|tiff?|webp|jp2)", re.IGNORECASE)
_WINDOWS_DEVICE_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


class EncodingError(InputError):
    """Text is not valid in the given encoding, or its encoding is uncertain."""


def decode_text(data: bytes, origin: str | Path, encoding: str | None = None) -> str:
    """Decode `data` and strip its byte-order mark. `origin` identifies it in the error.

    Without `encoding`, it must be UTF-8, have a byte-order mark, or be in one of `CODE_PAGES`.
    """
    marked_encoding = next((name for bom, name in _BOM_ENCODINGS if data.startswith(bom)), None)
    codec = marked_encoding or encoding or "UTF-8"
    try:
        return data.decode(codec).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"encoding must be a codec such as cp1252, got {encoding!r}") from None
    except UnicodeDecodeError as error:
        # A code page would garble whatever part of the text is valid UTF-8.
        may_detect = not (marked_encoding or encoding) and data.decode(errors="ignore").isascii()
        if may_detect and (text := _decode_code_page(data)):
            return text
        line_number = len((data[: error.start] + b".").splitlines())
        raise EncodingError(
            f"{origin}, line {line_number}: the byte 0x{data[error.start]:02X} is not valid"
            f" {codec}. Correct it, or save the file as UTF-8"
        ) from error


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read a user's text file, as `decode_text` decodes it."""
    try:
        return decode_text(path.read_bytes(), path, encoding)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from error


def _decode_code_page(data: bytes) -> str | None:
    matches = from_bytes(
        data,
        cp_isolation=CODE_PAGES + REFUSED_CODE_PAGES,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    best_match = min(matches, key=_rank_match, default=None)
    return str(best_match) if best_match and _is_accepted(best_match) else None


def _rank_match(match: CharsetMatch) -> tuple[float, bool, float, bool]:
    """Windows-1252 wins a tie in the library's chaos. Any other tie is refused."""
    is_western = "cp1252" in match.could_be_from_charset
    return match.chaos, not is_western, -match.coherence, _is_accepted(match)


def _is_accepted(match: CharsetMatch) -> bool:
    return not set(CODE_PAGES).isdisjoint(match.could_be_from_charset)


def escape_cell(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return "'" + text if _is_formula(text) else text


def unescape_cell(cell: str) -> str:
    """Invert `escape_cell`."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def sanitize_file_name(text: str) -> str:
    """Convert `text` to one safe path component. Different texts may collide."""
    name = re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFC", text))
    name = name.encode()[-150:].decode(errors="ignore").strip("._-")
    return "_" + name if not name or _WINDOWS_DEVICE_PATTERN.match(name) else name


def _is_formula(text: str) -> bool:
    return bool(_FORMULA_PATTERN.match(text)) and not _IMAGE_PATH_PATTERN.fullmatch(text)
