import json

import numpy as np
import pytest
from PIL import Image

from dipinto.core.source_options import SourceOptions
from dipinto.sources import iiif, read_source
from dipinto.sources.images import open_entry_image
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError, UnreadableImageError


def build_canvas(image, label="1", target="", **properties):
    canvas_id = f"https://example.org/canvas/{image.rpartition('/')[2]}"
    annotation = {
        "type": "Annotation",
        "body": {"id": image, "type": "Image"},
        "target": canvas_id + target,
    }
    page = {"type": "AnnotationPage", "items": [annotation]}
    sizes = {"width": 1000, "height": 500}
    return (
        {"id": canvas_id, "type": "Canvas", "label": {"en": [label]}, "items": [page]}
        | sizes
        | properties
    )


def build_manifest(*canvases, label="A dog", **properties):
    head = {"id": "https://example.org/m", "type": "Manifest", "label": {"en": [label]}}
    return head | {"items": list(canvases)} | properties


def read_local_document(tmp_path, document, language="en", **options):
    (tmp_path / "m.json").write_text(json.dumps(document))
    return read_source(
        tmp_path / "m.json", SourceOptions.from_keywords(**options), language=language
    )


@pytest.mark.parametrize(
    ("name", "image_count", "record_count", "caption_text"),
    [
        ("v2-artic-manifest", 2, 1, "Seurat depicted people"),
        ("v2-europeana", 1, 1, ""),
        ("v2-ghent", 1, 1, "beeldaffiche"),
        ("v2-nga-manifest", 26, 26, "Self-Portrait"),
        ("v2-stanford-manifest", 2, 1, "portrait of Tiberius"),
        ("v2-villanova-manifest", 2, 1, "Letter, To: Ellie"),
        ("v2-wikimedia-proxy", 1, 1, "Burial at Ornans"),
        ("v3-bodleian", 1, 1, "Queen of Scots"),
        ("v3-ldmax", 6, 1, "kippenvrouwtje"),
        ("v3-ocean-liners", 1, 1, "First-class lounge"),
        ("v3-wellcome-p3", 10, 1, "Medical Officer"),
    ],
)
def test_real_documents(shared, monkeypatch, name, image_count, record_count, caption_text):
    monkeypatch.setattr(iiif, "download_url", lambda *_: b"{}")  # external annotation pages
    collection = read_source(shared / "formats/iiif" / f"iiif-{name}.json", need_images=False)
    assert (len(collection), len(set(collection.get_record_indices()))) == (
        image_count,
        record_count,
    )
    assert caption_text in " ".join(collection.entries[0].captions)
    for entry in collection.entries:
        assert entry.image.startswith("http")
        assert entry.canvas.xywh == (0, 0, entry.canvas.width, entry.canvas.height)
        assert "</" not in str(entry.captions) + str(entry.columns)


def test_manifest_caption_applies_only_to_views_of_one_record(tmp_path):
    views = read_local_document(
        tmp_path, build_manifest(build_canvas("a.jpg", "Side A"), build_canvas("b.jpg", "fol. 3r"))
    )
    assert [e.captions for e in views.entries] == [("A dog",), ("A dog",)]
    assert views.get_record_indices() == [0, 0]
    works = read_local_document(
        tmp_path,
        build_manifest(
            build_canvas("a.jpg", "Owl on the roof"),
            build_canvas("b.jpg", "Lion at its meal"),
            label="Pets",
        ),
    )
    assert [e.captions for e in works.entries] == [("Owl on the roof",), ("Lion at its meal",)]
    assert works.get_record_indices() == [0, 1]


def test_language_caption_field_rights_and_region(tmp_path):
    document = build_manifest(
        build_canvas("a.jpg", target="#xywh=percent:10,20,50,60"),
        summary={"en": ["<p>lion &amp; owl</p>"], "de": ["Löwe"]},
        metadata=[{"label": {"en": ["Scene"]}, "value": {"none": ["hunt"]}}],
        rights="http://creativecommons.org/licenses/by/4.0/",
        requiredStatement={"label": {"en": ["By"]}, "value": {"en": ["A museum"]}},
    )
    (entry,) = read_local_document(tmp_path, document).entries
    assert entry.captions == ("A dog", "lion & owl")
    assert entry.columns == {"Scene": "hunt", "rights": document["rights"], "credit": "A museum"}
    assert entry.canvas.xywh == (100, 100, 500, 300)
    assert read_local_document(tmp_path, document, language="de").entries[0].captions == (
        "A dog",
        "Löwe",
    )
    assert read_local_document(tmp_path, document, caption_column="scene").entries[0].captions == (
        "hunt",
    )


