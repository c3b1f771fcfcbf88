"""`dipinto demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import dipinto
from dipinto.cli import console


def run_demo(
    directory: Annotated[Path, Argument(metavar="DIR", help="A new or empty directory.")] = Path(
        "dipinto-demo"
    ),
) -> None:
    """Draw a small collection of vases, learn from its captions, and score the result."""
    with console.show_progress():
        result = dipinto.demo(directory)
    console.print_class_results(result.project.outcomes)
    print("\nAgainst the true boxes, which learning never saw:")
    for split_name, evaluation in (("the collection", result.own), ("unseen vases", result.unseen)):
        metrics = evaluation.overall()
        print(f"  {split_name:<15} AP50 {metrics['ap50']:5.1f}   CorLoc {metrics['corloc']:5.1f}")
    print(f"\nReport: {result.project.path / 'report.html'}")
