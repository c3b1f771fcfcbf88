"""The device and model directories that one process uses in place of the stored ones."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dipinto.store.project import ProjectStore, Summary
from dipinto.utils.errors import InputError


class _OverriddenStore(ProjectStore):
    """Gives every reader of the project's config the same overrides. The pinned digests stay."""

    overrides: Mapping[str, Any]

    def load_summary(self) -> Summary:
        summary = super().load_summary()
        return replace(summary, config=replace(summary.config, **self.overrides))


def open_store(path: Path, device: str | None, **directories: str | Path | None) -> ProjectStore:
    """Open a project. `directories` is keyed by the config's model fields. None changes nothing."""
    overrides = {name: str(Path(value).resolve()) for name, value in directories.items() if value}
    for name, directory in overrides.items():
        if not Path(directory).is_dir():
            raise InputError(f"{name} must be a model directory, got {directory}")
    if device:
        from dipinto.models.accelerator import select_device

        select_device(device)  # rejects an unknown or absent device before any work
        overrides["device"] = device
    store = _OverriddenStore.open(path)
    store.overrides = overrides
    return store
