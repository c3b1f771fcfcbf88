"""`rollback`: make the previous training the current one."""

from pathlib import Path

from dipinto.exports.csv import write_annotations
from dipinto.store.project import ProjectStore
from dipinto.store.training import DamagedFileError
from dipinto.workflow.project import Project
from dipinto.workflow.project_report import write_project_report


def rollback(project: Project | str | Path) -> Project:
    """Swap the current and the previous training, with `annotations.csv` and `report.html`.

    Review labels are unaffected, and a second call undoes the first. Raises `InputError` if
    there is no intact previous training.
    """
    store = ProjectStore.open(project.path if isinstance(project, Project) else Path(project))
    with store.lock_for_writing():
        store.swap_trainings()
        restored = Project(store)
        write_annotations(restored.annotate(), store.path)
        try:
            store.restore_report()
        except DamagedFileError:
            write_project_report(restored)
    return restored
