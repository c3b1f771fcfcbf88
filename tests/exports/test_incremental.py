"""Incremental annotation, to a CSV file and for an export."""

import os

import pytest

from dipinto.sources.detections import read_detections
from dipinto.utils.errors import InputError
from dipinto.workflow.annotation_index import get_index_path, open_index


@pytest.fixture
def photos(tmp_path, draw_image):
    draw_image(tmp_path / "photos" / "a.bmp", (10, 10, 30, 30))
    draw_image(tmp_path / "photos" / "sub" / "b.bmp", (20, 10, 40, 30))
    draw_image(tmp_path / "photos" / "blank.bmp")
    return tmp_path / "photos"


@pytest.fixture
def run_annotation(project, detector, tmp_path):
    def annotate(images, **options):
        """Return the images that the detector saw, and each image's x0 in the output."""
        detector.image_names.clear()
        project.annotate_incrementally(images, tmp_path / "tags.csv", **options)
        boxes = read_detections(tmp_path / "tags.csv")
        return sorted(detector.image_names), {box.image: box.x0 for box in boxes}

    return annotate


def test_only_new_and_changed_files_are_annotated(run_annotation, photos, draw_image):
    rows = {"a.bmp": 10, "sub/b.bmp": 20}
    assert run_annotation(photos) == (["a.bmp", "blank.bmp", "sub/b.bmp"], rows)
    (photos / "blank.bmp").touch()
    assert run_annotation(photos) == ([], rows)
    status = (photos / "a.bmp").stat()
    draw_image(photos / "a.bmp", (15, 10, 30, 30))  # with the same size and mtime
    os.utime(photos / "a.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    draw_image(photos / "c.bmp", (30, 10, 50, 30))
    assert run_annotation(photos) == (["a.bmp", "c.bmp"], rows | {"a.bmp": 15, "c.bmp": 30})


def test_another_threshold_or_training_invalidates_results(
    run_annotation, photos, project, make_project
):
    run_annotation(photos)
    assert run_annotation(photos, min_score=0.95) == (["a.bmp", "blank.bmp", "sub/b.bmp"], {})
    make_project(project.path, photos, project.collection.entries, [])
    assert len(run_annotation(photos, min_score=0.95)[0]) == 3


def test_rows_survive_empty_and_other_directories(run_annotation, photos, draw_image, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    assert run_annotation(inbox) == ([], {})
    _, rows = run_annotation(photos)
    assert run_annotation(inbox) == ([], rows)
    draw_image(inbox / "a.bmp", (50, 10, 70, 30))
    assert run_annotation(inbox)[1] == rows | {(inbox / "a.bmp").as_posix(): 50}
    (tmp_path / "tags.csv").unlink()
    assert run_annotation(photos) == ([], rows)


def test_moved_files_keep_their_results(run_annotation, photos, tmp_path):
    run_annotation(photos)
    (photos / "a.bmp").rename(photos / "z.bmp")
    assert run_annotation(photos.rename(tmp_path / "moved")) == ([], {"z.bmp": 10, "sub/b.bmp": 20})


def test_an_interrupted_run_resumes(run_annotation, photos, detector, monkeypatch):
    detect = detector.detect

    def detect_until_last_image(image, cache):
        if image.name == "sub/b.bmp":
            raise MemoryError
        return detect(image, cache)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(detector, "detect", detect_until_last_image)
        run_annotation(photos)
    assert run_annotation(photos) == (["sub/b.bmp"], {"a.bmp": 10, "sub/b.bmp": 20})


def test_unreadable_files_are_reported_and_retried(project, run_annotation, photos, tmp_path):
    content = (photos / "a.bmp").read_bytes()
    (photos / "a.bmp").write_bytes(content[:200])
    (photos / "text.jpg").write_text("no image")
    result = project.annotate_incrementally(photos, tmp_path / "tags.csv")
    assert sorted(name for name, _ in result.detections.skipped) == ["a.bmp", "text.jpg"]
    (photos / "a.bmp").write_bytes(content)
    assert run_annotation(photos) == (["a.bmp"], {"a.bmp": 10, "sub/b.bmp": 20})
    with pytest.raises(InputError, match="no such file"):
        run_annotation(tmp_path / "unmounted")


def test_no_rows_are_lost_with_a_busy_or_damaged_index(run_annotation, photos, tmp_path):
    run_annotation(photos)
    output_path = tmp_path / "tags.csv"
    content, index_path = output_path.read_text(), get_index_path(output_path)
    with open_index(index_path), pytest.raises(InputError, match="in use"):
        run_annotation(photos)
    index_path.write_text("damaged " * 100)
    with pytest.raises(InputError, match="delete it"):
        run_annotation(photos)
    index_path.unlink()
    run_annotation(photos / "sub")
    assert (tmp_path / "tags.backup-1.csv").read_text() == content
    output_path.write_text(content + "edited")
    with pytest.raises(InputError, match="was edited"):
        run_annotation(photos)


@pytest.mark.parametrize("export_format", ["xmp", "yolo", "coco"])
def test_incremental_export_reuses_results(project, detector, photos, tmp_path, export_format):
    for _ in range(2):
        result = project.export(export_format, tmp_path / "out", images=photos, incremental=True)
        assert (result.box_count, len(detector.image_names)) == (2, 3)
