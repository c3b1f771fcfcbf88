"""`dipinto annotate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dipinto
from dipinto.cli import console, options
from dipinto.utils.errors import InputError

Images = Annotated[
    list[Path] | None, Argument(help="Images or directories. With none: the project's own.")
]
Incremental = Annotated[
    bool,
    Option("--incremental", help="Annotate only files that are new or changed since the last run."),
]
Device = Annotated[str | None, Option(metavar="auto|cpu|cuda|mps", help="Where the models run.")]
ModelDirectory = Annotated[
    Path | None, Option(metavar="DIR", help="A copy of this model's files, for offline use.")
]


def run_annotate(
    project: options.ProjectPath,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.csv", help="The file to write.")],
    images: Images = None,
    min_score: options.MinScore = None,
    incremental: Incremental = False,
    device: Device = None,
    backbone: ModelDirectory = None,
    segmenter: ModelDirectory = None,
    cluster: options.Cluster = None,
) -> None:
    """Detect the learnt names in new images, or in the project's own."""
    from dipinto.exports.csv import DETECTIONS_FORMAT, write_csv
    from dipinto.exports.output_guard import check_output_file, replace_output_file

    check_output_file(output, DETECTIONS_FORMAT)
    opened = dipinto.open(project, device=device, backbone=backbone, segmenter=segmenter)
    if incremental:
        if not images:
            raise InputError("--incremental needs images or directories to annotate")
        with console.show_progress():
            result = opened.annotate_incrementally(
                images, output, min_score=min_score, cluster=cluster
            )
        detections, unchanged_count = result.detections, len(result.images) - result.annotated_count
        console.print_message(
            f"Images annotated: {result.annotated_count}, unchanged: {unchanged_count}"
        )
    else:
        with console.show_progress():
            detections = opened.annotate(images or None, min_score=min_score, cluster=cluster)
        with replace_output_file(output, DETECTIONS_FORMAT) as temporary_path:
            write_csv(detections, temporary_path)
    console.print_skipped_images(detections.skipped)
    console.print_message(f"Boxes: {len(detections)}, in {output}")
