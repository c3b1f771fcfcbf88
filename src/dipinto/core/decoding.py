"""Decoding of users' images to upright 8-bit RGB. No other module does it."""

import math
import re
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from dipinto.core import bit_depth
from dipinto.core.arrays import Pixels
from dipinto.core.color_profiles import convert_to_srgb
from dipinto.core.pixel_limit import limit_pixels
from dipinto.utils.errors import UnreadableImageError

NormalizedBox: TypeAlias = tuple[float, ...]  # x0, y0, x1, y1, as fractions of the image size

# Pillow supports more formats, but some (EPS) start subprocesses.
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "JPEG2000", "BMP", "GIF", "AVIF")
HEIF_SUFFIXES = (".heic", ".heif", ".hif")
# Most RAW files are TIFFs whose first page is a thumbnail, so they are refused by their suffix.
UNSUPPORTED_SUFFIXES = frozenset(
    {".raw", ".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".orf"}
    | {".raf", ".rw2", ".rwl", ".pef", ".srw", ".x3f", ".3fr", ".fff", ".iiq", ".mos", ".mrw"}
    | {".psd", ".psb", ".xcf", ".svg", ".eps", ".pdf", ".djvu", ".jxl", ".exr", ".tga", ".pcx"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".dcm"}
)
MAX_PIXELS = 300_000_000
LARGE_IMAGE_PIXELS = 25_000_000  # larger images are decoded one at a time, to bound memory
OVERVIEW_SIDE = 512  # of the resolution level at which a deep image's white level is measured

_large_image_lock = threading.Lock()
_DECODE_ERRORS = (
    OSError,
    ValueError,
    TypeError,
    SyntaxError,
    EOFError,
    RuntimeError,  # from the AVIF and HEIF decoders
    OverflowError,
    struct.error,
)


@contextmanager
def translate_decode_errors(name: str) -> Iterator[None]:
    """Limit the pixel count in the block, and raise decode errors as `UnreadableImageError`."""
    try:
        with limit_pixels(MAX_PIXELS):
            yield
    except Image.DecompressionBombError as error:
        reason = f"it has more than the limit of {MAX_PIXELS // 10**6} megapixels"
        raise UnreadableImageError(name, reason) from error
    except UnidentifiedImageError as error:
        reason = "it is not a JPEG, PNG, TIFF, WebP, AVIF, JPEG 2000, BMP or GIF image"
        raise UnreadableImageError(name, reason) from error
    except _DECODE_ERRORS as error:
        raise UnreadableImageError(name, getattr(error, "strerror", "") or str(error)) from error


@contextmanager
def open_image_file(path: Path, name: str) -> Iterator[ImageFile.ImageFile]:
    """Open an image file and read only its header. `name` identifies it in errors."""
    with translate_decode_errors(name):
        if not path.is_file():  # opening a pipe or a device could block forever
            raise UnreadableImageError(name, "there is no such file")
        if (suffix := path.suffix.lower()) in UNSUPPORTED_SUFFIXES:
            raise UnreadableImageError(name, f"{suffix} files are not read: export it as JPEG")
        if suffix in HEIF_SUFFIXES and "HEIF" not in _get_formats():
            raise UnreadableImageError(name, "HEIC needs an extra: pip install 'dipinto[heic]'")
        # Given a path, Pillow memory-maps an uncompressed TIFF and then orients it incorrectly.
        with path.open("rb") as file, Image.open(file, formats=_get_formats()) as image:
            yield image


def count_further_pages(image: ImageFile.ImageFile) -> int:
    """Count the pages of a TIFF after the first, without pyramid levels and thumbnails."""
    if image.format != "TIFF":
        return 0
    (width, height), page_count = image.size, 0
    with suppress(*_DECODE_ERRORS):  # the first page is usable even if a later one is corrupt
        for page in range(1, getattr(image, "n_frames", 1)):
            image.seek(page)
            is_reduced = image.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1
            is_level = (
                image.width < 0.6 * width and abs(image.width - image.height * width / height) <= 2
            )
            page_count += not (is_reduced or is_level)
    return page_count


def read_orientation(image: Image.Image) -> int:
    """Return the Exif orientation, 1 to 8. An unreadable one counts as 1 (upright)."""
    try:
        # The PNG override decodes the whole image to reach trailing metadata.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except _DECODE_ERRORS:
        return 1
    return int(value) if value in (2, 3, 4, 5, 6, 7, 8) else 1


def get_upright_size(image: Image.Image) -> tuple[int, int]:
    """Return an opened file's (width, height) after Exif orientation."""
    return (image.height, image.width) if _get_pending_orientation(image) >= 5 else image.size


def copy_upright(image: Image.Image) -> Image.Image:
    """Copy an in-memory image, upright and in a mode that `resample_region` accepts."""
    if bit_depth.is_deep_gray(image):
        white_level = bit_depth.measure_white_level(image, bit_depth.get_declared_level(image))
        converted = bit_depth.convert_gray(image, white_level)
        converted.getexif()[ExifTags.Base.Orientation] = _get_pending_orientation(image)
        image = converted
    return _convert_for_resize(ImageOps.exif_transpose(image))


def decode_region(
    image: ImageFile.ImageFile, region: NormalizedBox, size: tuple[int, int]
) -> Pixels:
    """Decode `region` of the upright image, at the lowest sufficient resolution.

    Returns:
        (height, width, 3) RGB, where `size` is (width, height).
    """
    orientation = _get_pending_orientation(image)
    flip_x, flip_y, transpose = (
        orientation in (2, 3, 6, 7),
        orientation in (3, 4, 7, 8),
        orientation >= 5,
    )
    # Crop in the stored orientation, so that only the resized result is transposed and flipped.
    x0, x1 = (1 - region[2], 1 - region[0]) if flip_x else region[0::2]
    y0, y1 = (1 - region[3], 1 - region[1]) if flip_y else region[1::2]
    if transpose:
        x0, y0, x1, y1, size = y0, x0, y1, x1, (size[1], size[0])
    profile = image.info.get("icc_profile")  # only the first page of a pyramid may have it
    downscale = min(image.width * (x1 - x0) / size[0], image.height * (y1 - y0) / size[1])
    extent = _select_resolution(image, downscale) if downscale >= 2 else image.size
    with _large_image_lock if extent[0] * extent[1] > LARGE_IMAGE_PIXELS else nullcontext():
        decoded = _convert_for_resize(_decode_image(image))
        decoded.info["icc_profile"] = profile
        pixels = resample_region(decoded, extent, (x0, y0, x1, y1), size)
        image.close()
    pixels = pixels.swapaxes(0, 1) if transpose else pixels
    return np.ascontiguousarray(pixels[:: -1 if flip_y else 1, :: -1 if flip_x else 1])


def resample_region(
    image: Image.Image, extent: tuple[float, float], region: NormalizedBox, size: tuple[int, int]
) -> Pixels:
    """Resize `region` of a decoded image to `size` (width, height), as sRGB composited on white.

    `extent` is the (width, height) of the content, which is fractional at a reduced resolution.
    """
    box = (
        region[0] * extent[0],
        region[1] * extent[1],
        region[2] * extent[0],
        region[3] * extent[1],
    )
    resized = image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3.0)
    if resized.mode in ("RGBA", "LA"):
        opaque = Image.alpha_composite(Image.new("RGBA", size, "white"), resized.convert("RGBA"))
        resized = opaque.convert(resized.mode.removesuffix("A"))
    return np.array(convert_to_srgb(resized, image.info.get("icc_profile")))


