"""Terminal output: messages and progress on stderr, result tables on stdout."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from dipinto.core.class_results import ClassResult
from dipinto.utils.progress import report_progress

if TYPE_CHECKING:
    import polars as pl

MAX_SKIPPED_LINES = 20  # the report lists the rest


def print_message(message: str) -> None:
    """Print `message` to stderr, without interpreting markup."""
    Console(stderr=True).print(Text(message), soft_wrap=True)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show each step inside the block on stderr: a bar on a terminal, one line in a log."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    task_ids: dict[str, TaskID] = {}
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:

        def update_task(step: str, completed: int, total: int) -> None:
            if step not in task_ids:
                task_ids[step] = progress.add_task(step)
                if not console.is_terminal:
                    print_message(f"{step} ({total})")
            progress.update(task_ids[step], completed=completed, total=total)

        with report_progress(update_task):
            yield


def print_skipped_images(skipped: Sequence[tuple[str, str]]) -> None:
    """Print the number of unreadable images, and the name and reason of the first ones."""
    if skipped:
        print_message(f"Images skipped: {len(skipped)}")
    for image_name, reason in skipped[:MAX_SKIPPED_LINES]:
        print_message(f"  {image_name}: {reason}")
    if len(skipped) > MAX_SKIPPED_LINES:
        print_message(f"  and {len(skipped) - MAX_SKIPPED_LINES} more")


def print_output_paths(project_path: Path) -> None:
    """Print the paths of a project's annotations and report."""
    print(f"Boxes: {project_path / 'annotations.csv'}\nReport: {project_path / 'report.html'}")


def print_class_results(class_results: Sequence[ClassResult]) -> None:
    """Print the summary table of a training."""
    table = Table(
        "name", "images", "examples", "learnt", "agreement", "chance", "why not", box=None
    )
    for result in sorted(class_results, key=lambda result: result.name.casefold()):
        cells = (
            ", ".join(filter(None, (result.name, result.pose, result.style))),
            str(result.image_count),
            str(result.example_count or ""),
            "yes" if result.learnt else "no",
            f"{result.image_level_ap:.0%}" if result.method else "",
            f"{result.positive_rate:.0%}" if result.method else "",
            result.reason,
        )
        table.add_row(*map(Text, cells))
    if class_results:
        Console().print(table)
    if not any(result.learnt for result in class_results):
        print("No name was learnt.")


def print_table(table: "pl.DataFrame") -> None:
    """Print `table` with aligned columns if stdout is a terminal, and as CSV otherwise."""
    from dipinto.exports.csv import format_csv

    if not sys.stdout.isatty():
        sys.stdout.flush()
        sys.stdout.buffer.write(format_csv(table).encode())
        sys.stdout.buffer.flush()
        return
    columns = (
        Column(name, justify="right" if dtype.is_numeric() else "left")
        for name, dtype in table.schema.items()
    )
    aligned_table = Table(*columns, box=None)
    for row in table.iter_rows():
        aligned_table.add_row(*(Text("" if cell is None else str(cell)) for cell in row))
    Console().print(aligned_table)
