"""No test here connects to anything but the loopback server that it starts."""

import gzip
import shutil
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from email.utils import formatdate
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from dipinto.sources import download, read_source, throttle
from dipinto.sources.download import DownloadError, download_url, is_public_ip
from dipinto.sources.images import open_entry_image
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError, UnreadableImageError
from dipinto.utils.parallel import use_distributed_mapper
from dipinto.workflow.image_scan import scan_images

ALLOWED_HOSTS = {"127.0.0.1"}


def make_redirect(target):
    return lambda request: request.send_reply(302, headers={"Location": target})


def make_gzip_route(content):
    return lambda r: r.send_reply(200, gzip.compress(content), {"Content-Encoding": "gzip"})


@pytest.mark.parametrize(
    "ip_text",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"),
        *("0.0.0.0", "224.0.0.1", "::1", "::", "fe80::1", "fd00::1", "fec0::1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::"),
    ],
)
def test_private_ip_is_not_public(ip_text):
    assert not is_public_ip(ip_text)


@pytest.mark.parametrize("ip_text", ["93.184.216.34", "2606:2800::1", "64:ff9b::93.184.216.34"])
def test_global_ip_is_public(ip_text):
    assert is_public_ip(ip_text)


def test_private_host_requires_allowlist_entry(server):
    server.routes = {
        "/a": b"A",
        "/here": make_redirect("a"),
        "/away": make_redirect(server.alias_url + "/a"),
    }
    assert download_url(server.url + "/here", ALLOWED_HOSTS) == b"A"
    server.requested_paths.clear()
    with pytest.raises(DownloadError, match="private address"):
        download_url(server.url + "/a", set())
    with pytest.raises(DownloadError, match="localhost has a private address"):
        download_url(server.url + "/away", ALLOWED_HOSTS)
    assert server.requested_paths == ["/away"]


def test_file_redirects_and_redirect_loops_are_rejected(server, tmp_path):
    (tmp_path / "local.txt").write_text("secret")
    server.routes = {
        "/file": make_redirect((tmp_path / "local.txt").as_uri()),
        "/loop": make_redirect("/loop"),
    }
    with pytest.raises(DownloadError, match="not an http"):
        download_url(server.url + "/file", ALLOWED_HOSTS)
    with pytest.raises(DownloadError, match="redirected"):
        download_url(server.url + "/loop", ALLOWED_HOSTS)


@pytest.mark.parametrize("header_format", ["seconds", "date"])
def test_retry_delay_follows_retry_after_header(server, monkeypatch, header_format):
    delays = []
    clock = SimpleNamespace(sleep=delays.append, monotonic=lambda: sum(delays), time=lambda: 1000.0)
    monkeypatch.setattr(throttle, "time", clock)
    monkeypatch.setattr(download, "time", clock)
    headers = {"Retry-After": "7" if header_format == "seconds" else formatdate(1007, usegmt=True)}
    server.routes["/a"] = lambda r: r.send_reply(
        200 if server.requested_paths[1:] else 429, b"A", headers
    )
    assert download_url(server.url + "/a", ALLOWED_HOSTS) == b"A"
    assert delays == [7]


@pytest.mark.parametrize(
    ("route", "message", "request_count"),
    [
        (None, "404", 1),
        (lambda r: r.send_reply(503), r"503 \(4 attempts\)", 4),
        (make_gzip_route(b"x" * 5000), "larger than", 1),
        (lambda r: r.send_reply(200, b"x", {"Content-Encoding": "gzip, gzip"}), "encoding", 1),
        (lambda r: r.send_reply(200, b"half", {"Content-Length": 8}), "interrupted", 4),
        (lambda r: r.send_reply(200, b"", {"Content-Length": 10**12}), "larger than", 1),
        (lambda r: r.send_reply(200, b"x" * 5000, {"Content-Length": None}), "larger than", 1),
        (lambda r: r.wfile.write(b"nonsense\r\n"), "interrupted", 4),
    ],
)
def test_download_error_reports_cause(server, monkeypatch, route, message, request_count):
    monkeypatch.setattr(download, "MAX_RESPONSE_BYTES", 1000)
    server.routes["/a"] = route
    with pytest.raises(DownloadError, match=message):
        download_url(server.url + "/a", ALLOWED_HOSTS)
    assert len(server.requested_paths) == request_count


def test_read_timeout_and_total_timeout(server, monkeypatch):
    def send_slowly(request):
        request.send_reply(200, headers={"Content-Length": None})
        for _ in range(2000):
            request.wfile.write(b"x")
            time.sleep(0.01)

    server.routes = {"/silent": lambda request: request.rfile.read(1), "/slow": send_slowly}
    with monkeypatch.context() as patch:
        patch.setattr(download, "READ_TIMEOUT_SECONDS", 0.05)
        with pytest.raises(DownloadError, match="timed out"):
            download_url(server.url + "/silent", ALLOWED_HOSTS)
    monkeypatch.setattr(download, "TOTAL_TIMEOUT_SECONDS", 0.1)
    with pytest.raises(DownloadError, match="took more than"):
        download_url(server.url + "/slow", ALLOWED_HOSTS)


