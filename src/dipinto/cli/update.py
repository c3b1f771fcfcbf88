"""`dipinto update`."""

from typing import Annotated

from typer import Option

import dipinto
from dipinto.cli import console, options


def run_update(
    project: options.ProjectPath,
    names: options.Names = None,
    examples: options.Examples = None,
    report: Annotated[bool, Option("--report", help="Rewrite report.html too.")] = False,
    force: options.Force = False,
) -> None:
    """Take in new images, captions, names, examples and verdicts. Redoes only what changed."""
    with console.show_progress():
        updated = dipinto.update(
            project, names=names, examples=examples, force=force, report=report
        )
    console.print_skipped_images(updated.summary.skipped)
    print("\n".join(updated.changes) or "Nothing to update.")
    if updated.changes or report:
        console.print_output_paths(project)
