"""The command line: one module per command, each a thin wrapper of its Python call."""

import io
import sys
from typing import Annotated

import typer

from dipinto.cli import (
    annotate,
    demo,
    evaluate,
    export,
    find,
    inspect,
    learn,
    poses,
    rollback,
    serve,
    update,
    words,
)
from dipinto.utils.errors import InputError

app = typer.Typer(
    help="Pictures and their captions in; named boxes and reusable detectors out.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(demo.run_demo)
app.command("inspect")(inspect.run_inspect)
app.command("words")(words.run_words)
app.command("poses")(poses.run_poses)
app.command("learn")(learn.run_learn)
app.command("update")(update.run_update)
app.command("rollback")(rollback.run_rollback)
app.command("annotate")(annotate.run_annotate)
app.command("find")(find.run_find)
app.command("evaluate")(evaluate.run_evaluate)
app.command("export")(export.run_export)
app.command("serve")(serve.run_serve)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"dipinto {version('dipinto')}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Declare the options that precede a command."""


def main() -> None:
    """Run the command line. Invalid input gives one message and exit status 2."""
    for stream in sys.stdout, sys.stderr:
        # Windows encodes redirected output in a legacy code page, which lacks most scripts.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    inspect.show_source_summaries()
    try:
        app(prog_name="dipinto")
    except (InputError, OSError) as error:
        print(f"dipinto: {error}", file=sys.stderr)
        sys.exit(2)
