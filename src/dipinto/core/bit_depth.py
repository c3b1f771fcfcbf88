"""Conversion of samples of more than 8 bits, whose range a file seldom declares."""

import sys
from typing import Any

import numpy as np
from PIL import Image, ImageFile
from PIL.ExifTags import Base as Tag

from dipinto.core.arrays import Array, Pixels

WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)  # of unit floats, and of 8 to 16 bits
FLOAT_OVERSHOOT = 1.1  # resampling and sharpening push float samples past their white level
MAX_HDR_LEVEL = 32  # a float peak from 1 to this is a highlight, not a dark image in 0..255
SUBSAMPLE_SIDE = 1024


def is_deep_gray(image: Image.Image) -> bool:
    """Whether the image has one channel of more than 8 bits."""
    return image.mode.startswith(("I", "F"))


def is_deep_rgb(image: Image.Image) -> bool:
    """Whether the image is an interleaved 48-bit TIFF, of which Pillow decodes the high bytes."""
    tags = _get_tags(image)
    is_interleaved = tags.get(Tag.PlanarConfiguration, 1) == 1
    return image.mode == "RGB" and tags.get(Tag.BitsPerSample) == (16, 16, 16) and is_interleaved


def get_declared_level(image: Image.Image) -> int:
    """The white level of a TIFF that declares fewer than 16 significant bits, or else 0."""
    tags = _get_tags(image)
    levels = {2**bit_count - 1 for bit_count in range(8, 16)}
    declared = (*tags.get(Tag.MaxSampleValue, ()), 2 ** tags.get(Tag.BitsPerSample, (0,))[0] - 1)
    return next((int(level) for level in declared if level in levels), 0)


def measure_white_level(image: Image.Image, declared_level: int) -> float:
    """The sample value that maps to 255: `declared_level`, unless the samples exceed it."""
    size = min(image.width, SUBSAMPLE_SIDE), min(image.height, SUBSAMPLE_SIDE)
    samples = np.asarray(image.resize(size, Image.Resampling.NEAREST))
    if image.mode == "RGB":
        samples = samples.astype(np.uint16) << 8 | 255
    return _estimate_white_level(samples, declared_level)


def convert_gray(image: Image.Image, white_level: float) -> Image.Image:
    """Convert a deep grayscale image to 8 bits. Pillow applies WhiteIsZero only up to 8 bits."""
    pixels = convert_to_uint8(np.asarray(image), white_level)
    is_inverted = _get_tags(image).get(Tag.PhotometricInterpretation) == 0
    return Image.fromarray(255 - pixels if is_inverted else pixels)


def convert_rgb(
    image: Image.Image, unloaded_copy: ImageFile.ImageFile, white_level: float
) -> Image.Image:
    """Convert a 48-bit TIFF to 8 bits. Decoding in the opposite byte order gives its low bytes."""
    opposite_byte_orders = {"L": "B", "B": "L", "N": "B" if sys.byteorder == "little" else "L"}
    tiles: list[Any] = unloaded_copy.tile
    for index, tile in enumerate(tiles):
        raw_mode, *arguments = tile.args
        tiles[index] = tile._replace(
            args=(raw_mode[:-1] + opposite_byte_orders[raw_mode[-1]], *arguments)
        )
    samples = np.asarray(image).astype(np.uint16) << 8 | np.asarray(unloaded_copy)
    return Image.fromarray(convert_to_uint8(samples, white_level))


def convert_to_uint8(array: Array, white_level: float | None = None) -> Pixels:
    """Scale (height, width, ...) samples so that `white_level` maps to 255. None estimates it."""
    if array.dtype == np.uint8:
        return array
    white_level = white_level or _estimate_white_level(array)
    scale = np.float32(1 if white_level == 255 else 255.99 / white_level)
    if array.dtype.kind != "u":
        array = np.nan_to_num(array.astype(np.float32), copy=False).clip(0, white_level)
    elif array.max(initial=0) > white_level:
        array = array.clip(0, int(white_level))
    scaled = np.empty(array.shape, np.uint8)
    np.multiply(array, scale, out=scaled, casting="unsafe")
    return scaled


def _estimate_white_level(array: Array, declared_level: int = 0) -> float:
    """Return the declared or smallest standard level that bounds all samples except hot pixels."""
    if not array.size:
        return 1
    row_step, column_step = (max(side // SUBSAMPLE_SIDE, 1) for side in array.shape[:2])
    samples = np.nan_to_num(array[::row_step, ::column_step].astype(np.float32), posinf=0, neginf=0)
    # The diagonal minimum ignores hot pixels, rows and columns but keeps small bright objects.
    # The quantile keeps thin bright lines.
    eroded = np.minimum(np.minimum(samples[:-2, :-2], samples[1:-1, 1:-1]), samples[2:, 2:])
    peak = float(max(eroded.max(initial=0), np.quantile(samples, 0.99, method="lower")))
    is_float = array.dtype.kind == "f"
    if is_float and FLOAT_OVERSHOOT < peak <= MAX_HDR_LEVEL:
        return peak
    tolerance = FLOAT_OVERSHOOT if is_float else 1
    levels = (declared_level, *WHITE_LEVELS) if declared_level else WHITE_LEVELS
    return next((level for level in levels if peak <= level * tolerance), peak)


def _get_tags(image: Image.Image) -> Any:
    return getattr(image, "tag_v2", {})
