import csv
import io
import json
import unicodedata

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dipinto
from dipinto.core.source_options import SourceOptions
from dipinto.sources import read_source, rows
from dipinto.utils.errors import InputError

HEADER = ["image", "caption", "record", "Shape Name"]
ROWS = [
    ["a/1.jpg", 'Löwe, dog; "horse"', "7", "cup"],
    ["b/1.jpg", "a dog at the café", "7", "amphora"],
    ["b/1.jpg", "a horse", "7", ""],
    ["c.jpg", "", "", ""],
]
EXPECTED_ENTRIES = [
    ("a/1.jpg", ('Löwe, dog; "horse"',), "7", ["cup"]),
    ("b/1.jpg", ("a dog at the café", "a horse"), "7", ["amphora"]),
    ("c.jpg", (), "", []),
]


def format_csv(table=(HEADER, *ROWS), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows(table)
    return buffer.getvalue()


def read_entries(path, **options):
    entries = read_source(path, SourceOptions.from_keywords(**options)).entries
    return [(e.image, e.captions, e.record, list(e.columns.values())) for e in entries]


@pytest.fixture
def write_table(tmp_path):
    def write_file(data, name="table.csv"):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return tmp_path / name

    return write_file


CSV_VARIANTS = {
    "clean": format_csv(),
    "semicolons": format_csv(delimiter=";"),
    "tabs": format_csv(delimiter="\t"),
    "bars": format_csv(delimiter="|"),
    "bom": format_csv(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "windows": format_csv(delimiter=";", lineterminator="\r\n").encode("cp1252"),
    "excel unicode text": format_csv(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "old mac": format_csv(lineterminator="\r"),
    "sep line": "sep=;\n" + format_csv(delimiter=";"),
    "title": "Vases; a list, of sorts\n\nDescription,An export\n" + format_csv(),
    "groups above": "File,About,,\n" + format_csv(),
    "padded header": format_csv([[" IMAGE ", "Caption ", " Record", "shape"], *ROWS]),
    "other names": format_csv([["File Name", "text", "object_id", "shape"], *ROWS]),
    "spaced": format_csv(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "short rows": format_csv().replace(",,,\n", "\n").replace(",\n", "\n"),
    "trailing separators": format_csv([HEADER, *([*row, "", ""] for row in ROWS)]),
    "empty rows": format_csv([[], HEADER, ROWS[0], [], [" "], ["", "", "", ""], *ROWS[1:], []]),
    "NA": format_csv([HEADER, *([cell or "NA" for cell in row] for row in ROWS)]),
    "reversed": format_csv([row[::-1] for row in (HEADER, *ROWS)]),
    "two joined": format_csv([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "backslashes": format_csv().replace("b/1", ".\\b\\1"),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_parse_identically(write_table, variant):
    path = write_table(CSV_VARIANTS[variant], "table.txt" if "unicode" in variant else "table.csv")
    assert read_entries(path) == EXPECTED_ENTRIES
    word_counts = dipinto.words(path, names=["dog", "horse", "löwe", "café"])
    assert dict(word_counts.rows()) == {"dog": 2, "horse": 2, "löwe": 1, "café": 1}


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, table in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in table:
            sheet.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    workbook.save(path)
    return path


def test_header_is_found_on_any_sheet(tmp_path):
    table = [["Our vases"], [], *(["", *row] for row in (HEADER, *ROWS))]
    assert (
        read_entries(write_workbook(tmp_path / "a.XLSX", notes=[["Read me"]], vases=table))
        == EXPECTED_ENTRIES
    )


def test_ambiguous_sheets_raise_input_error(tmp_path):
    with pytest.raises(InputError, match="'old', 'new'"):
        read_source(write_workbook(tmp_path / "a.xlsx", old=[HEADER, *ROWS], new=[HEADER, *ROWS]))


def test_json_lines_and_parquet(tmp_path, write_table):
    objects = [
        {"file_name": "a/1.jpg", "text": ROWS[0][1], "record": 7, "shape": "cup"},
        {"text": ROWS[1][1], "file_name": "b/1.jpg", "record": 7, "shape": "amphora"},
        {"file_name": "b/1.jpg", "text": "a horse", "record": 7},
        {"file_name": "c.jpg", "text": None},
    ]
    assert (
        read_entries(write_table("\n\n".join(map(json.dumps, objects)), "a.jsonl"))
        == EXPECTED_ENTRIES
    )
    assert read_entries(write_table(json.dumps(objects, indent=1), "a.jsonl")) == EXPECTED_ENTRIES
    assert read_entries(write_table(json.dumps(objects), "a.json")) == EXPECTED_ENTRIES
    pl.DataFrame(objects).with_columns(thumbnail=b"x").write_parquet(tmp_path / "[a].parquet")
    assert read_entries(tmp_path / "[a].parquet") == EXPECTED_ENTRIES


@given(
    st.lists(st.text('ab ,;\t|"\né', max_size=12).map(lambda s: f"x{s}x"), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
)
def test_captions_round_trip_with_any_delimiter(tmp_path_factory, captions, delimiter):
    path = tmp_path_factory.getbasetemp() / "property.csv"
    table = [HEADER[:2], *([f"{n}.jpg", caption] for n, caption in enumerate(captions))]
    path.write_bytes(format_csv(table, delimiter=delimiter).encode())
    assert [entry.captions for entry in read_source(path).entries] == [(c,) for c in captions]


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("image,caption\n", "a.csv", "is empty"),
        ("image,caption\na.jpg,\n", "a.csv", "no caption"),
        ("image;shape\na.jpg;cup\n", "a.csv", "no caption column.*'image', 'shape'"),
        ("id,caption\n1,dog\n", "a.csv", "no image column.*--image-column"),
        ("file,photo,text\na.jpg,b.jpg,y\n", "a.csv", "'file', 'photo'.*--image-column"),
        ("image,image,caption\na.jpg,b.jpg,y\n", "a.csv", "rename one"),
        ("a.jpg,a dog,Mary Fox\n", "a.csv", "'2', '3'.*--caption-column"),
        ("image,caption\na.jpg,café\nb.jpg,".encode() + b"caf\xe9", "a.csv", "line 3.*--encoding"),
        ("image,caption\na.jpg,dog, cat\n", "a.csv", "row 2: it has 3 cells"),
        ('image,caption\na.jpg,"dog\nb.jpg,cat\n', "a.csv", "line 2: a quote"),
        ('image,caption\na.jpg,"dog\nb.jpg,"cat, rat"\n', "a.csv", "line 2: a quote"),
        ("image,caption\na.jpg," + "x" * 110_000, "a.csv", "100,000 characters"),
        ("image,caption\na.jpg," + "x" * 500_000, "a.csv", "100,000 characters"),
        (format_csv().encode("utf-16-le"), "a.txt", "UTF-16"),
        ('{"image": "a.jpg", "text": "x"}\n{oops\n', "a.jsonl", "line 2"),
        ("3\n", "a.jsonl", "not an object"),
        ("[" * 100_000, "a.json", "not usable JSON"),
        ('{"a": 1}', "a.json", "not COCO"),
        ("image,caption", "a.xlsx", "not a readable xlsx"),
        ("image,caption", "a.parquet", "not a readable Parquet"),
        ("", "a.xls", "not a source"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_table_error_reports_cause(write_table, data, name, message):
    with pytest.raises(InputError, match=message):
        read_source(write_table(data, name))


def test_column_options_override_detection(write_table):
    path = write_table("scan,text,Description,vase\na.jpg,x,y,7\n")
    options = {"image_column": "Scan", "caption_column": "description", "record_column": "vase"}
    assert read_entries(path, **options) == [("a.jpg", ("y",), "7", ["x"])]
    with pytest.raises(InputError, match="no column 'lot'"):
        read_entries(path, **options | {"record_column": "lot"})


def test_image_column_has_priority_and_descriptive_columns_are_combined(write_table):
    path = write_table("url,image,title,caption,description\nu,a.jpg,t,dog,d\n")
    assert read_entries(path) == [("a.jpg", ("t | dog | d",), "", ["u", "t", "dog", "d"])]


def test_single_column_table_preserves_commas(write_table):
    entries = read_source(write_table("caption\ndog, cat\n"), need_images=False).entries
    assert [(e.captions, bool(e.problem)) for e in entries] == [(("dog, cat",), True)]


def test_nfc_and_nfd_paths_are_merged(write_table):
    decomposed = unicodedata.normalize("NFD", "é.jpg")
    assert read_entries(write_table(f"image,caption\né.jpg,a\n{decomposed},b\n")) == [
        ("é.jpg", ("a", "b"), "", [])
    ]


def test_column_lookup_normalizes_names(write_table):
    collection = read_source(write_table(format_csv()))
    assert collection.get_column("shape_name") == ["cup", "amphora", ""]
    with pytest.raises(InputError, match="Shape Name"):
        collection.get_column("technique")


def test_row_and_byte_limits_are_enforced(write_table, monkeypatch):
    with write_table("").open("r+b") as file:
        file.truncate(rows.MAX_DOCUMENT_BYTES + 1)
    with pytest.raises(InputError, match="limit of 500 MB"):
        read_source(file.name)
    monkeypatch.setattr(rows, "MAX_ROW_COUNT", 3)
    with pytest.raises(InputError, match="limit of 3 rows"):
        read_source(write_table(format_csv()))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("export-utf8-bom.csv", {"encoding": "utf-8-sig"}),
        ("export-semicolon-latin1.csv", {"encoding": "latin-1", "delimiter": ";"}),
    ],
)
def test_real_exports_parse_without_options(shared, name, options):
    path = shared / "beazley-text" / name
    with path.open(encoding=options["encoding"], newline="") as file:
        header, *table = csv.reader(file, delimiter=options.get("delimiter", ","))
    column_index = [cell.strip() for cell in header].index("Decoration")
    expected = [(row[column_index].strip(),) for row in table if row[column_index].strip()]
    assert [entry.captions for entry in read_source(path, need_images=False).entries] == expected
