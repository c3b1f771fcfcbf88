"""The JSON API and the media types of responses."""

import mimetypes
import shutil
from pathlib import Path

import polars as pl
import pytest
from fastapi.testclient import TestClient

import dipinto
from dipinto.web.app import create_app

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1" / "parts"


def create_client(project_path, tmp_path):
    return TestClient(create_app(dipinto.review(project_path), tmp_path), "http://127.0.0.1")


def test_annotate_endpoint_returns_the_boxes_of_project_annotate(tmp_path):
    project_path = shutil.copytree(FIXTURE / "project", tmp_path / "project")
    client, image_path = create_client(project_path, tmp_path), FIXTURE / "unseen" / "0056-a.jpg"
    response = client.post("/api/annotate", content=image_path.read_bytes())
    actual = pl.DataFrame(response.json()["boxes"])
    expected = dipinto.open(project_path).annotate(image_path).table
    assert actual.height and actual.equals(expected.select(actual.columns))
    response = client.post("/api/annotate", content=b"plain text")
    assert response.status_code == 400
    assert response.text.startswith("the image: it is not a JPEG")
    assert list(tmp_path.iterdir()) == [project_path]
    assert list(client.get("/openapi.json").json()["paths"]) == ["/api/annotate"]


def test_script_media_type_ignores_the_system_registry(project_path, tmp_path):
    mimetypes.add_type("text/plain", ".js")
    response = create_client(project_path, tmp_path).get("/static/site.js")
    assert response.headers["content-type"].startswith("text/javascript")


@pytest.mark.parametrize(
    "path", ["/download/verdicts.csv", "/counts?name=athena&csv=1", "/missed?csv=1"]
)
def test_csv_download_has_a_byte_order_mark(project_path, tmp_path, path):
    assert create_client(project_path, tmp_path).get(path).content.startswith(b"\xef\xbb\xbf")
