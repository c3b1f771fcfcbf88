import json

import pandas as pd
import polars as pl
import pytest

from dipinto.core.source_options import SourceOptions
from dipinto.sources import read_source
from dipinto.sources.images import open_entry_image
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError

EXPECTED = {"a.jpg": ("a dog",), "b.jpg": ("a cat",)}
OBJECTS = [{"file": "a.jpg", "title": "a dog"}, {"file": "b.jpg", "title": "a cat"}]
ROWS = "\na.jpg,a dog\nb.jpg,a cat\n"
FILES = {
    "omeka.csv": "file,Dublin Core:Description" + ROWS,
    "prefixed.csv": "o:media,dcterms:title" + ROWS,
    "dspace.csv": "filename,dc.description.abstract[en]" + ROWS,
    "tropy.csv": "https://tropy.org/v1/tropy#path,http://purl.org/dc/elements/1.1/title" + ROWS,
    "exiftool.csv": "SourceFile,XMP-dc:Subject" + ROWS,
    "unnamed-image.csv": "Scan,Title" + ROWS,
    "page-url.csv": "url,thumbnailUrl,title\nhttp://x/1,a.jpg,a dog\nhttp://x/2,b.jpg,a cat\n",
    "other-titles.csv": "image,title,artist_title,Tags URL\na.jpg,a dog,Fox,x\nb.jpg,a cat,Fox,y\n",
    "translated.csv": "image,title_en,title_fr\na.jpg,a dog,chien\nb.jpg,a cat,chat\n",
    "headerless.csv": ROWS,
    "headerless.tsv": "a dog\ta.jpg\t1\na cat\tb.jpg\t2\n",
    "headerless-titled.csv": "My pictures" + ROWS,
    "total-row.csv": "image,caption" + ROWS + "Total,\n",
    "colored.csv": "image,caption" + ROWS.replace("a dog", "\x1b[32ma dog\x1b[0m"),
    "flickr.token": "a.jpg#0\ta dog\nb.jpg#0\ta cat\n",
    "spaced.txt": "a.jpg#0 a dog\nb.jpg#0 a cat\n",
    "flickr.csv": "image_name| comment_number| comment\na.jpg| 0| a dog\nb.jpg| 0| a cat\n",
    "map.json": {"a.jpg": ["a dog"], "b.jpg": {"caption": "a cat"}},
    "pairs.json": [["a.jpg", "a dog"], ["b.jpg", "a cat"]],
    "wrapped.json": {"info": {"total": 2}, "result": {"records": OBJECTS}},
    "splits.json": {"train": OBJECTS[:1], "val": OBJECTS[1:]},
    "by-id.json": {"x1": OBJECTS[0], "x2": OBJECTS[1]},
    "columns.json": pd.DataFrame(OBJECTS).to_json(),
    "nested.json": [
        {"file": o["file"], "metadata": {"title": o["title"], "by": "Fox"}} for o in OBJECTS
    ],
    "karpathy.json": {
        "images": [
            {
                "filepath": ".",
                "filename": o["file"],
                "sentences": [{"tokens": ["x"], "raw": o["title"]}],
            }
            for o in OBJECTS
        ]
    },
}


def read_captions(source, **keywords):
    collection = read_source(source, SourceOptions.from_keywords(**keywords))
    return {entry.image: entry.captions for entry in collection.entries}


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


@pytest.mark.parametrize("name", FILES)
def test_standard_formats_need_no_options(tmp_path, name):
    assert read_captions(write_file(tmp_path / name, FILES[name])) == EXPECTED


@pytest.mark.parametrize(
    "frame", [pl.DataFrame(OBJECTS), pd.DataFrame(OBJECTS), pd.DataFrame(OBJECTS).set_index("file")]
)
def test_dataframe_is_a_source(frame):
    assert read_captions(frame) == EXPECTED


def test_caption_column_takes_one_name_or_several(tmp_path):
    path = write_file(tmp_path / "t.csv", "image,title,notes,tags\na.jpg,Untitled,owl,dog\n")
    assert read_captions(path) == {"a.jpg": ("dog",)}
    assert read_captions(path, caption_column="notes") == {"a.jpg": ("owl",)}
    assert read_captions(path, caption_column=["tags", "notes"]) == {"a.jpg": ("dog | owl",)}


@pytest.mark.parametrize("last_caption", ["a cat", 'a nail of 3"', '"Fear not," he says'])
def test_quotes_in_unquoted_tsv_are_text(tmp_path, last_caption):
    path = write_file(tmp_path / "t.tsv", f'image\ttext\na.jpg\t"A dog\nb.jpg\t{last_caption}\n')
    assert read_captions(path) == {"a.jpg": ('"A dog',), "b.jpg": (last_caption,)}


IIIF_URL = "https://example.org/i/full/843,/0/default.jpg"


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *(
            (f"a.jpg{separator}b c.JPG", ["a.jpg", "b c.JPG"])
            for separator in (", ", ";", "|", "\n")
        ),
        ("['a.jpg', 'b.jpg']", ["a.jpg", "b.jpg"]),
        ([{"url": "a.jpg", "width": 3}, {"url": "b.jpg"}], ["a.jpg", "b.jpg"]),
        (f"{IIIF_URL},https://example.org/2", [IIIF_URL, "https://example.org/2"]),
        ("Smith, John; 3.jpg", ["Smith, John; 3.jpg"]),
    ],
)
def test_images_in_one_cell_are_the_views_of_a_record(tmp_path, cell, expected):
    objects = [{"images": cell, "title": "jug"}, {"images": "z.jpg", "title": "cup"}]
    collection = read_source(write_file(tmp_path / "t.json", objects))
    assert [entry.image for entry in collection.entries] == [*expected, "z.jpg"]
    assert collection.get_record_indices() == [0] * len(expected) + [1]


@pytest.mark.parametrize(
    ("cell", "file_name", "image_root"),
    [
        ("a.jpg", "data/scans/a.jpg", None),
        ("Scans/a.jpg", "data/scans/A.JPG", None),
        ("data/scans/a.jpg", "data/scans/a.jpg", None),
        ("/objects/a.jpg", "objects/a.jpg", "."),
        (r"C:\Users\me\photos\a.jpg", "moved/a.jpg", "moved"),
    ],
)
def test_images_are_located(tmp_path, make_jpeg, cell, file_name, image_root):
    write_file(tmp_path / file_name, make_jpeg(11))
    path = write_file(tmp_path / "data/t.csv", f"image,caption\n{cell},dog\n")
    options = SourceOptions.from_keywords(image_root=image_root and tmp_path / image_root)
    collection = read_source(path, options)
    assert open_entry_image(collection, collection.entries[0], Cache()).width == 11


def test_ambiguous_image_directory_is_not_guessed(tmp_path, make_jpeg):
    for name in ("train/a.jpg", "val/a.jpg"):
        write_file(tmp_path / name, make_jpeg())
    with pytest.raises(InputError, match=r"\(train, val\): set --image-root"):
        read_source(write_file(tmp_path / "t.csv", "image,caption\na.jpg,dog\n"))
    other_split = read_source(write_file(tmp_path / "val/t.csv", "image,caption\ntest/a.jpg,dog\n"))
    assert other_split.entries[0].image == "test/a.jpg"
