"""Size limits for this library's own decoding. Pillow's limits stay the host program's."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from PIL import Image, PngImagePlugin

MAX_PNG_METADATA_BYTES = 2**25  # per chunk. Pillow's 1 MB is less than a printer's ICC profile.

_max_pixels: ContextVar[int | None] = ContextVar("max_pixels", default=None)
_check_pillow_limit = Image._decompression_bomb_check
_decompress_with_pillow_limit = PngImagePlugin._safe_zlib_decompress


@contextmanager
def limit_pixels(max_pixels: int) -> Iterator[None]:
    """In this block and thread, Pillow accepts up to `max_pixels` silently and refuses more."""
    token = _max_pixels.set(max_pixels)
    try:
        yield
    finally:
        _max_pixels.reset(token)


def _check_size(size: tuple[int, int], **options: Any) -> None:
    if (max_pixels := _max_pixels.get()) is None:
        _check_pillow_limit(size, **options)
    elif max(size[0], 1) * max(size[1], 1) > max_pixels:
        raise Image.DecompressionBombError(f"the size {size} exceeds {max_pixels} pixels")


def _decompress_png_metadata(s: bytes) -> bytes:
    if _max_pixels.get() is None:
        return _decompress_with_pillow_limit(s)
    decompressor = zlib.decompressobj()
    content = decompressor.decompress(s, MAX_PNG_METADATA_BYTES)
    if decompressor.unconsumed_tail:
        raise ValueError(f"a metadata chunk exceeds {MAX_PNG_METADATA_BYTES} bytes")
    return content


# Pillow's only public settings are process-wide: changing them, even temporarily, would change the
# limits for the host's other threads. Its decoders call these functions.
PngImagePlugin._safe_zlib_decompress = _decompress_png_metadata
Image._decompression_bomb_check = _check_size
