"""`dipinto serve`."""

import signal
from contextlib import suppress
from typing import Annotated

from typer import Option

from dipinto.cli import options


def run_serve(
    project: options.ProjectPath,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="0 takes any free one.")
    ] = 8765,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but this machine's loopback needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="DIPINTO_TOKEN", help="A secret that every visitor must give.")
    ] = None,
) -> None:
    """Browse the finds in a web browser, correct them, and learn again."""
    from dipinto.web import app
    from dipinto.workflow.review import review

    def print_url(url: str) -> None:
        print(f"Serving {project} at {url} (Ctrl-C stops it)", flush=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM also deletes uploads
    with suppress(KeyboardInterrupt):
        app.run_server(review(project), host, port, token, print_url)
