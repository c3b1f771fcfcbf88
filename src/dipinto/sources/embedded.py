"""Reader for an image's own metadata: an XMP sidecar, then embedded XMP, IPTC and Exif."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias
from xml.etree.ElementTree import Element

from defusedxml import ElementTree
from PIL import ExifTags, Image, ImageFile, IptcImagePlugin

from dipinto.core import decoding
from dipinto.core.plaintext import decode_text
from dipinto.core.rights import merge_columns
from dipinto.sources.captions import clean_caption, join_fields
from dipinto.sources.rows import read_document
from dipinto.utils.errors import InputError

Fields: TypeAlias = Iterator[tuple[str, str]]  # name and value

CAPTION_FIELDS = ("description", "title", "headline", "keywords", "persons")
DC, PHOTOSHOP = "{http://purl.org/dc/elements/1.1/}", "{http://ns.adobe.com/photoshop/1.0/}"
XML_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
RDF_ITEM = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
XMP_FIELDS = {
    DC + "description": "description",
    DC + "title": "title",
    PHOTOSHOP + "Headline": "headline",
    DC + "subject": "keywords",
    "{http://ns.adobe.com/lightroom/1.0/}hierarchicalSubject": "keywords",
    "{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}PersonInImage": "persons",
    DC + "rights": "rights",
    PHOTOSHOP + "Credit": "credit",
}
IPTC_FIELDS = {
    (2, 120): "description",
    (2, 5): "title",
    (2, 105): "headline",
    (2, 25): "keywords",
    (2, 116): "rights",
    (2, 110): "credit",
}
EXIF_FIELDS = {ExifTags.Base.ImageDescription: "description", ExifTags.Base.Copyright: "rights"}
WINDOWS_EXIF_FIELDS = {  # in UTF-16
    ExifTags.Base.XPTitle: "title",
    ExifTags.Base.XPSubject: "headline",
    ExifTags.Base.XPKeywords: "keywords",
}
PNG_FIELDS = {"Description": "description", "Title": "title", "Copyright": "rights"}


def read_embedded_metadata(
    path: Path, xmp_path: Path | None = None, language: str = "en"
) -> tuple[tuple[str, ...], dict[str, str]]:
    """Return the captions (zero or one), and the rights and credit. No pixel is decoded.

    Each field comes from the first block that has it. A corrupt block does not affect the others.
    """
    pairs: list[tuple[str, str]] = []

    def add_fields(fields: Iterable[tuple[str, str]]) -> None:
        with suppress(InputError), decoding.translate_decode_errors(path.name):
            for name, value in fields:
                text = value.strip("\0").strip()
                if text := clean_caption(text) if name in CAPTION_FIELDS else text:
                    pairs.append((name, text))

    if xmp_path:
        add_fields(_read_xmp(read_document(xmp_path, None), language))
    with suppress(InputError), decoding.open_image_file(path, path.name) as image:
        add_fields(_read_xmp(image.info.get("xmp"), language))
        add_fields(_read_iptc(image))
        add_fields(_read_exif(image))
        add_fields((name, str(image.info.get(key, ""))) for key, name in PNG_FIELDS.items())
    columns = merge_columns(pairs)
    return join_fields([columns.pop(name, "") for name in CAPTION_FIELDS]), columns


def _read_xmp(packet: bytes | str | None, language: str) -> Fields:
    if not packet:
        return
    content = packet.encode() if isinstance(packet, str) else bytes(packet)
    values: dict[str, str] = {}
    root = ElementTree.fromstring(content.strip(b"\0 \r\n"))
    exported_keywords = _find_exported_keywords(root)
    for node in root.iter():
        values |= node.attrib
        if node.tag in XMP_FIELDS:
            items = [item for item in node.iter(RDF_ITEM) if (item.text or "").strip()] or [node]
            if XML_LANGUAGE in items[0].attrib:  # translations, with the default listed first
                translated = [i for i in items if i.get(XML_LANGUAGE, "").startswith(language)]
                items = (translated or items)[:1]
            ignored = exported_keywords if XMP_FIELDS[node.tag] == "keywords" else set()
            texts = ((item.text or "").strip() for item in items)
            values[node.tag] = ", ".join(text for text in texts if text not in ignored)
    yield from ((name, values.get(tag, "")) for tag, name in XMP_FIELDS.items())


def _find_exported_keywords(root: Element) -> set[str]:
    """Return the keywords that an XMP export added. They are detections, not captions."""
    keywords = set()
    for tag in root.iterfind(".//{*}Tags//*"):
        pairs = [*tag.attrib.items(), *((child.tag, child.text or "") for child in tag)]
        fields = {name.rpartition("}")[2]: value.strip() for name, value in pairs}
        if fields.get("AddedKeyword") == "True":
            keywords.add(fields.get("Name", ""))
    return keywords


def _read_iptc(image: ImageFile.ImageFile) -> Fields:
    records = IptcImagePlugin.getiptcinfo(image) or {}
    for tag, name in IPTC_FIELDS.items():
        if value := records.get(tag):
            yield name, decode_text(b", ".join(value) if isinstance(value, list) else value, "IPTC")


def _read_exif(image: ImageFile.ImageFile) -> Fields:
    tags = Image.Image.getexif(image)
    make, model = (str(tags.get(t, "")) for t in (ExifTags.Base.Make, ExifTags.Base.Model))
    camera_words = {*f"{make} {model} digital still camera image".replace("\0", "").lower().split()}
    for tag, name in EXIF_FIELDS.items():
        if isinstance(value := tags.get(tag), str):
            # Pillow decodes as Latin-1, but programs write UTF-8 too.
            text = decode_text(value.encode("latin-1").strip(b"\0"), "Exif")
            if not camera_words.issuperset(text.lower().split()):
                yield name, text
    for tag, name in WINDOWS_EXIF_FIELDS.items():
        if value := tags.get(tag):
            yield name, bytes(value).decode("utf-16-le")
