"""The cache: memory-mapped arrays keyed by image content, and downloaded files."""

import hashlib
import io
import math
import mmap
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dipinto.core.arrays import Array
from dipinto.core.plaintext import sanitize_file_name
from dipinto.store.schema.layout import CACHED_ARRAY_SUFFIX, CACHED_FILE_CHECKSUM_SUFFIX
from dipinto.utils.files import write_bytes

MIN_MMAP_BYTES = 2**16  # smaller entries are read into memory, and hold no file descriptor
CHECKSUM_BYTES = 4  # the CRC-32 at the end of every array entry


@dataclass(frozen=True)
class Cache:
    """A directory of entries that can all be recomputed. With no directory, nothing is stored."""

    directory: Path | None = None

    def get_array(self, kind: str, key: str, compute: Callable[[], Array]) -> Array:
        """Return the read-only array for (`kind`, `key`), computing it if it is missing or corrupt.

        `kind` must encode everything except the content that affects the result. A memory map
        holds a file descriptor, so copy arrays that are retained for more than a few images.
        """
        if self.directory is None:
            return compute()
        path = self._get_path(kind, key, CACHED_ARRAY_SUFFIX)
        with suppress(OSError, ValueError):
            return _parse_array(_read_verified(path))
        buffer = io.BytesIO()
        np.save(buffer, np.asarray(compute(), order="C"), allow_pickle=False)
        content = buffer.getvalue()
        write_bytes(path, content + _compute_crc(content), durable=False)
        return _parse_array(memoryview(content))

    def get_file(self, kind: str, name: str, fetch: Callable[[], bytes]) -> Path:
        """Return the path of the file for (`kind`, `name`), fetching it if missing or corrupt."""
        path = self._get_path(kind, hashlib.sha256(name.encode()).hexdigest()[:32], "")
        checksum_path = path.with_suffix(CACHED_FILE_CHECKSUM_SUFFIX)
        with suppress(OSError):
            are_regular_files = path.is_file() and checksum_path.is_file()
            if are_regular_files and _compute_crc(path.read_bytes()) == checksum_path.read_bytes():
                return path
        content = fetch()
        write_bytes(checksum_path, _compute_crc(content), durable=False)
        write_bytes(path, content, durable=False)
        return path

    def _get_path(self, kind: str, key: str, suffix: str) -> Path:
        if self.directory is None:
            raise ValueError("caching a file requires a directory, got None")
        kind, key = _encode_path_component(kind), _encode_path_component(key)
        return self.directory / kind / key[:2] / f"{key}{suffix}"


@dataclass(frozen=True)
class MemoryCache(Cache):
    """Retains every array, so that the detectors of one image compute its features once."""

    arrays: dict[tuple[str, str], Array] = field(default_factory=dict)

    def get_array(self, kind: str, key: str, compute: Callable[[], Array]) -> Array:
        """Return the retained array for (`kind`, `key`), or else that of `Cache.get_array`."""
        if (kind, key) not in self.arrays:
            self.arrays[kind, key] = super().get_array(kind, key, compute)
        return self.arrays[kind, key]


def compute_cache_key(*inputs: object) -> str:
    """Hash `inputs`: arrays by their bytes, anything else by its repr, which must be stable."""
    digest = hashlib.sha256()
    for value in inputs:
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
    return digest.hexdigest()[:32]


def _encode_path_component(text: str) -> str:
    """Map `text` to a distinct file name. A kind may contain a model name with slashes."""
    name = sanitize_file_name(text)
    return name if name == text else f"{name}-{_compute_crc(text.encode()).hex()}"


def _compute_crc(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)


def _read_verified(path: Path) -> memoryview:
    with path.open("rb") as file:
        is_small = path.stat().st_size < MIN_MMAP_BYTES
        data = file.read() if is_small else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    content = memoryview(data)[:-CHECKSUM_BYTES]
    if _compute_crc(content) != data[-CHECKSUM_BYTES:]:
        raise ValueError(f"checksum mismatch in {path}")
    return content


def _parse_array(content: memoryview) -> Array:
    """Return a zero-copy view of the array in a .npy file's bytes. Object arrays are rejected."""
    header = io.BytesIO(content[:4096])
    np.lib.format.read_magic(header)
    shape, _, dtype = np.lib.format.read_array_header_1_0(header)
    return np.frombuffer(content, dtype, math.prod(shape), header.tell()).reshape(shape)
