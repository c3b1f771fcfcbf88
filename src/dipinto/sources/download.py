"""HTTP downloads with retries, size and time limits, and protection against SSRF."""

import ipaddress
import os
import re
import socket
import ssl
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache
from importlib.metadata import version
from typing import Any
from urllib.parse import urljoin
from urllib.request import getproxies, proxy_bypass

import httpx

from dipinto.sources.rows import get_host
from dipinto.sources.throttle import delay_host, throttle_request
from dipinto.utils.errors import InputError

MAX_RESPONSE_BYTES = 200_000_000  # after decompression
READ_TIMEOUT_SECONDS = 30.0
TOTAL_TIMEOUT_SECONDS = 300.0  # per response, regardless of the transfer rate
MAX_ATTEMPTS = 4
INITIAL_BACKOFF_SECONDS = 1.0  # doubled per retry; Retry-After overrides it
MAX_REDIRECTS = 8
RETRYABLE_STATUSES = (429, 500, 502, 503, 504)
CONTACT_VARIABLE = "DIPINTO_CONTACT"  # appended to the User-Agent
NAT64_PREFIX = ipaddress.ip_network("64:ff9b::/96")


class DownloadError(InputError):
    """A download failed. The message contains only the reason, without the URL."""


class _RetryableError(DownloadError):
    """A transient failure. `delay` is the server's Retry-After in seconds, if it sent one."""

    delay: float | None = None


def download_url(url: str, allowed_hosts: Collection[str]) -> bytes:
    """Download an http(s) `url`. Only `allowed_hosts` may resolve to private IP addresses.

    Raises `DownloadError`, or `HostBusyError` without sending a request.
    """
    for _ in range(MAX_REDIRECTS + 1):
        if not (host := get_host(url)):
            raise DownloadError(f"{url[:100]!r} is not an http(s) URL")
        result = _fetch_with_retries(url, host, host in allowed_hosts)
        if isinstance(result, bytes):
            return result
        url = result
    raise DownloadError(f"the request was redirected more than {MAX_REDIRECTS} times")


def is_public_ip(ip_text: str) -> bool:
    """Whether `ip_text` is globally routable. An embedded IPv4 address is checked instead."""
    ip = ipaddress.ip_address(ip_text)
    if isinstance(ip, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(ip.packed[-4:]) if ip in NAT64_PREFIX else None
        if embedded := ip.ipv4_mapped or ip.sixtofour or translated:
            return is_public_ip(str(embedded))
        if ip.is_site_local:
            return False
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


def _fetch_with_retries(url: str, host: str, allow_private: bool) -> bytes | str:
    """Return the response's body, or the URL that it redirects to."""
    for attempt in range(MAX_ATTEMPTS):
        with throttle_request(host):
            try:
                return _fetch_once(url, host, allow_private)
            except _RetryableError as error:
                backoff, reason = INITIAL_BACKOFF_SECONDS * 2**attempt, str(error)
                delay_host(host, backoff if error.delay is None else error.delay)
    raise DownloadError(f"{reason} ({MAX_ATTEMPTS} attempts)")


def _fetch_once(url: str, host: str, allow_private: bool) -> bytes | str:
    try:
        with ExitStack() as stack:
            response = _send_request(httpx.URL(url), allow_private, stack)
            if response.has_redirect_location:
                return urljoin(url, response.headers["Location"])
            if response.status_code == 200:
                return _read_body(response)
    except httpx.TimeoutException as error:
        raise _RetryableError("the download timed out") from error
    except (httpx.ReadError, httpx.RemoteProtocolError) as error:
        raise _RetryableError("the download was interrupted") from error
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        raise DownloadError(f"can't download from {host}: {error}") from error
    message = f"the server returned status {response.status_code}"
    if response.status_code not in RETRYABLE_STATUSES:
        raise DownloadError(message)
    retryable = _RetryableError(message)
    retryable.delay = _parse_retry_after(response.headers.get("Retry-After", ""))
    raise retryable


def _send_request(url: httpx.URL, allow_private: bool, stack: ExitStack) -> httpx.Response:
    """Send one GET request, and return the unread response. `stack` closes the connection."""
    host = url.raw_host.decode()
    proxy = None if proxy_bypass(host) else getproxies().get(url.scheme)
    if proxy and allow_private:
        targets = [url]
    else:
        ip_texts = _resolve_host(host, allow_private)
        # Connect to a validated address: a second DNS lookup would allow DNS rebinding.
        targets = [url] if proxy else [url.copy_with(host=ip_text) for ip_text in ip_texts]

    def trace_event(name: str, info: dict[str, Any]) -> None:
        if name == "connection.connect_tcp.complete":
            stack.enter_context(_limit_duration(info["return_value"].get_extra_info("socket")))

    transport = stack.enter_context(httpx.HTTPTransport(_get_tls_context(), proxy=proxy))
    headers = {"Host": url.netloc.decode(), "Accept": "*/*", "Accept-Encoding": "gzip"}
    headers["User-Agent"] = _format_user_agent(os.environ.get(CONTACT_VARIABLE, ""))
    extensions = {"timeout": httpx.Timeout(READ_TIMEOUT_SECONDS).as_dict(), "trace": trace_event}
    tls_extension = {} if proxy else {"sni_hostname": host}
    *requests, last_request = (
        httpx.Request("GET", target, headers=headers, extensions=extensions | tls_extension)
        for target in targets
    )
    for request in requests:
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):
            return transport.handle_request(request)
    return transport.handle_request(last_request)


