"""Validation of stored tensors. Numba checks no index, so a damaged one would crash the process."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dipinto.core.arrays import Array

FLOAT = ("float32", "float64")
INTEGER = ("int8", "int16", "int32", "int64")
MAX_MAGNITUDE = 1e6  # far above any learnt value, and low enough that float32 does not overflow
MIN_POSITIVE = 1e-6  # the minimum of a divisor

Bound = float | tuple[float, ...]  # a tuple has one value for each column


class TensorSpec(NamedTuple):
    """The constraints on one tensor."""

    dtypes: tuple[str, ...]
    shape: tuple[int | str, ...]  # a named dimension has the same size in every tensor
    minimum: Bound = -MAX_MAGNITUDE
    maximum: Bound = MAX_MAGNITUDE
    index_into: str = ""  # the named dimension that the values are indices of
    allow_empty: bool = False


def validate_tensors(tensors: Mapping[str, Array], specs: Mapping[str, TensorSpec]) -> None:
    """Raise `ValueError`, naming the tensor, unless `tensors` are exactly those of `specs`."""
    sizes: dict[str, int] = {}
    for key, spec in specs.items():
        require_tensor(key in tensors, key, "is missing")
        array = tensors[key]
        dtype = array.dtype.name
        require_tensor(dtype in spec.dtypes, key, f"has dtype {dtype}, expected {spec.dtypes}")
        expected = tuple(
            sizes.setdefault(dimension, size) if isinstance(dimension, str) else dimension
            for dimension, size in zip(spec.shape, array.shape, strict=False)
        )
        require_tensor(
            array.ndim == len(spec.shape) and array.shape == expected,
            key,
            f"has shape {array.shape}, expected {tuple(sizes.get(str(d), d) for d in spec.shape)}",
        )
        require_tensor(spec.allow_empty or array.size > 0, key, "is empty")
    for key, array in tensors.items():
        require_tensor(key in specs, key, "is unexpected")
        spec = specs[key]
        bounds = (
            (0, sizes[spec.index_into] - 1) if spec.index_into else (spec.minimum, spec.maximum)
        )
        validate_range(key, array, *bounds)


def validate_range(key: str, array: Array, minimum: Bound, maximum: Bound) -> None:
    """Raise `ValueError` if a value is NaN or outside the inclusive bounds."""
    with np.errstate(invalid="ignore"):  # casting a signalling NaN warns
        invalid = array[~((array >= minimum) & (array <= maximum))]
    if invalid.size:
        raise ValueError(
            f"tensor {key!r} has the value {invalid[0]}, outside [{minimum}, {maximum}]"
        )


def require_tensor(condition: bool, key: str, problem: str) -> None:
    """Raise `ValueError` for the tensor `key` unless `condition` holds."""
    if not condition:
        raise ValueError(f"tensor {key!r} {problem}")