@pytest.mark.skipif(not shutil.which("openssl"), reason="requires openssl to create a certificate")
def test_https_verifies_certificate_and_host_name(server, tmp_path, monkeypatch):
    pem = tmp_path / "localhost.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout - -out -"
    pem.write_bytes(subprocess.run(command.split(), check=True, capture_output=True).stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    accept = server.get_request
    server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), ("", 0))
    server.routes["/a"] = b"A"
    host_name_url, ip_url = (f"https{url[4:]}/a" for url in (server.alias_url, server.url))
    with pytest.raises(DownloadError, match="CERTIFICATE_VERIFY_FAILED"):
        download_url(host_name_url, {"localhost"})
    monkeypatch.setattr(
        download, "_get_tls_context", lambda: ssl.create_default_context(cafile=pem)
    )
    assert download_url(host_name_url, {"localhost"}) == b"A"
    with pytest.raises(DownloadError, match="mismatch"):
        download_url(ip_url, ALLOWED_HOSTS)


def test_concurrent_downloads_are_limited(server):
    barrier, active_requests, active_counts = (
        threading.Barrier(throttle.MAX_CONCURRENT_DOWNLOADS),
        set(),
        [],
    )

    def handle_request(request):
        active_requests.add(request)
        barrier.wait(20)
        time.sleep(0.03)
        active_counts.append(len(active_requests))
        active_requests.remove(request)
        request.send_reply(200)

    server.routes["/a"] = handle_request
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda _: download_url(server.url + "/a", ALLOWED_HOSTS), range(12)))
    assert max(active_counts) == throttle.MAX_CONCURRENT_DOWNLOADS


def test_downloads_are_cached_and_refetched_if_corrupt(server, tmp_path, make_jpeg):
    server.routes = {"/%C3%A9%20a.jpg?w=1": make_jpeg(), "/login": b"<html>"}
    table = f"image_url,text\n{server.url}/é a.jpg?w=1,dog\n{server.url}/login,cat\n"
    (tmp_path / "t.csv").write_text(table, "utf-8")
    collection, cache = read_source(tmp_path / "t.csv"), Cache(tmp_path / "cache")
    valid_entry, invalid_entry = collection.entries
    with pytest.raises(UnreadableImageError, match="not in the project's cache"):
        open_entry_image(replace(collection, hosts=None), valid_entry, cache)
    image = open_entry_image(collection, valid_entry, cache)
    assert open_entry_image(replace(collection, hosts=None), valid_entry, cache) == image
    assert len(server.requested_paths) == 1
    image.source.write_bytes(make_jpeg(9, 9))
    assert open_entry_image(collection, valid_entry, cache) == image
    with pytest.raises(UnreadableImageError, match="not a JPEG"):
        open_entry_image(collection, invalid_entry, cache)
    server.routes["/login"] = make_jpeg(8, 8)
    assert open_entry_image(collection, invalid_entry, cache).width == 8


def test_gzip_is_decoded_and_user_agent_has_version_and_contact(server, monkeypatch):
    monkeypatch.setenv("DIPINTO_CONTACT", "archive@example.org")
    server.routes["/a"] = make_gzip_route(b"content")
    assert download_url(server.alias_url + "/a", {"localhost"}) == b"content"
    expected = f"dipinto/{version('dipinto')} (archive@example.org)"
    assert server.request_headers["User-Agent"] == expected
    assert server.request_headers["Host"] == server.alias_url.removeprefix("http://")


def test_proxy_is_used_after_the_private_address_check(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    url = server.alias_url + "/a"
    server.routes = {url: b"proxied", "/a": b"direct"}
    with pytest.raises(DownloadError, match="private address"):
        download_url(url, ALLOWED_HOSTS)
    assert not server.requested_paths
    assert download_url(url, {"localhost"}) == b"proxied"
    monkeypatch.setenv("no_proxy", "localhost")
    assert download_url(url, {"localhost"}) == b"direct"


def read_url_table(directory, urls):
    (directory / "t.csv").write_text("image,caption\n" + "".join(f"{url},dog\n" for url in urls))
    return read_source(directory / "t.csv")


def test_long_retry_after_stops_requests_to_that_host_only(server, tmp_path):
    paths = [f"/{index}.jpg" for index in range(200)]
    server.routes = dict.fromkeys(paths, lambda r: r.send_reply(429, headers={"Retry-After": 9999}))
    collection = read_url_table(tmp_path, [server.url + path for path in paths])
    with pytest.raises(InputError, match=r"retry delay of 999\d s: run the command again"):
        scan_images(collection, Cache(tmp_path / "cache"))
    assert len(server.requested_paths) <= throttle.MAX_CONCURRENT_DOWNLOADS
    server.routes["/a"] = b"A"
    assert download_url(server.alias_url + "/a", {"localhost"}) == b"A"


def test_cluster_workers_send_no_request(server, tmp_path, make_jpeg):
    def map_and_count_requests(function, items):
        server.requested_paths.clear()
        return map(function, items)

    server.routes["/a.jpg"] = make_jpeg()
    collection = read_url_table(tmp_path, [server.url + "/a.jpg", server.url + "/gone.jpg"])
    with use_distributed_mapper(map_and_count_requests):
        scan = scan_images(collection, Cache(tmp_path / "cache"))
    assert (len(scan.images), server.requested_paths) == (1, [])
    assert scan.skipped == [(server.url + "/gone.jpg", "the server returned status 404")]