def _resolve_host(host: str, allow_private: bool) -> list[str]:
    ip_texts = [str(info[4][0]) for info in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)]
    if not allow_private and not all(map(is_public_ip, ip_texts)):
        raise DownloadError(f"{host} has a private address and is not a host that you specified")
    return ip_texts


@contextmanager
def _limit_duration(sock: socket.socket) -> Iterator[None]:
    """Shut down `sock` if the block runs longer than `TOTAL_TIMEOUT_SECONDS`.

    The timeouts of httpx apply to each read, so a slow server could hold a request forever.
    """
    timed_out = threading.Event()

    def close_socket() -> None:
        timed_out.set()
        with suppress(OSError):
            duplicate.shutdown(socket.SHUT_RDWR)

    with sock.dup() as duplicate:  # TLS detaches the original
        timer = threading.Timer(TOTAL_TIMEOUT_SECONDS, close_socket)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            if timed_out.is_set():
                raise DownloadError(f"the download took more than {TOTAL_TIMEOUT_SECONDS:g} s")


def _read_body(response: httpx.Response) -> bytes:
    # Nested or newer codecs can expand one chunk to gigabytes.
    if re.search(",|br|zstd", encoding := response.headers.get("Content-Encoding", "").lower()):
        raise DownloadError(f"the response has the unrequested encoding {encoding[:40]!r}")
    content, chunks = bytearray(), response.iter_bytes()
    while max(len(content), int(response.headers.get("Content-Length", 0))) <= MAX_RESPONSE_BYTES:
        if (chunk := next(chunks, None)) is None:
            return bytes(content)
        content += chunk
    raise DownloadError(
        f"the response is larger than the limit of {MAX_RESPONSE_BYTES / 10**6:g} MB"
    )


def _parse_retry_after(header: str) -> float | None:
    """Convert a Retry-After header, either seconds or an HTTP date, to seconds."""
    try:
        if header.strip().isdecimal():
            return float(header)
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except ValueError:
        return None


@cache
def _format_user_agent(contact: str) -> str:
    comment = f" ({' '.join(contact.split())})" if contact.strip() else ""
    return f"dipinto/{version('dipinto')}{comment}".encode("ascii", "replace").decode()


@cache
def _get_tls_context() -> ssl.SSLContext:
    """Trust the system's certificates, and `SSL_CERT_FILE` or else those of certifi."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    return context
