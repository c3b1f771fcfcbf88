"""Request validation and access control. `TestClient` calls the app without a socket."""

import io
import socket

import pytest
from fastapi.testclient import TestClient
from PIL import Image

import dipinto
from dipinto import InputError
from dipinto.web.app import create_app, run_server
from dipinto.web.security import MAX_BODY_BYTES

TOKEN = "a long enough; token"
REJECT_BODY = {"action": "reject", "image": "1a.png", "label": "athena", "xyxy": [40, 40, 140, 240]}


@pytest.fixture
def review(project_path):
    return dipinto.review(project_path)


@pytest.fixture
def client(review, tmp_path):
    return TestClient(create_app(review, tmp_path), "http://127.0.0.1:8765")


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({}, 200),
        ({"Host": "localhost:8765", "Origin": "http://localhost:8765"}, 200),
        ({"Host": "[::1]:8765"}, 200),
        ({"Host": "other.test:8765", "Origin": "http://other.test:8765"}, 403),
        ({"Host": "127.0.0.1.other.test"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
    ],
)
def test_foreign_host_and_origin_are_rejected(client, review, headers, expected_status):
    assert client.get("/image?image=1a.png", headers=headers).status_code == expected_status
    assert client.post("/verdict", json=REJECT_BODY, headers=headers).status_code == expected_status
    assert review.verdicts().height == (expected_status == 200)


def test_only_collection_images_are_served(client, tmp_path):
    for private_path in (tmp_path / "private.png", tmp_path / "images" / "unlisted.png"):
        Image.new("RGB", (9, 9)).save(private_path)
    for image in ("../private.png", str(tmp_path / "private.png"), "unlisted.png"):
        for path in ("/image", "/crop", "/picture"):
            response = client.get(path, params={"image": image, "box": "1,1,5,5"})
            assert response.status_code == 400
            assert "the collection has no image" in response.text
    assert client.get("/static/%2e%2e/app.py").status_code == 404
    assert client.get("/jobs/%2e%2e/file").status_code == 400
    (tmp_path / "private.png").replace(tmp_path / "images" / "2.png")
    assert "it has changed" in client.get("/image?image=2.png").text


def test_crop_is_centered_on_box(client):
    response = client.get("/crop?image=1a.png&box=40,40,140,240&width=100&height=100")
    crop = Image.open(io.BytesIO(response.content)).convert("L")
    assert crop.size == (100, 100)
    assert crop.getpixel((50, 50)) > 240
    assert crop.getpixel((78, 50)) < 15


@pytest.mark.parametrize(
    ("path", "expected_message"),
    [
        ("/name?name=zeus", "not one of this project's names"),
        ("/name?name=dog&min_score=2", "min_score"),
        ("/name?name=dog&column=shape&value=cup", "no column 'shape'"),
        ("/crop?image=1a.png&box=nan,1,2,3", "box must be x0,y0,x1,y1"),
        ("/crop?image=1a.png&box=1,1,5,5&width=99999", "width"),
        ("/picture?upload=0", "job '0' is unknown or has expired"),
    ],
)
def test_invalid_query_parameter_is_reported(client, path, expected_message):
    response = client.get(path)
    assert response.status_code == 400
    assert expected_message in response.text


def test_upload_size_is_limited(client):
    headers = {"Content-Length": str(MAX_BODY_BYTES + 1)}
    assert client.post("/annotate", content=b"x", headers=headers).status_code == 413
    assert client.post("/annotate", content=iter([b"x"])).status_code == 411


def test_non_loopback_host_requires_token(review, tmp_path):
    for host in ("0.0.0.0", "::", "", "other.test"):
        with pytest.raises(InputError, match="needs a token"):
            create_app(review, tmp_path, host)
    with pytest.raises(InputError, match="at least 16"):
        create_app(review, tmp_path, "0.0.0.0", "short")


def test_token_is_required_and_stored_in_cookie(review, tmp_path):
    client = TestClient(create_app(review, tmp_path, "0.0.0.0", TOKEN), "http://127.0.0.1")
    for path in ("/", "/image?image=1a.png", "/?token=wrong", "/?token=é"):
        assert client.get(path).status_code == 401
    assert client.post("/verdict", json=REJECT_BODY).status_code == 401
    assert client.get("/", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert "token" not in str(client.get("/", params={"token": TOKEN}).url)
    assert client.post("/verdict", json=REJECT_BODY).status_code == 200
    assert client.get("/", headers={"Host": "other.test"}).status_code == 403


def test_port_in_use_is_reported(review):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(InputError, match=f"can't listen on 127.0.0.1:{port}"):
            run_server(review, "127.0.0.1", port, None, print)
