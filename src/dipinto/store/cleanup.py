"""Removal of what a project does not reference: old trainings and interrupted writes."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from dipinto.store.manifest import Manifest
from dipinto.store.schema import layout
from dipinto.utils.files import TEMPORARY_FILE_PATTERN


def remove_unreferenced_trainings(project_path: Path) -> None:
    """Delete every training directory except the manifest's current and previous one."""
    manifest = Manifest.load(project_path)
    retained_ids = (manifest.current, manifest.previous)
    for path in project_path.glob(f"{layout.TRAININGS_DIRECTORY}/*"):
        if path.name not in retained_ids and re.fullmatch(layout.TRAINING_ID_PATTERN, path.name):
            # Windows cannot delete a file that a reader still maps. The next training retries.
            shutil.rmtree(path, ignore_errors=True)


def remove_temporary_files(project_path: Path) -> None:
    """Delete the files of interrupted atomic writes, and all symlinks in the cache."""
    for path in project_path.iterdir():
        if TEMPORARY_FILE_PATTERN.fullmatch(path.name):
            path.unlink(missing_ok=True)
    directories = [str(project_path / layout.CACHE_DIRECTORY)]
    while directories:
        with suppress(FileNotFoundError), os.scandir(directories.pop()) as listing:
            for item in listing:
                # A symlink in an untrusted cache would redirect writes out of the project.
                if item.is_symlink() or TEMPORARY_FILE_PATTERN.fullmatch(item.name):
                    Path(item).unlink(missing_ok=True)
                elif item.is_dir():
                    directories.append(item.path)
