"""XMP sidecars, read back with another XML parser."""

from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from dipinto.exports.xmp_packet import NAMESPACES
from dipinto.utils.errors import InputError

# Attributes, nested descriptions and an unusual prefix, as other programs write them.
USER_SIDECAR = """<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{rdf}">
<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"
 xmlns:d="{dc}" xmlns:lr="{lr}"><!-- a remark -->
<d:subject><rdf:Bag><rdf:li>Αθήνα</rdf:li></rdf:Bag></d:subject>
<lr:hierarchicalSubject><rdf:Bag><rdf:li>places|Αθήνα</rdf:li></rdf:Bag></lr:hierarchicalSubject>
</rdf:Description>
<rdf:Description rdf:about="" xmlns:mwg-rs="{mwg-rs}" xmlns:stArea="{stArea}">
<mwg-rs:Regions><rdf:Description><mwg-rs:RegionList><rdf:Bag><rdf:li>
<rdf:Description mwg-rs:Name="Nike" mwg-rs:Type="Face">
<mwg-rs:Area stArea:x="0.2" stArea:y="0.5" stArea:w="0.2" stArea:h="0.5"/></rdf:Description>
</rdf:li></rdf:Bag></mwg-rs:RegionList></rdf:Description></mwg-rs:Regions>
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>""".format_map(NAMESPACES)


def read_texts(path, query):
    return [node.text for node in ElementTree.parse(path).iterfind(f".//{query}", NAMESPACES)]


def read_keywords(path):
    return read_texts(path, "dc:subject//rdf:li")


@pytest.fixture
def photos(tmp_path, draw_image, detector):
    draw_image(tmp_path / "photos" / "a.png", (10, 15, 30, 45))
    return tmp_path / "photos"


@pytest.mark.parametrize("orientation", range(1, 9))
def test_regions_refer_to_the_stored_pixels(project, detector, draw_image, tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    draw_image(tmp_path / "a.png", (10, 6, 30, 24), exif=exif)
    sidecar = project.export("xmp", tmp_path / "out", images=tmp_path / "a.png").path / "a.xmp"
    assert read_keywords(sidecar) == read_texts(sidecar, "mwg-rs:Name") == ["dog"]
    assert read_texts(sidecar, "mwg-rs:AppliedToDimensions/*") == ["100", "60", "pixel"]
    area = np.array(read_texts(sidecar, "mwg-rs:Area/*")[:4], float)
    assert area == pytest.approx([0.2, 0.25, 0.2, 0.3])


@pytest.mark.parametrize("sidecar_name", ["a.xmp", "a.png.xmp"])
def test_merging_preserves_the_sidecar_and_the_original(project, photos, draw_image, sidecar_name):
    (sidecar := photos / sidecar_name).write_text(USER_SIDECAR, "utf-8")
    original = (photos / "a.png").read_bytes()
    project.export("xmp", photos, images=photos)
    assert {path.name for path in photos.iterdir()} == {"a.png", sidecar_name}
    assert (photos / "a.png").read_bytes() == original
    assert read_keywords(sidecar) == ["Αθήνα", "dog"]
    assert read_texts(sidecar, "lr:hierarchicalSubject//rdf:li") == ["places|Αθήνα", "dog"]
    assert len(read_texts(sidecar, "mwg-rs:RegionList/rdf:Bag/rdf:li")) == 2
    draw_image(photos / "a.png")
    project.export("xmp", photos, images=photos)
    assert read_keywords(sidecar) == ["Αθήνα"]
    assert len(read_texts(sidecar, "mwg-rs:RegionList/rdf:Bag/rdf:li")) == 1
    for text in ('xmp:Rating="4"', "<!-- a remark -->", 'mwg-rs:Name="Nike"', "<?xpacket end"):
        assert text in sidecar.read_text("utf-8")


def test_a_users_own_tags_and_corrections_stay(project, photos, draw_image):
    sidecar = photos / "a.xmp"
    project.export("xmp", photos, images=photos)
    sidecar.write_text(corrected := sidecar.read_text().replace("<rdf:li>dog", "<rdf:li>wolf"))
    project.export("xmp", photos, images=photos)
    project.export("xmp", photos, images=photos, names="../x")
    assert sidecar.read_text() == corrected
    sidecar.write_text(USER_SIDECAR.replace("Nike", "dog").replace("Αθήνα", "dog"))
    for xyxy in (10, 15, 30, 45), None:
        draw_image(photos / "a.png", xyxy)
        project.export("xmp", photos, images=photos)
        assert read_keywords(sidecar) == ["dog"]
        assert len(read_texts(sidecar, "mwg-rs:RegionList/rdf:Bag/rdf:li")) == 1


def test_embedded_xmp_is_copied_only_beside_the_original(project, photos, draw_image, tmp_path):
    draw_image(photos / "b.jpg", (16, 8, 48, 40), xmp=USER_SIDECAR.encode())
    (photos / "a.xmp").write_text(USER_SIDECAR, "utf-8")
    project.export("xmp", tmp_path / "out", images=photos)
    assert read_keywords(tmp_path / "out" / "b.xmp") == ["dog"]
    assert read_keywords(tmp_path / "out" / "a.xmp") == ["Αθήνα", "dog"]
    assert read_keywords(photos / "a.xmp") == ["Αθήνα"]
    project.export("xmp", photos, images=photos)
    assert read_keywords(photos / "b.xmp") == ["Αθήνα", "dog"]


def test_collection_sidecars_are_distinct_and_inside_the_output(project, tmp_path):
    path = project.export("xmp", tmp_path / "out").path
    keywords = {p.relative_to(path).as_posix(): read_keywords(p) for p in tmp_path.rglob("*.xmp")}
    assert keywords == {
        "images/a.jpg.xmp": ["=SUM(A1)", "dog"],
        "images/a.png.xmp": ["../x"],
        "images/sub/a.xmp": ["dog"],
        "up.xmp": ["<script>"],
    }


def test_invalid_sidecars_and_outputs_are_left_unchanged(project, photos, draw_image):
    (photos / "a.xmp").write_text("<notes/>")
    with pytest.raises(InputError, match="not valid XMP"):
        project.export("xmp", photos, images=photos)
    draw_image(photos / "b.png", (10, 15, 30, 45))
    result = project.export("xmp", photos, images=photos)
    assert (result.image_count, [name for name, _ in result.skipped]) == (1, ["a.png"])
    assert (photos / "a.xmp").read_text() == "<notes/>"
    for path in (photos / "a.png", project.path / "learnt", photos / "new.xmp"):
        with pytest.raises(InputError):
            project.export("xmp", path, images=photos)
