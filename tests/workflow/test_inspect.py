import json
import logging

import pytest
from PIL import Image

import dipinto
from dipinto.cli.inspect import run_inspect
from dipinto.core.config import ProjectConfig
from dipinto.sources import read_source
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError
from dipinto.workflow import source_summary
from dipinto.workflow.image_scan import scan_images
from dipinto.workflow.targets import resolve_categories


@pytest.fixture
def source(tmp_path):
    image = Image.new("RGB", (8, 8))
    for index in range(8):
        image.save(tmp_path / f"{index}.jpg")
    image.save(tmp_path / "book.tif", save_all=True, append_images=[image, image])
    image.save(tmp_path / "raw.nef", "TIFF")
    rows = [f"{index}.jpg,A dog,," for index in range(5)]
    rows += ["5.jpg;6.jpg,Untitled,owl,", "7.jpg,Untitled,,", "book.tif,A dog \x1b[2J,,"]
    rows += ["gone.jpg,An owl,,", "raw.nef,An owl,,"]
    (tmp_path / "t.csv").write_text("\n".join(["file,title,tags,maker", *rows]))
    return tmp_path / "t.csv"


def test_counts_names_and_skipped_files(source):
    result = dipinto.inspect(source, names=["cat", "owl", "dog"])
    assert (result.images, result.captioned, result.records, result.skipped) == (11, 10, 10, 3)
    assert list(result.skipped_images) == ["book.tif (pages 2 to 3)", "gone.jpg", "raw.nef"]
    assert list(result.skipped_images.items()) == scan_images(read_source(source), Cache()).skipped
    assert result.layout["caption columns"] == ["title", "tags"]
    assert [(n.name, n.images, n.records, n.advice[:8]) for n in result.names] == [
        ("dog", 6, 6, ""),
        ("owl", 2, 1, "too rare"),
        ("cat", 0, 0, "never me"),
    ]
    assert result.estimated_cpu_seconds == round(9 * 0.35 + 8 * 0.8 + 2 * 25)


def test_command_prints_json_or_plain_text(source, capsys):
    run_inspect(str(source), as_json=True)
    assert json.loads(capsys.readouterr().out)["captioned"] == 10
    run_inspect(str(source))
    output = capsys.readouterr().out
    assert "Caption columns: title, tags\nImage columns: file\nOther columns: maker" in output
    assert "gone.jpg: there is no such file" in output
    assert "\x1b" not in output


def test_missing_images_report_where_they_were_looked_for(tmp_path):
    (tmp_path / "t.csv").write_text("image,caption\na.jpg,dog\n")
    (warning,) = dipinto.inspect(tmp_path / "t.csv").warnings
    assert str(tmp_path) in warning
    with pytest.raises(InputError, match=r"looked up in .*--image-root"):
        scan_images(read_source(tmp_path / "t.csv"), Cache())


def test_directory_without_captions_is_reported(source):
    result = dipinto.inspect(source.parent)
    assert (result.images, result.captioned, result.names) == (10, 0, [])
    assert "No image has a caption" in result.warnings[0]


def test_training_logs_what_was_read(source, caplog, monkeypatch):
    monkeypatch.setattr(source_summary, "logger", logging.getLogger("summary"))
    with caplog.at_level(logging.INFO):
        resolve_categories(read_source(source), ["dog"], ProjectConfig())
    assert (
        "Images: 11 (10 with a caption), records: 10\nCaption columns: title, tags" in caplog.text
    )
