from pathlib import Path

import polars as pl
import pytest

from dipinto.core.detections import Detections
from dipinto.exports.csv import format_csv, write_annotations, write_csv
from dipinto.sources.detections import read_boxes, read_detections
from dipinto.utils.errors import InputError


def test_detections_round_trip(project, tmp_path):
    for detections in (Detections.create_empty(), project.annotate(min_score=0)):
        write_csv(detections, tmp_path / "a.csv")
        assert read_detections(tmp_path / "a.csv").table.equals(detections.table)
    text = (tmp_path / "a.csv").read_text()
    assert text.startswith("image,label,score,x0,y0,x1,y1,")
    assert ",'=SUM(A1)," in text


def test_text_cells_are_escaped_and_numbers_are_not():
    table = pl.DataFrame({"=a": ["@x", "", None], "n": [-1, 2, 3]})
    assert format_csv(table) == "'=a,n\n'@x,-1\n,2\n,3\n"


def test_read_boxes_allows_a_missing_score(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("image,label,score,x0,y0,x1,y1\na,dog,0.9,1,2,3,4\nb,dog,,1,2,3,4\n")
    assert read_boxes(path)["score"].to_list() == [0.9, None]
    with pytest.raises(InputError, match="row 3: score is ''"):
        read_detections(path)


def test_read_boxes_accepts_spreadsheet_dialects(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Image;Label;X0;Y0;X1;Y1;Difficult\n007;dog;1,5;2;3;4;1\nb\n", "utf-16")
    assert read_boxes(path).rows() == [
        ("007", "dog", 1.5, 2, 3, 4, "1"),
        ("b", "", *[None] * 4, ""),
    ]
    with pytest.raises(InputError, match="no column score"):
        read_detections(path)
    path.write_text("image,label,x0,y0,x1,y1\na,dog,1,2,nan,4\n")
    with pytest.raises(InputError, match="row 2: x1 is 'nan'"):
        read_boxes(path)


def test_to_supervision(project):
    pytest.importorskip("supervision")
    assert len(Detections.create_empty().to_supervision()) == 0
    assert len(project.annotate().to_supervision()) == 5
    converted = project.annotate().to_supervision("sub/a.jpg")
    assert converted.xyxy.tolist() == [[10, 130, 70, 190]]
    assert (converted.confidence[0], converted.class_id[0], converted["class_name"][0]) == (
        0.7,
        3,
        "dog",
    )


def test_edited_annotations_are_backed_up_and_unedited_ones_are_not(project, caplog):
    path, edits = project.path / "annotations.csv", {}
    assert write_annotations(project.annotate(min_score=0), project.path) is None
    for edited_label in ("hound", "wolf"):
        assert write_annotations(project.annotate(), project.path) is None
        path.write_text(edited_text := path.read_text().replace("dog", edited_label))
        backup_path = write_annotations(project.annotate(min_score=0), project.path)
        edits[backup_path] = edited_text
        assert str(backup_path) in caplog.text
        assert len(read_detections(path)) == 6
    assert len(edits) == 2
    assert {backup: backup.read_text() for backup in project.path.glob("*.backup-*")} == edits


def test_annotations_open_in_excel_are_left_until_the_next_write(project, monkeypatch, caplog):
    path, replace_file = project.path / "annotations.csv", Path.replace

    def replace_unless_open(source, target):
        if target == path:
            raise PermissionError(13, "Access is denied")  # as on Windows
        return replace_file(source, target)

    write_annotations(project.annotate(), project.path)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_unless_open)
        write_annotations(project.annotate(min_score=0), project.path)
    assert "open in another program" in caplog.text
    assert len(read_detections(path)) == 5
    assert write_annotations(project.annotate(min_score=0), project.path) is None
    assert len(read_detections(path)) == 6


def test_annotations_without_a_checksum_are_backed_up_only_if_they_differ(project):
    write_csv(project.annotate(), project.path / "annotations.csv")
    assert write_annotations(project.annotate(), project.path) is None
    (project.path / ".annotations.checksum").unlink()
    assert len(read_detections(write_annotations(Detections.create_empty(), project.path))) == 5
