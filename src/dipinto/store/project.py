"""The project directory: its lock, and its current and previous training.

docs/project.md describes the layout and the crash-safety protocol.
"""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import safetensors.numpy

from dipinto.core.arrays import Array
from dipinto.core.collection import Collection, Entry
from dipinto.core.detections import Detections
from dipinto.store.cache import Cache
from dipinto.store.cleanup import remove_temporary_files, remove_unreferenced_trainings
from dipinto.store.detections import parse_detections, serialize_detections
from dipinto.store.entries import parse_entries, serialize_entries
from dipinto.store.manifest import Manifest
from dipinto.store.roots import resolve_root, serialize_roots
from dipinto.store.schema import layout
from dipinto.store.summary import Summary
from dipinto.store.training import TrainingFiles, compute_checksum
from dipinto.store.update_state import UpdateState
from dipinto.utils.errors import InputError
from dipinto.utils.files import acquire_lock, is_vacant, sync_directory, write_bytes

__all__ = ["ProjectStore", "Summary"]

T = TypeVar("T")


class ProjectStore:
    """A project on disk.

    Reads use a snapshot: the training that was current at the first read, even if another process
    has replaced it. Only this object's own writes refresh the snapshot.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._snapshot: TrainingFiles | None = None

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open an existing project."""
        Manifest.load(path)
        for name in (layout.TRAININGS_DIRECTORY, layout.CACHE_DIRECTORY, layout.LOCK_FILE):
            if (path / name).is_symlink():
                raise InputError(f"{path / name} is a link, which may lead out of the project")
        return cls(path)

    @classmethod
    def create_or_open(cls, path: Path) -> Self:
        """Open an existing project, or create one if `path` is absent or an empty directory."""
        manifest_path = path / layout.MANIFEST_FILE
        if is_vacant(path, layout.LOCK_FILE) and not (path / layout.LOCK_FILE).is_symlink():
            path.mkdir(parents=True, exist_ok=True)
            with cls(path)._acquire_lock():
                if not manifest_path.exists():
                    Manifest().save_atomically(path)
        elif not manifest_path.exists():
            raise InputError(
                f"{path} exists and is not a dipinto project: give a new or an empty directory"
            )
        return cls.open(path)

    @property
    def cache(self) -> Cache:
        """The project's cache of features and downloads."""
        return Cache(self.path / layout.CACHE_DIRECTORY)

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        """Hold the exclusive write lock, after removing the files of any interrupted writer."""
        with self._acquire_lock():
            remove_unreferenced_trainings(self.path)
            remove_temporary_files(self.path)
            yield

    def commit_training(
        self,
        summary: Summary,
        collection: Collection,
        tensors: Mapping[str, Mapping[str, Array]],
        detections: Detections,
        unreadable_entries: Sequence[Entry] = (),
        update_state: UpdateState | None = None,
    ) -> None:
        """Store a new current training atomically. Requires `lock_for_writing`.

        `tensors` is keyed by run name. The current training becomes the previous one, unless it
        is corrupt and would displace another.
        """
        files = {
            layout.SUMMARY_FILE: summary.to_json(),
            layout.ROOTS_FILE: serialize_roots(collection.root, self.path),
            layout.COLLECTION_FILE: serialize_entries(collection.entries),
            layout.DETECTIONS_FILE: serialize_detections(detections),
        }
        if unreadable_entries:
            files[layout.UNREADABLE_ENTRIES_FILE] = serialize_entries(unreadable_entries)
        if update_state:
            files |= update_state.to_files()
        for run_name, arrays in tensors.items():
            name = layout.TENSORS_FILE_TEMPLATE.format(run=run_name)
            files[name] = safetensors.numpy.save(dict(arrays))
        manifest = self._migrate_manifest()
        keeps_current = manifest.previous is None or self.has_intact_training()
        previous = manifest.current if keeps_current else manifest.previous
        checksums = {name: compute_checksum(content) for name, content in files.items()}
        training_id = uuid.uuid4().hex
        directory = self._get_training_directory(training_id)
        try:
            for name, content in files.items():
                write_bytes(directory / name, content)
            sync_directory(directory.parent)
            self._publish_manifest(
                Manifest(training_id, previous, manifest.checksums | {training_id: checksums})
            )
        finally:
            remove_unreferenced_trainings(self.path)

    def swap_trainings(self) -> None:
        """Exchange the current and the previous training. Requires `lock_for_writing`."""
        manifest = Manifest.load(self.path)
        if manifest.previous is None:
            raise InputError(f"{self.path} has no previous training")
        candidate = ProjectStore(self.path)
        candidate._snapshot = self._open_training(manifest, manifest.previous)
        if corrupt_files := candidate._snapshot.find_corrupt_files():
            path = self._get_training_directory(manifest.previous) / corrupt_files[0]
            raise InputError(f"the previous training can't be restored: damaged file {path}")
        # Checksums that a migration added cannot reveal earlier corruption, so parse the files too.
        for load in (candidate.load_summary, candidate.load_collection, candidate.load_detections):
            load()
        self._publish_manifest(
            replace(manifest, current=manifest.previous, previous=manifest.current)
        )

    def has_intact_training(self) -> bool:
        """Whether there is a current training, and none of its files fails its checksum."""
        manifest = Manifest.load(self.path)
        if manifest.current is None:
            return False
        return not self._open_training(manifest, manifest.current).find_corrupt_files()

    def archive_report(self) -> None:
        """Copy `report.html` into the current training, since its figures can't be regenerated."""
        manifest = self._migrate_manifest()
        if manifest.current is not None:
            manifest.checksums[manifest.current] |= self._copy_report(manifest.current)
            self._publish_manifest(manifest)

    def restore_report(self) -> None:
        """Replace `report.html` with the current training's copy. Raises `DamagedFileError`."""
        write_bytes(self.path / layout.REPORT_FILE, self._parse_file(layout.REPORT_FILE, bytes))

    def load_summary(self) -> Summary:
        """Load the config, categories and class results."""
        return self._parse_file(layout.SUMMARY_FILE, Summary.from_json)

    def load_collection(self) -> Collection:
        """Load the entries that were readable in training, and locate their root directory."""
        entries = self._parse_file(layout.COLLECTION_FILE, parse_entries)
        parse_root = partial(resolve_root, project_path=self.path, entries=entries)
        return Collection(self._parse_file(layout.ROOTS_FILE, parse_root), entries)

    def load_unreadable_entries(self) -> tuple[Entry, ...]:
        """Load the entries that an earlier training used, and the current one could not read."""
        if layout.UNREADABLE_ENTRIES_FILE not in self._get_snapshot():
            return ()
        return self._parse_file(layout.UNREADABLE_ENTRIES_FILE, parse_entries)

    def load_tensors(self, run_name: str, parse: Callable[[dict[str, Array]], T]) -> T:
        """Apply `parse` to a detector's arrays. Its ValueError or KeyError names the file."""
        name = layout.TENSORS_FILE_TEMPLATE.format(run=run_name)
        return self._parse_file(name, lambda content: parse(safetensors.numpy.load(content)))

    def load_detections(self) -> Detections:
        """Load the unthresholded detections for the project's own collection."""
        return self._parse_file(layout.DETECTIONS_FILE, parse_detections)

    def load_update_state(self) -> UpdateState | None:
        """Load what `update` compares its input with. Format 1 has none."""
        return UpdateState.from_files(self._get_snapshot())

    def _parse_file(self, name: str, parse: Callable[[bytes], T]) -> T:
        return self._get_snapshot().parse_file(name, parse)

    def _get_snapshot(self) -> TrainingFiles:
        while self._snapshot is None:
            manifest = Manifest.load(self.path)
            if manifest.current is None:
                raise InputError(
                    f"{self.path} has not finished learning: run `dipinto learn` again"
                )
            files = self._open_training(manifest, manifest.current)
            if Manifest.load(self.path) == manifest:  # else a commit may have deleted some files
                self._snapshot = files
        return self._snapshot

    def _get_training_directory(self, training_id: str) -> Path:
        return self.path / layout.TRAININGS_DIRECTORY / training_id

    def _open_training(self, manifest: Manifest, training_id: str) -> TrainingFiles:
        directory = self._get_training_directory(training_id)
        return TrainingFiles(directory, manifest.checksums.get(training_id))

    def _migrate_manifest(self) -> Manifest:
        """Read the manifest, and add the report and checksums to a training of format 1."""
        manifest = Manifest.load(self.path)
        if manifest.current is None or manifest.checksums:
            return manifest
        checksums = self._open_training(manifest, manifest.current).compute_checksums()
        checksums |= self._copy_report(manifest.current)
        return replace(manifest, checksums={manifest.current: checksums})

    def _copy_report(self, training_id: str) -> dict[str, str]:
        """Copy the report, if any, into a training's directory, and return its checksum."""
        source = self.path / layout.REPORT_FILE
        directory = self._get_training_directory(training_id)
        if not source.is_file() or source.is_symlink() or directory.is_symlink():
            return {}
        content = source.read_bytes()
        write_bytes(directory / layout.REPORT_FILE, content)
        return {layout.REPORT_FILE: compute_checksum(content)}

    def _publish_manifest(self, manifest: Manifest) -> None:
        manifest.save_atomically(self.path)
        self._snapshot = None

    def _acquire_lock(self) -> AbstractContextManager[None]:
        message = f"{self.path} is in use: another command is learning in it"
        return acquire_lock(self.path / layout.LOCK_FILE, message)
