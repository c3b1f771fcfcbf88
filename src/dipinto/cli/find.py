"""`dipinto find`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dipinto
from dipinto.cli import console, options
from dipinto.utils.errors import InputError


def run_find(
    project: options.ProjectPath,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.csv", help="The file to write.")],
    words: Annotated[str | None, Argument(help="What to find, in quotation marks.")] = None,
    like: Annotated[
        Path | None, Option(metavar="BOXES.csv", help="Example boxes, instead of WORDS.")
    ] = None,
    max_results: Annotated[
        int | None, Option(metavar="N", help="Boxes for each query: 12 for WORDS, else all.")
    ] = None,
) -> None:
    """Search the project's images by example boxes or by words."""
    from dipinto.exports.csv import DETECTIONS_FORMAT, write_csv
    from dipinto.exports.output_guard import check_output_file, replace_output_file

    if like and like.exists() and output.exists() and like.samefile(output):
        raise InputError(f"{output} is the file of examples: give another path")
    check_output_file(output, DETECTIONS_FORMAT)
    with console.show_progress():
        detections = dipinto.find(project, words, like=like, max_results=max_results)
    with replace_output_file(output, DETECTIONS_FORMAT) as temporary_path:
        write_csv(detections, temporary_path)
    console.print_skipped_images(detections.skipped)
    console.print_message(f"Boxes: {len(detections)}, in {output}")
