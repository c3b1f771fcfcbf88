"""The image files of an exported directory, with their source, rights and credit in XMP."""

import re
from pathlib import Path
from xml.sax.saxutils import escape

from dipinto.core import decoding
from dipinto.core.arrays import Pixels
from dipinto.exports.dataset import DatasetItem
from dipinto.exports.jpeg_metadata import replace_metadata
from dipinto.visualization.drawing import encode_jpeg, encode_png

MAX_JPEG_SIZE = 65_500
MAX_XMP_FIELD_LENGTH = 2_000  # characters: a JPEG segment holds at most 64 kB of XMP
INVALID_XML_PATTERN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
XMP_TEMPLATE = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about=""
 xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/">
<dc:source>{}</dc:source>
<dc:rights><rdf:Alt><rdf:li xml:lang="x-default">{}</rdf:li></rdf:Alt></dc:rights>
<photoshop:Credit>{}</photoshop:Credit>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def get_image_file_name(item: DatasetItem) -> str:
    """Return the file name that `copy_image` gives to the item's image."""
    fits_jpeg = max(item.image.width, item.image.height) <= MAX_JPEG_SIZE
    return item.stem + (".jpg" if fits_jpeg else ".png")


def copy_image(item: DatasetItem, directory: Path) -> None:
    """Save the image so that any program sees the pixels that the boxes refer to.

    A plain upright JPEG keeps its compressed pixels and loses its metadata. Any other image is
    encoded again, because readers differ on Exif rotation, CMYK and 16 bits.
    """
    image, path = item.image, directory / get_image_file_name(item)
    directory.mkdir(parents=True, exist_ok=True)
    if isinstance(image.source, Path):
        with decoding.open_image_file(image.source, image.name) as opened:
            encoding = opened.format, opened.mode, decoding.read_orientation(opened)
        if encoding in (("JPEG", "RGB", 1), ("JPEG", "L", 1)):
            path.write_bytes(replace_metadata(image.source.read_bytes(), _build_xmp(item)))
            return
    pixels = image.load(image.width, image.height)
    if path.suffix == ".png":
        path.write_bytes(encode_png(pixels))
    else:
        save_credited_jpeg(pixels, item, path)


def save_credited_jpeg(pixels: Pixels, item: DatasetItem, path: Path) -> None:
    """Save RGB `pixels` as a JPEG with the item's source, rights and credit."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_jpeg(pixels, 92, _build_xmp(item)))


def _build_xmp(item: DatasetItem) -> bytes:
    fields = (item.entry.image, item.rights, item.credit)
    texts = (escape(INVALID_XML_PATTERN.sub("", text[:MAX_XMP_FIELD_LENGTH])) for text in fields)
    return XMP_TEMPLATE.format(*texts).encode()
