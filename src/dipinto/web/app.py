"""The FastAPI application and its server."""

import mimetypes
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from dipinto.utils.errors import InputError, UnreadableImageError
from dipinto.web import (
    browse_routes,
    editor_routes,
    example_routes,
    export_routes,
    image_routes,
    job_routes,
    search_routes,
    upload_routes,
)
from dipinto.web.context import AppContext
from dipinto.web.security import SecurityMiddleware, is_loopback
from dipinto.workflow.review import Review
from dipinto.workflow.review.label_steps import ConflictError

MIN_TOKEN_LENGTH = 16
STATIC_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(
    review: Review, temporary_directory: Path, host: str = "127.0.0.1", token: str | None = None
) -> FastAPI:
    """Create the app for a server on `host`. Uploads and exports go to `temporary_directory`."""
    if token is None and not is_loopback(host):
        raise InputError(
            f"host {host!r} is not a loopback address, so it needs a token:"
            " set DIPINTO_TOKEN or pass --token"
        )
    if token is not None and len(token) < MIN_TOKEN_LENGTH:
        raise InputError(
            f"token must have at least {MIN_TOKEN_LENGTH} characters, got {len(token)}"
        )
    app = FastAPI(
        title="dipinto",
        version="1",
        docs_url=None,  # the generated API pages load scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.context = AppContext(review, temporary_directory)
    app.add_middleware(SecurityMiddleware, host=host, token=token)
    app.include_router(upload_routes.api_router)
    for module in (
        *(browse_routes, editor_routes, example_routes, export_routes),
        *(image_routes, job_routes, search_routes, upload_routes),
    ):
        app.include_router(module.router, include_in_schema=False)
    # The Windows registry may map these to text/plain, which browsers refuse.
    for suffix, media_type in STATIC_MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(packages=[("dipinto.web", "static")]))
    for error_type in (InputError, OSError, RequestValidationError, HTTPException):
        app.add_exception_handler(error_type, _handle_error)
    return app


def run_server(
    review: Review, host: str, port: int, token: str | None, on_ready: Callable[[str], None]
) -> None:
    """Serve until interrupted. `on_ready` receives the URL once the socket is listening."""
    with tempfile.TemporaryDirectory(prefix="dipinto-", ignore_cleanup_errors=True) as directory:
        app = create_app(review, Path(directory), host, token)
        review.finds()  # load a large project before the first request
        family, url_host = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise InputError(f"can't listen on {url_host}:{port}: {error.strerror}") from error
        with listener:
            # Otherwise each small response on a persistent connection waits 40 ms for an ACK.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            url_host = socket.gethostname() if host in ("", "0.0.0.0", "::") else url_host
            query_string = f"?token={quote(token)}" if token else ""
            on_ready(f"http://{url_host}:{listener.getsockname()[1]}/{query_string}")
            # Requests are not logged, because the first URL may contain the token.
            config = uvicorn.Config(app, log_level="warning", ws="none", proxy_headers=False)
            uvicorn.Server(config).run([listener])


def _handle_error(request: Request, error: Exception) -> Response:
    """Report the cause of `error` as an HTML page if the client accepts one, else as plain text."""
    status_code, message = 400, str(error)
    if isinstance(error, HTTPException):
        status_code, message = error.status_code, error.detail.lower()
    elif isinstance(error, RequestValidationError):
        message = "; ".join(f"{detail['loc'][-1]}: {detail['msg']}" for detail in error.errors())
    elif isinstance(error, ConflictError):
        status_code = 409
    elif isinstance(error, UnreadableImageError | OSError):
        status_code = 500 if isinstance(error, OSError) else 404
    if "text/html" not in request.headers.get("accept", ""):
        return PlainTextResponse(message, status_code)
    context: AppContext = request.app.state.context
    return context.render_page("message", status_code, title="That can't be shown", text=message)
