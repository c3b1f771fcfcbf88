import io
import sys

import pytest
from synthetic_project import create_project

from dipinto import cli


def test_redirected_output_is_utf8_under_a_legacy_code_page(tmp_path, monkeypatch):
    project_path = create_project(tmp_path)
    arguments = ["export", str(project_path), "--format", "coco", "-o", str(tmp_path / "Ζεύς.json")]
    monkeypatch.setattr(sys, "argv", ["dipinto", *arguments])
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    print("Ζεύς")
    assert all("Ζεύς".encode() in stream.buffer.getvalue() for stream in (sys.stdout, sys.stderr))
