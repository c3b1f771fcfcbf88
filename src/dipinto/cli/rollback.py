"""`dipinto rollback`."""

import dipinto
from dipinto.cli import console, options


def run_rollback(project: options.ProjectPath) -> None:
    """Restore the previous training. A second rollback undoes the first."""
    with console.show_progress():
        restored = dipinto.rollback(project)
    console.print_class_results(restored.outcomes)
    print(f"Restored the previous training, of {len(restored.collection)} images.")
    console.print_output_paths(project)
