"""`dipinto evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dipinto
from dipinto.cli import console


def run_evaluate(
    detections: Annotated[Path, Argument(help="A CSV file that `annotate` wrote.")],
    truth: Annotated[Path, Argument(help="A CSV file of image,label,x0,y0,x1,y1, or COCO JSON.")],
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw precision against recall: PNG, JPEG, PDF.")
    ] = None,
) -> None:
    """Score detections against true boxes, by name, in percent."""
    from dipinto.exports.output_guard import check_output_file
    from dipinto.reporting.precision_recall import PLOT_FORMAT

    if plot:
        check_output_file(plot, PLOT_FORMAT)
    result = dipinto.evaluate(detections, truth)
    if plot:
        result.plot(plot)
    console.print_table(result.to_dataframe())
    if count := result.ignored_detection_count:
        console.print_message(f"Detections left out, on images that {truth} doesn't list: {count}")
