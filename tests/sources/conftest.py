import io
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from dipinto.sources import download, throttle


class RouteHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        self.server.request_headers = self.headers
        route = self.server.routes.get(self.path)
        with suppress(ConnectionError):
            if callable(route):
                route(self)
            elif route is None:
                self.send_reply(404)
            else:
                self.send_reply(
                    200, route if isinstance(route, bytes) else json.dumps(route).encode()
                )

    def send_reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """An HTTP server on loopback. `routes` maps a path to bytes, JSON or a request handler."""
    monkeypatch.setattr(download, "INITIAL_BACKOFF_SECONDS", 0.0)
    monkeypatch.setattr(throttle, "_next_request_times", {})
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), RouteHandler) as http_server:
        http_server.routes, http_server.requested_paths = {}, []
        http_server.url = f"http://127.0.0.1:{http_server.server_port}"
        http_server.alias_url = (
            f"http://localhost:{http_server.server_port}"  # same server, different host
        )
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        yield http_server
        http_server.shutdown()


@pytest.fixture
def make_jpeg():
    def encode_jpeg(width=40, height=30, **options):
        buffer = io.BytesIO()
        Image.new("RGB", (width, height), "tan").save(buffer, "JPEG", **options)
        return buffer.getvalue()

    return encode_jpeg
