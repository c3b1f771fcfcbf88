"""What a column's name says about its content."""

import re
from functools import lru_cache

from dipinto.core.collection import normalize_column_name

MAX_COLUMN_NAME_LENGTH = 200  # a longer cell is data

# A URI up to its last segment, a compact prefix ("dcterms:"), or the name of a metadata set.
_NAMESPACE_PATTERN = re.compile(
    r"https?://\S*[/#](?=[a-zA-Z]+$)|[a-z][\w-]*:(?=\S)"
    r"|(?i:(dublin ?core|dc|dcterms|xmp(-\w+)?|iptc|exif|ifd0|file|system|item type metadata"
    r"|mods|metadata|meta|fields|attributes|properties|data)\s*[:./_]\s*)"
)
_LANGUAGES = "en|de|fr|it|el|es|nl|pt|sv|da|pl"
_LANGUAGE_SUFFIX_PATTERN = re.compile(rf"(?i)[\W_]({_LANGUAGES})([-_][a-z]{{2}})?\W?$")

_DESCRIPTIVE_TERMS = (
    "(?:caption|description|title|subject|keyword|tag|label|sentence|decoration|topic|prompt"
    "|headline|abstract|depict|depiction|légende|sujet|titre)s?|text|alt|desc|summary|iconography"
    "|scopeandcontent|beschreibung|bildunterschrift|titel|schlagw[oö]rte?r?|stichw[oö]rte?r?"
    "|darstellung|ikonogra(?:ph|f)ie|motscl[eé]e?s|descrizione|didascalia|titolo|soggetto"
    "|descripci[oó]n|t[ií]tulo|beschrijving|onderwerp|περιγραφή|λεζάντα|τίτλοσ|θέμα"
)
# Any other word makes it the title of something else: "artist_title", "Tags AAT URL".
_DESCRIPTIVE_QUALIFIERS = (
    "image|img|photo|picture|bild|object|objekt|item|work|artwork|content|scene|visual|short|long"
    "|brief|full|main|primary|other|alternative|alternate|original|translated|display|public|web"
    "|general|ai|terms?|headings?|matter|topical|lcsh|raw|value|xp|english|eng|und|and"
    rf"|{_LANGUAGES}|us|gb|\d"
)
_DESCRIPTIVE_PATTERN = re.compile(
    f"(?:{_DESCRIPTIVE_QUALIFIERS})*(?:{_DESCRIPTIVE_TERMS})"
    f"(?:{_DESCRIPTIVE_QUALIFIERS}|{_DESCRIPTIVE_TERMS})*"
)
_LOCATION = "(?:file)?(?:name|path|url|uri|link|src|location)?s?"
# Per role, patterns of the normalized name in descending priority.
ROLE_PATTERNS = {
    "image": (
        re.compile(r"image\d*"),
        re.compile(
            rf"(?:primary|main|full|original|iiif)?(?:image|img|photo|picture|media)s?{_LOCATION}\d*"
            r"|(?:source)?file(?:name|path|url)?s?\d*|path|objectlocation|bild|bilddatei|datei"
            r"|dateiname|fichier|immagine|εικόνα"
        ),
        re.compile(rf"(?:image|iiif)?(?:thumb|thumbnail|preview){_LOCATION}"),
        re.compile("url|cocourl"),  # possibly a web page
    ),
    "caption": (_DESCRIPTIVE_PATTERN, re.compile("comments?")),
    "record": tuple(map(re.compile, ("record", "recordid", "objectid", "objectnumber"))),
}


@lru_cache(4096)
def get_local_name(name: str) -> str:
    """Normalize `name` without its namespace: `Dublin Core:Title` and `dc.title` give "title"."""
    if len(name) > MAX_COLUMN_NAME_LENGTH:
        return ""
    namespace = _NAMESPACE_PATTERN.match(name)
    # In "file_name", "file" is not a namespace.
    is_namespace = namespace and not namespace[0].lower().startswith(("file_", "file."))
    return normalize_column_name(name[namespace.end() :] if namespace and is_namespace else name)


def get_name_language(name: str) -> str | None:
    """Return the language that a name such as `title_fr` or `dc.title[fr]` ends in."""
    match = _LANGUAGE_SUFFIX_PATTERN.search(name)
    return match[1].lower() if match else None
