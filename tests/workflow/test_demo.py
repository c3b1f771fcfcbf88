from importlib import import_module

import pytest

import dipinto
from dipinto.utils.errors import InputError

demo_module = import_module("dipinto.workflow.demo")


@pytest.mark.parametrize("relative_path", ["", "names.txt"])
def test_demo_never_overwrites_existing_files(tmp_path, relative_path):
    (tmp_path / "names.txt").write_text("mine")
    with pytest.raises(InputError, match="not the demo's"):
        dipinto.demo(tmp_path / relative_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("names.txt", "mine")]


def test_second_run_keeps_edited_files(tmp_path, monkeypatch):
    monkeypatch.setattr(demo_module, "TRAINING_RECORD_COUNT", 1)
    monkeypatch.setattr(demo_module, "UNSEEN_RECORD_COUNT", 1)
    with pytest.raises(InputError, match="method must be one of"):
        dipinto.demo(tmp_path, method="none")
    assert (tmp_path / "truth-unseen.csv").is_file()
    (tmp_path / "names.txt").write_text("unicorn")
    with pytest.raises(InputError, match="no caption mentions 'unicorn'"):
        dipinto.demo(tmp_path)
