import csv
import tracemalloc

import pytest
from rich.text import Text

import dipinto
from dipinto.cli.poses import run_poses
from dipinto.cli.words import run_words
from dipinto.utils.errors import InputError


@pytest.fixture
def write_captions(tmp_path):
    def write_csv(*captions):
        with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["caption"], *([caption] for caption in captions)])
        return tmp_path / "t.csv"

    return write_csv


def test_piped_output_is_csv_with_escaped_formulas(write_captions, tmp_path, capsys):
    (tmp_path / "names.txt").write_text("café\r\n=SUM(A1)\r\nowl\r\n", encoding="utf-16")
    run_words(str(write_captions("=SUM(A1)", "cafes", "Café")), tmp_path / "names.txt")
    assert capsys.readouterr().out == "name,images\ncafé,2\n'=SUM(A1),1\nowl,0\n"


def test_terminal_output_is_an_aligned_table(write_captions, tmp_path, capsys, monkeypatch):
    (tmp_path / "names.txt").write_text("[bold]\ndog")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    run_words(str(write_captions("a dog", "two dogs", "[bold]")), tmp_path / "names.txt")
    output = Text.from_ansi(capsys.readouterr().out).plain
    assert output.split() == ["name", "images", "dog", "2", "[bold]", "1"]


def test_rare_and_ubiquitous_words_are_dropped_unless_listed(write_captions):
    source = write_captions(
        *["vase, dog"] * 30, *["vase, white cat", "vase, cat sitting"] * 9, "vase, owl"
    )
    assert dipinto.words(source).rows() == [("dog", 30), ("cat", 18)]
    assert dipinto.words(source, names=["owl", "vase"]).rows() == [("vase", 49), ("owl", 1)]


@pytest.mark.parametrize("name", ["snacks", "voc", "logos", "icons"])
def test_proposed_words_equal_the_names_file(shared, name):
    labels = dipinto.words(shared / name / "learn/captions.csv")["name"]
    assert set(labels) == set((shared / name / "names.txt").read_text().splitlines())


def test_prose_yields_objects_not_verbs_or_colors(shared):
    labels = set(dipinto.words(shared / "coco/learn/captions.csv")["name"][:100])
    assert labels >= {"toilet", "bus", "sink", "laptop", "cat", "dog", "motorcycle"}
    assert not labels & {"sitting", "sits", "white", "next", "the", "large", "parked", "two"}


def test_scenes_adverbs_verbs_and_identifiers_are_not_proposed(write_captions):
    captions = [
        "A cat in a kitchen",
        "86.AE.205: the latter grips a lyre, except frontally",
        "A living room",
    ]
    assert set(dipinto.words(write_captions(*captions))["name"]) == {"cat", "lyre"}


def test_noun_of_one_record_with_many_views_is_proposed(shared):
    labels = set(dipinto.words(shared / "getty/captions.csv")["name"])
    assert "palmette" in labels
    assert not labels & {"except", "latter", "ae", "preserve", "horizontally", "similar"}


def test_memory_does_not_grow_with_rows_times_names(write_captions):
    source = write_captions(*["w7 and w1999"] * 10_000)
    names = [f"w{index}" for index in range(2000)]
    dipinto.words(source, names=["w7"])  # loads the lemmatizer
    tracemalloc.start()
    table = dipinto.words(source, names=names)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.rows()[:3] == [("w1999", 10_000), ("w7", 10_000), ("w0", 0)]
    assert peak_bytes < 10_000 * 2000


def test_clusters_are_greedy_and_end_at_the_next_person(write_captions, capsys):
    source = write_captions(
        "A. Zeus seated with sceptre, Hera with mirror; B. Eagle",
        "Goat, Zeus seated between columns",
        "Zeus (without sceptre) seated | Neck: eagle",
        "Zeus with sceptres",
    )
    run_poses(str(source), "ZEUS")
    assert capsys.readouterr().out == "keyword,mentions,records\nseated,3,3\nsceptre,2,1\n"


def test_custom_persons_and_other_categories_end_keywords(write_captions):
    source = write_captions("Mary with book and John with cup")
    assert dipinto.poses(source, "mary")["keyword"].to_list() == ["book", "cup", "john"]
    assert dipinto.poses(source, "mary", persons=["john"])["keyword"].to_list() == ["book"]
    by_alias = dipinto.poses(source, "mary", names=["virgin: mary", "john"])
    assert by_alias["keyword"].to_list() == ["book"]


def test_an_animal_has_one_cluster(write_captions):
    assert dipinto.poses(write_captions("goat running", "goats grazing"), "goat").rows() == [
        ("", 2, 2)
    ]


def test_unmentioned_name_is_rejected(write_captions):
    with pytest.raises(InputError, match="no caption mentions 'zeus'"):
        dipinto.poses(write_captions("goat"), "zeus")


def test_keyword_clusters_match_the_paper(shared):
    source = shared / "beazley-text/records.csv"
    herakles = dipinto.poses(source, "herakles")["keyword"].to_list()
    paper_table_2 = {"lion", "bull", "club", "suspended", "quiver", "bow", "shield", "boar"}
    assert herakles[:2] == ["lion", "bull"]
    assert len(paper_table_2 & set(herakles[:15])) >= 6
    assert "device" in dipinto.poses(source, "athena")["keyword"][:3]
    rows_by_style = dipinto.poses(source, "zeus", split_by="Technique").filter(keyword="seated")
    assert set(rows_by_style["style"]) == {"BLACK-FIGURE", "RED-FIGURE"}


@pytest.mark.parametrize("file_name", ["export-semicolon-latin1.csv", "export-utf8-bom.csv"])
def test_real_exports_need_no_options(shared, file_name):
    assert {"woman", "youth"} <= set(dipinto.words(shared / "beazley-text" / file_name)["name"])
