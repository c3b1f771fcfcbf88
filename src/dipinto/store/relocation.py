"""Pointing a project at the directory that its images have moved to."""

import shutil
import uuid
from dataclasses import replace
from pathlib import Path

from dipinto.store.cleanup import remove_unreferenced_trainings
from dipinto.store.project import ProjectStore
from dipinto.store.roots import serialize_roots
from dipinto.store.schema import layout
from dipinto.store.training import compute_checksum
from dipinto.utils.errors import InputError
from dipinto.utils.files import sync_directory, write_bytes


def relocate_root(store: ProjectStore, root: Path) -> None:
    """Replace the current training, atomically, with a copy whose collection is in `root`."""
    with store.lock_for_writing():
        manifest, training_id = store._migrate_manifest(), uuid.uuid4().hex
        if manifest.current is None:
            raise InputError(f"{store.path} has not finished learning")
        trainings_directory = store.path / layout.TRAININGS_DIRECTORY
        source, target = trainings_directory / manifest.current, trainings_directory / training_id
        content, checksums = serialize_roots(root, store.path), dict(manifest.checksums)
        checksums[training_id] = checksums[manifest.current] | {
            layout.ROOTS_FILE: compute_checksum(content)
        }
        try:
            shutil.copytree(source, target, symlinks=True, copy_function=_copy_durably)
            write_bytes(target / layout.ROOTS_FILE, content)
            sync_directory(target.parent)
            replace(manifest, current=training_id, checksums=checksums).save_atomically(store.path)
        finally:
            remove_unreferenced_trainings(store.path)


def _copy_durably(source: str, target: str) -> None:
    write_bytes(Path(target), Path(source).read_bytes())
