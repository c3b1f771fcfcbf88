import json
import struct
import unicodedata
from dataclasses import replace

import pytest
from PIL import Image

from dipinto.exports.xmp_packet import XmpPacket
from dipinto.sources import read_source
from dipinto.sources.images import open_entry_image
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError, UnreadableImageError

XMP_PACKET = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<r:Description xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:description><r:Alt>
<r:li>Löwe in XMP</r:li></r:Alt></dc:description></r:Description></r:RDF></x:xmpmeta>""".encode()


def encode_exif(caption):
    tags = Image.Exif()
    tags[270] = caption.encode()
    return tags.tobytes()


def insert_iptc(content, caption):
    record = b"\x1c\x02\x78" + struct.pack(">H", len(caption.encode())) + caption.encode()
    block = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + struct.pack(">I", len(record)) + record
    return content[:2] + b"\xff\xed" + struct.pack(">H", len(block) + 2) + block + content[2:]


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def read_captions(source):
    return {entry.image: entry.captions for entry in read_source(source).entries}


def test_caption_sources_follow_priority_order(tmp_path, make_jpeg):
    fully_tagged = insert_iptc(make_jpeg(xmp=XMP_PACKET, exif=encode_exif("Exif")), "IPTC")
    files = {
        "a.jpg": fully_tagged,
        "a.txt": "a dog\r\n\r\na cat".encode("utf-16"),
        "train/a.jpg": fully_tagged,
        "train/metadata.jsonl": '{"file_name": "a.jpg", "text": "listed"}',
        "metadata.csv": "file_name,text\na.jpg,overridden\ngone.jpg,an owl\n",
        "xmp.jpg": fully_tagged,
        "iptc.jpg": insert_iptc(
            make_jpeg(xmp=b"<broken", exif=encode_exif("Exif")), "Löwe in IPTC"
        ),
        "exif.jpg": make_jpeg(exif=encode_exif("Löwe in Exif")),
        "camera.jpg": make_jpeg(exif=encode_exif("OLYMPUS DIGITAL CAMERA   ")),
        "broken.jpg": b"no image",
    }
    assert read_captions(write_files(tmp_path, files)) == {
        "a.jpg": ("a dog", "a cat"),
        "train/a.jpg": ("listed",),
        "gone.jpg": ("an owl",),
        "xmp.jpg": ("Löwe in XMP",),
        "iptc.jpg": ("Löwe in IPTC",),
        "exif.jpg": ("Löwe in Exif",),
        "camera.jpg": (),
        "broken.jpg": (),
    }


def test_real_embedded_captions_rights_and_credit(shared):
    first, second, reference = read_source(shared / "formats" / "embedded").entries
    assert all(e.captions[0].startswith("(This caption in XMP)") for e in (first, second))
    description, title, headline, keywords, _ = reference.captions[0].split(" | ")
    assert description == "The description aka caption (ref2021.1)"
    assert ("Title" in title, "Headline" in headline, keywords.count("Keyword")) == (True, True, 3)
    assert reference.columns["credit"] == "Credit Line (ref2021.1)"
    assert first.columns["rights"].startswith("© Copyright 2017")


def test_uncaptioned_directory_error_suggests_table(tmp_path, make_jpeg):
    with pytest.raises(InputError, match="no image"):
        read_source(tmp_path)
    with pytest.raises(InputError, match=r"no caption.*list\.csv"):
        read_source(write_files(tmp_path, {"a.jpg": make_jpeg(), "list.csv": ""}))


def test_coco_captions_resolve_images_and_licenses(tmp_path, make_jpeg):
    document = {
        "licenses": [{"id": 4, "url": "http://creativecommons.org/licenses/by/2.0/"}],
        "images": [{"id": 9, "file_name": "9.jpg", "license": 4}, {"id": 2, "file_name": "2.jpg"}],
        "annotations": [{"image_id": 9, "caption": "A dog. "}, {"image_id": 9, "caption": "Grass"}],
    }
    name = "annotations/captions_val2017.json"
    path = write_files(tmp_path, {name: json.dumps(document), "val2017/9.jpg": make_jpeg()}) / name
    assert read_captions(path) == {"../val2017/9.jpg": ("A dog.", "Grass"), "../val2017/2.jpg": ()}
    collection = read_source(path)
    assert "licenses/by/2.0" in collection.entries[0].columns["license"]
    assert open_entry_image(collection, collection.entries[0], Cache()).width == 40
    path.write_text(json.dumps(document | {"annotations": [{"image_id": 9, "bbox": []}]}))
    with pytest.raises(InputError, match="not COCO captions"):
        read_source(path)


def test_image_paths_resolve_to_files(tmp_path, make_jpeg):
    decomposed = unicodedata.normalize("NFD", "é")
    files = {
        "a/x.jpg": make_jpeg(10),
        "b/x.jpg": make_jpeg(11),
        f"{decomposed}/é.jpg": make_jpeg(12),
        "t.csv": f"image,caption\na/x.jpg,1\nb\\x.jpg,2\né/{decomposed}.jpg,3\n,4\n{'x' * 300},5\n",
    }
    collection = read_source(write_files(tmp_path, files) / "t.csv")
    *valid_entries, pathless, too_long = collection.entries
    assert [open_entry_image(collection, entry, Cache()).width for entry in valid_entries] == [
        10,
        11,
        12,
    ]
    with pytest.raises(UnreadableImageError, match="row 5: the image cell is empty"):
        open_entry_image(collection, pathless, Cache())
    with pytest.raises(UnreadableImageError):
        open_entry_image(collection, too_long, Cache())
    with pytest.raises(UnreadableImageError, match="has changed"):
        open_entry_image(collection, replace(valid_entries[0], content_key="0" * 32), Cache())


def test_photo_library_sidecars_keywords_links_and_thumbnails(tmp_path, make_jpeg):
    keywords = XMP_PACKET.replace(b"dc:description", b"dc:subject").replace(
        b"</r:li>", b"</r:li><r:li>barn</r:li>"
    )
    files = {
        "set/a.jpg": make_jpeg(xmp=keywords, exif=encode_exif("overridden")),
        "set/a.XMP": XMP_PACKET.replace("Löwe".encode(), b"Swan"),
        "set/b.jfif": make_jpeg(),
        "set/b.caption": "a kite",
        "set/b.txt": "0 0.5 0.5 1e-05 0.3",
        "set/images/c.JPG": make_jpeg(),
        "set/metadata.csv": "file_name,text\nc.jpg,listed\n",
        "set/@eaDir/a.jpg/THUMB.jpg": make_jpeg(),
        "set/#recycle/old.jpg": make_jpeg(),
        "store/d.jpg": make_jpeg(exif=encode_exif("linked")),
    }
    directory = write_files(tmp_path, files) / "set"
    for link, target in {"more": "../store", "again": "images", "up": "..", "loop": "."}.items():
        (directory / link).symlink_to(target)
    assert read_captions(directory) == {
        "a.jpg": ("Swan in XMP | Löwe in XMP, barn",),
        "b.jfif": ("a kite",),
        "images/c.JPG": ("listed",),
        "more/d.jpg": ("linked",),
    }


def test_keywords_of_an_xmp_export_are_not_captions(tmp_path, make_jpeg):
    packet = XmpPacket()
    for label, is_added in (("owl", True), ("barn", False)):
        packet.append_item(packet.get_or_create_property("dc:subject"), label)
        tag = {"dipinto:Name": label, "dipinto:AddedKeyword": str(is_added)}
        packet.append_item(packet.get_or_create_property("dipinto:Tags"), tag)
    write_files(tmp_path, {"a.jpg": make_jpeg(), "a.xmp": packet.serialize_xml()})
    assert read_captions(tmp_path) == {"a.jpg": ("barn",)}
