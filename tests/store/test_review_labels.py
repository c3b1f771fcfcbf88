from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from dipinto import InputError
from dipinto.store.review_labels import ACCEPTED, SCHEMA, ReviewLabelLog
from dipinto.store.schema.layout import REVIEW_LABELS_FILE


def make_rows(*labels):
    values = [("a.jpg", "key", 40, 30, label, 1.0, 2.0, 3.0, 4.0, "", ACCEPTED) for label in labels]
    return pl.DataFrame(values, SCHEMA, orient="row")


def test_reading_an_empty_log_creates_no_file(tmp_path):
    assert ReviewLabelLog(tmp_path).read_rows().schema == SCHEMA
    assert not list(tmp_path.iterdir())


def test_text_round_trips(tmp_path):
    expected = make_rows("'); DROP TABLE verdicts; --", "σκύλος", "007")
    ReviewLabelLog(tmp_path).add_rows(expected)
    assert ReviewLabelLog(tmp_path).read_rows().equals(expected)


def test_any_step_can_be_undone_and_returns_to_its_position(tmp_path):
    log = ReviewLabelLog(tmp_path)
    first, second, third = (log.add_rows(make_rows(*labels)) for labels in ("a", "bc", "d"))
    with log.begin_writing() as transaction:
        transaction.undo_step(second, {first})
    assert log.read_rows().equals(make_rows(*"ad"))
    assert log.get_version() == (first, third)
    with log.begin_writing() as transaction:
        rows, base_steps = transaction.read_undone_step(second)
        transaction.redo_step(second)
    assert (rows.rows(), base_steps) == (make_rows(*"bc").rows(), {first})
    assert log.read_rows().equals(make_rows(*"abcd"))


def test_undone_step_is_not_reused_if_the_clock_goes_back(tmp_path, monkeypatch):
    log = ReviewLabelLog(tmp_path)
    step = log.add_rows(make_rows("a"))
    with log.begin_writing() as transaction:
        transaction.undo_step(step, set())
    monkeypatch.setattr("time.time_ns", lambda: 0)
    assert log.add_rows(make_rows("b")) > step


def test_concurrent_writers_get_separate_steps(tmp_path):
    labels = list("abcdefgh")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda label: ReviewLabelLog(tmp_path).add_rows(make_rows(label)), labels))
    history = ReviewLabelLog(tmp_path).read_history()
    assert sorted(history["label"]) == labels
    assert history["step"].n_unique() == len(labels)


@pytest.mark.parametrize("exists", [True, False])
def test_symlink_is_rejected_and_its_target_unmodified(tmp_path, exists):
    (project := tmp_path / "project").mkdir()
    if exists:
        ReviewLabelLog(tmp_path).add_rows(make_rows("existing"))
    (project / REVIEW_LABELS_FILE).symlink_to(tmp_path / REVIEW_LABELS_FILE)
    log = ReviewLabelLog(project)
    for operation in (log.read_rows, log.get_version, lambda: log.add_rows(make_rows("new"))):
        with pytest.raises(InputError, match="is a link"):
            operation()
    assert ReviewLabelLog(tmp_path).read_rows()["label"].to_list() == ["existing"] * exists


def test_corrupt_database_is_reported_and_preserved(tmp_path):
    (tmp_path / REVIEW_LABELS_FILE).write_text("not a database" * 20)
    for operation in (ReviewLabelLog.read_rows, lambda log: log.add_rows(make_rows("a"))):
        with pytest.raises(InputError, match=REVIEW_LABELS_FILE):
            operation(ReviewLabelLog(tmp_path))
    assert (tmp_path / REVIEW_LABELS_FILE).read_text() == "not a database" * 20
