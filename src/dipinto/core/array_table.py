"""The base class of struct-of-arrays values."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from dipinto.core.arrays import Array, Ints, Mask


@dataclass(frozen=True)
class ArrayTable:
    """A frozen dataclass whose fields are all arrays with one row per item."""

    def __len__(self) -> int:
        return len(self._get_columns()[0])

    def __getitem__(self, rows: Ints | Mask | slice) -> Self:
        return type(self)(*(column[rows] for column in self._get_columns()))

    @classmethod
    def concatenate_rows(cls, tables: Iterable[Self]) -> Self:
        """Join one or more tables, in order."""
        columns = zip(*(table._get_columns() for table in tables), strict=True)
        return cls(*map(np.concatenate, columns))

    def _get_columns(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]
