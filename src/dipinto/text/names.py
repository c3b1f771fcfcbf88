"""Parser for names files: one category per line, as `zeus <https://example.org/zeus>: dias`."""

import re
import unicodedata
from collections.abc import Iterable
from importlib.resources import files

from dipinto.core.categories import Category
from dipinto.utils.errors import InputError

AUTHORITY_PATTERN = re.compile(r"\s*<((?:https?|urn):[^<>\s]+)>")
COMMENT_PATTERN = re.compile(r"#(\s|$)")
PADDING_CHARACTERS = ' \t\r\n\ufeff",;'  # spreadsheets quote a line and pad it with empty cells


def parse_names(lines: Iterable[str]) -> list[Category]:
    """Parse `lines` into categories, in order. Lines with the same label are merged."""
    categories: dict[str, Category] = {}
    for line_number, raw_line in enumerate(lines, 1):
        line = unicodedata.normalize("NFC", raw_line).strip(PADDING_CHARACTERS)
        if not line or COMMENT_PATTERN.match(line):
            continue
        authority_match = AUTHORITY_PATTERN.search(line)
        head, _, tail = AUTHORITY_PATTERN.sub("", line).partition(":")
        label, *aliases = (" ".join(part.split()) for part in (head, *re.split("[,;]", tail)))
        if not any(map(str.isalnum, label)):
            raise InputError(
                f"line {line_number} of the names must start with a label that contains a letter"
                f" or digit, got {line[:60]!r}"
            )
        existing = categories.get(label.casefold(), Category(label))
        categories[label.casefold()] = Category(
            existing.label,
            tuple(dict.fromkeys((*existing.aliases, *filter(None, aliases)))),
            authority_match[1] if authority_match else existing.authority,
        )
    return list(categories.values())


def load_default_persons() -> list[str]:
    """Return the lines of the packaged names file of persons."""
    return (files("dipinto.text") / "persons.txt").read_text("utf-8").splitlines()
