"""Exports publish rights and credit, and no other catalogue column or image metadata."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from dipinto.core.collection import Entry
from dipinto.core.images import open_image
from dipinto.core.rights import classify_column
from dipinto.exports.jpeg_metadata import replace_metadata
from dipinto.sources import read_source
from dipinto.sources.embedded import read_embedded_metadata
from dipinto.utils.errors import InputError
from dipinto.workflow.export import DIRECTORY_FORMATS, FILE_FORMATS

BOX = ("a.jpg", "dog", 0.9, 5.0, 5.0, 40.0, 40.0, "", "detector")
COLUMNS = {
    "Donor address": "SECRET street",
    "Rights holder email": "SECRET mailbox",
    "Technique": "black-figure",
    "Rights": "In copyright",
}


def encode_private_jpeg(mode="RGB", **options):
    """A JPEG with the word SECRET in each location that can hold metadata."""
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Artist], exif[ExifTags.Base.Copyright] = "SECRET", "Town Archive"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "SECRET"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.BodySerialNumber] = "SECRET"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.MakerNote] = b"\xff\xd8SECRET\xff\xd9"
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
    metadata = {"exif": exif, "xmp": b"<a>SECRET</a>", "comment": "SECRET"}
    image.convert(mode).save(buffer, "JPEG", **metadata, **options)
    content = buffer.getvalue()
    thumbnail = b"\xff\xe0\x00\x16JFIF\0\1\1\0\0\1\0\1\2\1SECRET"
    header = content[:2] + (b"" if options.get("keep_rgb") else thumbnail)
    iptc = b"\xff\xed\x00\x16Photoshop 3.0\0SECRET"
    return header + iptc + content[2:-2] + b"\xff\xfe\x00\x08SECRET\xff\xd9SECRET trailer"


def read_export(path):
    return b"".join(file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file())


@pytest.fixture
def private_project(make_project, tmp_path):
    (tmp_path / "a.jpg").write_bytes(encode_private_jpeg())
    key = open_image(tmp_path / "a.jpg", "a.jpg").content_key
    entry = Entry("a.jpg", ("a hound",), "vase 7", COLUMNS, content_key=key, size=(64, 48))
    return make_project(tmp_path / "project", tmp_path, [entry], [BOX])


@pytest.mark.parametrize("export_format", FILE_FORMATS | DIRECTORY_FORMATS)
def test_only_selected_columns_are_published(private_project, tmp_path, export_format):
    def export_content(**options):
        return read_export(private_project.export(export_format, tmp_path / "out", **options).path)

    content = export_content()
    assert all(text in content for text in (b"a hound", b"vase 7", b"In copyright"))
    assert b"SECRET" not in content and b"black-figure" not in content
    for columns in ("technique, caption", ["Technique"]):
        content = export_content(columns=columns)
        assert b"black-figure" in content and b"In copyright" in content
        assert b"SECRET" not in content
    assert b"SECRET street" in export_content(columns="all")
    with pytest.raises(InputError, match=r"no column 'Shape'.*Technique"):
        export_content(columns="Shape")


@pytest.mark.parametrize("export_format", ["yolo", "voc", "iiif"])
def test_a_copied_image_keeps_its_pixels_and_rights(private_project, tmp_path, export_format):
    (path,) = private_project.export(export_format, tmp_path / "out").path.rglob("*.jpg")
    with Image.open(path) as exported, Image.open(tmp_path / "a.jpg") as original:
        assert original.getexif().get_ifd(ExifTags.IFD.GPSInfo) and not exported.getexif()
        assert exported.tobytes() == original.tobytes()
    assert read_embedded_metadata(path)[1] == {"rights": "In copyright | Town Archive"}


@pytest.mark.parametrize(
    "options",
    [{"mode": "L"}, {"progressive": True}, {"restart_marker_blocks": 1}, {"keep_rgb": True}],
)
def test_stripping_metadata_is_lossless(options):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    original = encode_private_jpeg(icc_profile=profile, **options)
    stripped = replace_metadata(original, b"<a/>")
    assert original.count(b"SECRET") >= 9 and b"SECRET" not in stripped
    image = Image.open(io.BytesIO(stripped))
    assert image.tobytes() == Image.open(io.BytesIO(original)).tobytes()
    assert image.info["icc_profile"] == profile


def test_rights_columns_are_matched_by_their_whole_name():
    expected = {
        "rights": ["License", "dc:rights", "Rights and Reproduction", "Bildrechte", "license_url"],
        "credit": ["Credit Line", "Photo credits", "Crédit photographique", "Attribution"],
        None: ["Licence fee", "License plate", "Creditor", "Copyright holder address"],
    }
    for column_type, names in expected.items():
        assert {classify_column(name) for name in names} == {column_type}


def test_conflicting_rights_are_all_exported(make_project, tmp_path):
    rights = [f"https://creativecommons.org/licenses/{x}/4.0/" for x in ("by", "by-nc", "by-nd")]
    rows = "a.jpg,dog,{0},{1}\na.jpg,dog,{2},\na.jpg,dog,{0},\n".format(*rights)
    (tmp_path / "t.csv").write_text("image,caption,Rights,Rights\n" + rows)
    entries = [replace(entry, size=(64, 48)) for entry in read_source(tmp_path / "t.csv").entries]
    project = make_project(tmp_path / "project", tmp_path, entries, [BOX])
    coco = json.loads(project.export("coco", tmp_path / "coco.json").path.read_text())
    assert coco["licenses"] == [{"id": 1, "name": " | ".join(rights), "url": ""}]
    page = json.loads(project.export("iiif", tmp_path / "page.json").path.read_text())
    assert "rights" not in page["items"][0]
    assert page["items"][0]["requiredStatement"]["value"] == {"none": [" | ".join(rights)]}
