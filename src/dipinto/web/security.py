"""Middleware that checks every request's host, origin, token and body size."""

import hmac
import ipaddress
import socket
from urllib.parse import quote, unquote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dipinto.sources.rows import get_host

MAX_BODY_BYTES = 64 * 2**20
TOKEN_COOKIE = "dipinto-token"
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address."""
    ip_address = _parse_ip_address(host)
    return host == "localhost" or bool(ip_address and ip_address.is_loopback)


class SecurityMiddleware:
    """Rejects cross-origin requests, requests without the token, and oversized bodies."""

    def __init__(self, app: ASGIApp, host: str, token: str | None) -> None:
        self._app, self._host, self._token = app, host.lower(), token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(SECURITY_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        response = self._check_request(Request(scope)) if scope["type"] == "http" else None
        await (response or self._app)(scope, receive, send_with_headers)

    def _check_request(self, request: Request) -> Response | None:
        """Return the response that ends `request` here, or None to pass it to the app."""
        headers = request.headers
        host = headers.get("host", "")
        if not self._is_allowed_host(get_host(f"http://{host}")):
            return PlainTextResponse("The Host header does not name this server.", 403)
        is_cross_origin = "origin" in headers and headers["origin"].partition("://")[2] != host
        # Another site may link to a page, but may not fetch or embed any resource.
        is_embedded = headers.get("sec-fetch-dest", "document") != "document"
        is_other_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if is_cross_origin or (is_embedded and is_other_site):
            return PlainTextResponse("Cross-origin requests are not allowed.", 403)
        if self._token and (response := self._check_token(request, self._token)):
            return response
        if "transfer-encoding" in headers:
            return PlainTextResponse("An upload must have a Content-Length header.", 411)
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return PlainTextResponse(f"An upload must be at most {MAX_BODY_BYTES >> 20} MB.", 413)
        return None

    def _is_allowed_host(self, host: str) -> bool:
        # DNS rebinding can point a foreign host name at this machine, but not an IP literal.
        if is_loopback(host) or is_loopback(self._host):
            return is_loopback(host)
        return bool(_parse_ip_address(host)) or host in (self._host, socket.gethostname().lower())

    def _check_token(self, request: Request, token: str) -> Response | None:
        def is_valid_token(candidate: str) -> bool:
            return hmac.compare_digest(candidate.encode(), token.encode())

        if request.method == "GET" and is_valid_token(request.query_params.get("token", "")):
            # Move the token into a cookie, to keep it out of the address bar and copied links.
            response = RedirectResponse("/", 303)
            response.set_cookie(TOKEN_COOKIE, quote(token), httponly=True, samesite="lax")
            return response
        bearer_token = request.headers.get("authorization", "").removeprefix("Bearer ")
        cookie_token = unquote(request.cookies.get(TOKEN_COOKIE, ""))
        if is_valid_token(bearer_token) or is_valid_token(cookie_token):
            return None
        return PlainTextResponse("This server needs its token: open /?token=...", 401)


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
