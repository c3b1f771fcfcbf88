"""Selection of the image, caption and record columns of a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dipinto.core.collection import is_url, normalize_column_name
from dipinto.core.source_options import SourceOptions
from dipinto.sources.column_names import (
    MAX_COLUMN_NAME_LENGTH,
    ROLE_PATTERNS,
    get_local_name,
    get_name_language,
)
from dipinto.sources.image_cells import has_image_suffix, is_image_reference, split_image_cell
from dipinto.utils.errors import InputError

MAX_LISTED_COLUMNS = 40  # in an error message


@dataclass(frozen=True)
class ColumnConfig:
    """User-specified column names. A role without one is detected from `ROLE_PATTERNS`."""

    image: str | None = None
    caption: str | tuple[str, ...] | None = None
    record: str | None = None

    def get_requested_names(self, role: str) -> tuple[str, ...]:
        """Return the column names that the user gave for `role`."""
        names = getattr(self, role) or ()
        return (names,) if isinstance(names, str) else names

    def count_roles(self, row: Sequence[str]) -> int:
        """Count the roles for which `row`, read as a header, has a column."""
        return sum(
            any(_match_requested_name(name, row) for name in names)
            if (names := self.get_requested_names(role))
            else any(_group_by_priority(role, row))
            for role in ROLE_PATTERNS
        )


@dataclass(frozen=True)
class ReaderConfig:
    """The user's options, and what the caller requires of the source."""

    options: SourceOptions
    need_images: bool = True
    need_captions: bool = True
    language: str = "en"  # preferred, if a field has translations

    @property
    def columns(self) -> ColumnConfig:
        """The column names among the options."""
        options = self.options
        return ColumnConfig(options.image_column, options.caption_columns, options.record_column)


@dataclass(frozen=True)
class ColumnSelector:
    """Assigns a table's columns to roles, from its `header` and a `sample` of its rows."""

    config: ReaderConfig
    header: Sequence[str]
    sample: Sequence[Sequence[str]]
    source: Path
    has_header: bool = True  # if not, `header` is the column numbers

    def select_columns(self, role: str) -> list[int]:
        """Return the indices of the columns for `role`: none if it is optional and absent."""
        if requested_names := self.config.columns.get_requested_names(role):
            indices = [i for name in requested_names for i in self._find_requested(role, name)]
            return list(dict.fromkeys(indices))
        reserved_indices = {
            index
            for other_role in ROLE_PATTERNS
            for name in self.config.columns.get_requested_names(other_role)
            for index in _match_requested_name(name, self.header)
        }
        names = ["" if i in reserved_indices else name for i, name in enumerate(self.header)]
        groups = _group_by_priority(role, names)
        indices = next(filter(None, groups), [])
        if role == "image":
            indices = self._select_image_columns(groups, names) or indices
        elif role == "caption" and self.has_header:
            indices = self._drop_translations(indices)
        elif role == "caption":
            indices = [i for i, name in enumerate(names) if name and self._has_words(i)]
        is_required = {"caption": self.config.need_captions, "image": self.config.need_images}
        if not indices and is_required.get(role):
            raise self._make_missing_error(role, f"{role} column")
        # image1, image2, ... are the views of a record.
        keys = {get_local_name(names[index]) for index in indices}
        is_series = len(keys) == len(indices) and len({k.rstrip("0123456789") for k in keys}) == 1
        if not self.has_header or not (role == "caption" or is_series):
            self._check_unique(role, indices)
        return indices

    def _find_requested(self, role: str, name: str) -> list[int]:
        if not (indices := _match_requested_name(name, self.header)):
            raise self._make_missing_error(role, f"column {name!r}")
        if role != "caption":
            self._check_unique(role, indices)
        return indices

    def _select_image_columns(self, groups: list[list[int]], names: list[str]) -> list[int]:
        """Prefer the columns whose sampled values are images, whatever their names."""
        values = [
            [
                image
                for row in self.sample
                for cell in row[i : i + 1]
                for image in split_image_cell(cell)
            ]
            if name
            else []
            for i, name in enumerate(names)
        ]
        with_suffix = [i for i, images in enumerate(values) if _is_mostly(images, has_image_suffix)]
        with_url = [i for i, images in enumerate(values) if _is_mostly(images, is_url)]
        *image_groups, url_group = groups
        for group in image_groups:
            if any(index in with_suffix + with_url for index in group):
                return [i for i in group if i in with_suffix + with_url or self._is_empty_view(i)]
        if any(image_groups[:2]):  # the sampled rows have no image, or names without a suffix
            return []
        with_suffix = [index for index in url_group if index in with_suffix] or with_suffix
        return with_suffix or ([] if self.has_header else with_url)

    def _is_empty_view(self, index: int) -> bool:
        is_empty = not any(cell for row in self.sample for cell in row[index : index + 1])
        return is_empty and self.header[index][-1].isdigit()

    def _has_words(self, index: int) -> bool:
        cells = [cell for row in self.sample for cell in row[index : index + 1] if cell]
        return _is_mostly(
            cells, lambda cell: any(map(str.isalpha, cell)) and not is_image_reference(cell)
        )

    def _drop_translations(self, indices: list[int]) -> list[int]:
        languages = {index: get_name_language(self.header[index]) for index in indices}
        if self.config.language not in languages.values():
            return indices
        return [index for index in indices if languages[index] in (None, self.config.language)]

    def _check_unique(self, role: str, indices: list[int]) -> None:
        if len(indices) > 1:
            names = [repr(self.header[index]) for index in indices]
            hint = f"choose with --{role}-column" if len(set(names)) > 1 else "rename one"
            raise InputError(
                f"{self.source} has several columns that could contain the {role}"
                f" ({', '.join(names)}): {hint}"
            )

    def _make_missing_error(self, role: str, missing: str) -> InputError:
        names = [repr(name[:60]) for name in self.header if name][:MAX_LISTED_COLUMNS]
        return InputError(
            f"{self.source} has no {missing}. Its columns are {', '.join(names)}:"
            f" set --{role}-column"
        )


def _is_mostly(values: Sequence[str], predicate: Callable[[str], bool]) -> bool:
    return 2 * sum(map(predicate, values)) > len(values)


def _group_by_priority(role: str, header: Sequence[str]) -> list[list[int]]:
    """Return the matching column indices for each of the role's patterns."""
    keys = list(map(get_local_name, header))
    return [
        [index for index, key in enumerate(keys) if pattern.fullmatch(key)]
        for pattern in ROLE_PATTERNS[role]
    ]


def _match_requested_name(name: str, header: Sequence[str]) -> list[int]:
    """Match exactly, else normalized, else without the namespace, else as a nested object."""
    key = normalize_column_name(name)
    predicates: tuple[Callable[[str], bool], ...] = (
        lambda cell: cell == name,
        lambda cell: len(cell) < MAX_COLUMN_NAME_LENGTH and normalize_column_name(cell) == key,
        lambda cell: get_local_name(cell) == key,
        lambda cell: cell.startswith(name + "."),
    )
    for predicate in predicates:
        if indices := [index for index, cell in enumerate(header) if cell and predicate(cell)]:
            return indices
    return []