@cache
def _get_formats() -> tuple[str, ...]:
    if not find_spec("pi_heif"):
        return FORMATS
    import_module("pi_heif").register_heif_opener()
    return (*FORMATS, "HEIF")


def _decode_image(image: ImageFile.ImageFile) -> Image.Image:
    """The selected resolution level of an opened file, decoded to at most 8 bits per sample."""
    if not bit_depth.is_deep_gray(image) and not bit_depth.is_deep_rgb(image):
        image.load()
        return image
    file = image.fp
    assert file
    overview = Image.open(file, formats=_get_formats())
    declared_level = bit_depth.get_declared_level(overview)
    if image.format == "JPEG2000" or getattr(image, "is_animated", False):
        # Resolution levels differ in their peaks, so every region is scaled by the same level's.
        _select_resolution(overview, max(max(overview.size) / OVERVIEW_SIDE, 1))
        overview.load()
    else:
        overview = image
    image.load()
    white_level = bit_depth.measure_white_level(overview, declared_level)
    if bit_depth.is_deep_gray(image):
        return bit_depth.convert_gray(image, white_level)
    if white_level == 65535:
        return image
    unloaded_copy = Image.open(file, formats=_get_formats())
    unloaded_copy.seek(image.tell())
    return bit_depth.convert_rgb(image, unloaded_copy, white_level)


def _get_pending_orientation(image: Image.Image) -> int:
    """Return the orientation that remains to be applied. Pillow applies a TIFF's itself."""
    return 1 if image.format == "TIFF" else read_orientation(image)


def _convert_for_resize(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        return image if image.mode in ("RGBA", "LA") else image.convert("RGBA")
    if image.mode in ("RGB", "L", "CMYK"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _select_resolution(image: ImageFile.ImageFile, downscale: float) -> tuple[float, float]:
    """Configure the decoder to reduce by at most `downscale`, and return the content's extent."""
    width, height = image.size
    if image.format == "TIFF":
        _select_pyramid_level(image, width / downscale)
        return image.size
    if image.format == "JPEG2000":
        level_count = min(int(math.log2(downscale)), _count_wavelet_levels(image))
        factor = 2**level_count
        # Pillow rounds the reduced size to the nearest, but the codec rounds it up.
        image._size = (math.ceil(width / factor) * factor, math.ceil(height / factor) * factor)
        image.reduce = level_count  # type: ignore[assignment,method-assign]
        return width / factor, height / factor
    drafted = image.draft(None, (max(1, int(width / downscale)), max(1, int(height / downscale))))
    return drafted[1][2:] if drafted else image.size


def _count_wavelet_levels(image: ImageFile.ImageFile) -> int:
    """Read a JPEG 2000's number of decomposition levels from its main header's COD marker."""
    assert image.fp
    image.fp.seek(0)
    match = re.search(rb"\xff\x4f\xff\x51.{38,999}?\xff\x52.{7}(.)", image.fp.read(2**20), re.S)
    return match[1][0] if match else 0


def _select_pyramid_level(image: ImageFile.ImageFile, min_width: float) -> None:
    """Seek to the smallest page of a pyramidal TIFF that is at least `min_width` wide."""
    best_page, aspect_ratio = 0, image.width / image.height
    for page in range(1, getattr(image, "n_frames", 1)):
        image.seek(page)
        is_reduced = image.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1
        if (
            not is_reduced
            or image.width < min_width
            or abs(image.width - aspect_ratio * image.height) > 2
        ):
            break
        best_page = page
    image.seek(best_page)