def test_crawl_handles_cycles_and_missing_manifests(server, tmp_path, make_jpeg):
    v2_collection = {"@type": "sc:Collection", "manifests": [{"@id": "/two"}, {"@id": "/gone"}]}
    server.routes = {
        "/top": {"type": "Collection", "items": [{"id": "/one"}, {"id": "/old"}, {"id": "/top"}]},
        "/old": v2_collection | {"collections": [{"@id": "/top"}]},
        "/one": build_manifest(build_canvas(server.url + "/1.jpg")),
        "/two": build_manifest(build_canvas("2.jpg"), label="A cat"),
        "/1.jpg": make_jpeg(11),
        "/2.jpg": make_jpeg(12),
    }
    collection = read_source(server.url + "/top")
    assert sorted(server.requested_paths) == ["/gone", "/old", "/one", "/top", "/two"]
    *valid_entries, missing_entry = collection.entries
    assert [open_entry_image(collection, e, Cache(tmp_path)).width for e in valid_entries] == [
        11,
        12,
    ]
    assert "404" in missing_entry.problem


def test_remote_document_cannot_reference_files_or_private_hosts(
    server, tmp_path, make_jpeg, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    local_image, local_manifest = tmp_path / "mine.jpg", tmp_path / "m.json"
    local_image.write_bytes(make_jpeg())
    local_manifest.write_text(json.dumps(build_manifest(build_canvas("mine.jpg"))))
    image_ids = [
        local_image.as_uri(),
        str(local_image),
        "mine.jpg",
        "file:mine.jpg",
        server.alias_url + "/inner",
    ]
    members = ["/m", local_manifest.as_uri(), str(local_manifest), server.alias_url + "/inner"]
    server.routes = {
        "/top": {"type": "Collection", "items": [{"id": member} for member in members]},
        "/m": build_manifest(*map(build_canvas, image_ids)),
        "/inner": make_jpeg(),
    }
    collection = read_source(server.url + "/top")
    assert len(collection) == 7
    for entry in collection.entries:
        with pytest.raises(UnreadableImageError):
            open_entry_image(collection, entry, Cache(tmp_path / "cache"))
    assert "/inner" not in server.requested_paths


def test_local_document_can_reference_files_and_private_hosts(server, tmp_path, make_jpeg):
    server.routes["/a.jpg"] = make_jpeg(11)
    (tmp_path / "my b.jpg").write_bytes(make_jpeg(12))
    collection = read_local_document(
        tmp_path, build_manifest(build_canvas(server.url + "/a.jpg"), build_canvas("my%20b.jpg"))
    )
    widths = [open_entry_image(collection, e, Cache(tmp_path)).width for e in collection.entries]
    assert widths == [11, 12]


def test_invalid_document_raises_input_error(server, tmp_path):
    server.routes = {"/page": b"<html>", "/other": {"a": 1}}
    for path, message in {"/page": "not valid JSON", "/other": "not a IIIF", "/no": "404"}.items():
        with pytest.raises(InputError, match=message):
            read_source(server.url + path)
    with pytest.raises(InputError, match="not valid IIIF"):
        read_local_document(tmp_path, build_manifest(3))


@pytest.mark.parametrize(
    "labels", [("NP", "NP"), ("Fig. 1", "Fig. 2"), ("Voorzijde", "Achterzijde"), ("Przód", "Tył")]
)
@pytest.mark.parametrize("properties", [{}, {"label": "Inv. 7", "summary": {"en": ["A dog"]}}])
def test_canvas_label_does_not_replace_the_manifest_text(tmp_path, labels, properties):
    canvases = [build_canvas(f"{index}.jpg", label) for index, label in enumerate(labels)]
    collection = read_local_document(tmp_path, build_manifest(*canvases, **properties))
    assert ["A dog" in entry.captions for entry in collection.entries] == [True, True]
    assert collection.get_record_indices() == [0, 0]


def test_canvas_descriptions_replace_the_description_of_a_set(tmp_path):
    canvases = [build_canvas(f"{text}.jpg", summary={"en": [text]}) for text in ("Owl", "Lion")]
    collection = read_local_document(tmp_path, build_manifest(*canvases, summary="Owls and lions"))
    assert [entry.captions for entry in collection.entries] == [("Owl",), ("Lion",)]


def read_painting(tmp_path, body):
    canvas = build_canvas("a.jpg", width=8000, height=4000)
    canvas["items"][0]["items"][0]["body"] = body
    return read_local_document(tmp_path, build_manifest(canvas))


SERVICE = {"id": "https://example.org/i", "type": "ImageService3", "profile": "level1"}
IMAGE = {"id": SERVICE["id"] + "/full/max/0/default.jpg", "type": "Image", "service": [SERVICE]}
THUMBNAIL = IMAGE | {"id": SERVICE["id"] + "/thumb.jpg", "width": 200, "height": 100}
STATIC_SERVICE = SERVICE | {"profile": "level0", "sizes": [{"width": 1600, "height": 800}]}


@pytest.mark.parametrize(
    ("body", "expected_path", "has_service"),
    [
        (IMAGE, "full/2048,/0/default.jpg", True),
        (THUMBNAIL, "full/2048,/0/default.jpg", True),
        (THUMBNAIL | {"width": 1200, "height": 600}, "thumb.jpg", True),
        (IMAGE | {"service": SERVICE | {"maxWidth": 900}}, "full/900,/0/default.jpg", True),
        (
            THUMBNAIL | {"service": SERVICE | {"width": 900, "height": 450}},
            "full/max/0/default.jpg",
            True,
        ),
        (IMAGE | {"service": STATIC_SERVICE}, "full/1600,800/0/default.jpg", True),
        (
            IMAGE | {"id": IMAGE["id"] + "#xywh=10,20,300,400"},
            "10,20,300,400/max/0/default.jpg",
            False,
        ),
        (
            {"type": "SpecificResource", "source": IMAGE, "selector": {"region": "pct:0,0,50,50"}},
            "pct:0,0,50,50/2048,/0/default.jpg",
            False,
        ),
    ],
)
def test_image_service_selects_region_and_size(tmp_path, body, expected_path, has_service):
    (entry,) = read_painting(tmp_path, body).entries
    assert entry.image == f"{SERVICE['id']}/{expected_path}"
    assert (entry.get_image_service() or {}).get("id") == (SERVICE["id"] if has_service else None)


def test_region_without_a_service_is_cropped_locally(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    selector = {"type": "FragmentSelector", "value": "xywh=10,5,20,15"}
    body = {"type": "SpecificResource", "source": "a.png", "selector": selector}
    collection = read_painting(tmp_path, body)
    image = open_entry_image(collection, collection.entries[0], Cache(tmp_path / "cache"))
    np.testing.assert_array_equal(image.load(image.width, image.height), pixels[5:20, 10:30])


def test_external_annotation_pages_caption_their_targets(server):
    first, second = build_canvas("a.jpg"), build_canvas("b.jpg", otherContent=["/list", "/gone"])
    comment = {"body": {"value": "an owl"}, "target": first["id"] + "#xywh=0,0,5,5"}
    transcription = comment | {"motivation": "supplementing", "body": {"value": "a word"}}
    server.routes = {
        "/m": build_manifest(first, second, annotations=[{"id": "/page"}]),
        "/page": {"items": [comment, transcription]},
        "/list": {"resources": [{"resource": {"chars": "<p>a lion</p>"}, "on": second["id"]}]},
    }
    collection = read_source(server.url + "/m")
    assert [e.captions for e in collection.entries] == [("an owl", "A dog"), ("a lion", "A dog")]
    assert [name for name, _ in collection.unread_documents] == ["/gone"]
