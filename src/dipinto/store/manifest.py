"""`project.json`: the current and the previous training, and the checksums of their files."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from dipinto.store.schema import manifest as schema
from dipinto.store.schema.layout import MANIFEST_FILE, TRAINING_ID_PATTERN
from dipinto.utils.errors import InputError
from dipinto.utils.files import write_bytes

__all__ = ["MANIFEST_FILE", "Manifest"]


@dataclass(frozen=True)
class Manifest:
    """The contents of `project.json`. Replacing that file is a project's only commit point."""

    current: str | None = None  # a training id
    previous: str | None = None
    # SHA-256 by training id and file name. Format 1 has none.
    checksums: dict[str, dict[str, str]] = field(default_factory=dict)

    @classmethod
    def load(cls, project_path: Path) -> Self:
        """Read a manifest of format 1 or 2. Raises `InputError` for anything else."""
        try:
            data = json.loads((project_path / MANIFEST_FILE).read_bytes())
            if (version := data[schema.FORMAT_KEY]) > schema.FORMAT_VERSION:
                raise InputError(
                    f"{project_path} has project format {version}, and this dipinto reads"
                    f" up to format {schema.FORMAT_VERSION}: it needs a newer dipinto"
                )
            current = data[schema.CURRENT_TRAINING_KEY]
            previous = None if version == 1 else data[schema.PREVIOUS_TRAINING_KEY]
            training_ids = [value for value in (current, previous) if value is not None]
            if not all(re.fullmatch(TRAINING_ID_PATTERN, value) for value in training_ids):
                raise ValueError("invalid training id")
            checksums = {
                training_id: dict(data[schema.CHECKSUMS_KEY][training_id])
                for training_id in training_ids
                if version != 1
            }
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(
                f"{project_path} is not a dipinto project: it has no {MANIFEST_FILE}"
            ) from None
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            raise InputError(
                f"{project_path} is not a dipinto project, or its {MANIFEST_FILE} is damaged"
            ) from error
        return cls(current, previous, checksums)

    def save_atomically(self, project_path: Path) -> None:
        """Replace `project.json`, in the current format."""
        training_ids = filter(None, (self.current, self.previous))
        data = {
            schema.FORMAT_KEY: schema.FORMAT_VERSION,
            schema.CURRENT_TRAINING_KEY: self.current,
            schema.PREVIOUS_TRAINING_KEY: self.previous,
            schema.CHECKSUMS_KEY: {key: self.checksums[key] for key in training_ids},
        }
        write_bytes(project_path / MANIFEST_FILE, json.dumps(data, indent=1).encode())
