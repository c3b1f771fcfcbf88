"""Images whose size and content key are known, and whose pixels are decoded on demand."""

import hashlib
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image

from dipinto.core import decoding
from dipinto.core.arrays import Array, Floats, Pixels
from dipinto.core.bit_depth import convert_to_uint8
from dipinto.core.file_listing import list_files
from dipinto.utils.errors import UnreadableImageError

ImageLike: TypeAlias = str | Path | Image.Image | Array
Region: TypeAlias = tuple[float, float, float, float] | Floats

# With those of unsupported formats, so that such a file is reported instead of overlooked.
IMAGE_SUFFIXES = decoding.UNSUPPORTED_SUFFIXES.union(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".ptif", ".webp", ".avif", ".bmp"},
    {".jp2", ".j2k", ".jpf", ".jpx", ".gif", *decoding.HEIF_SUFFIXES},
)
IMAGE_SUFFIX_PATTERN = f"(?i:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES, reverse=True)))})"
PADDING_VALUE = 128  # the gray level of pixels outside the image


@dataclass(frozen=True, slots=True)
class LazyImage:
    """A handle to an image file or an in-memory image, or to a cropped or resized view of one."""

    name: str
    source: Path | Image.Image
    content_key: str  # a hash of the content, the cache key of its features
    width: int  # of the upright original
    height: int
    source_region: decoding.NormalizedBox = (0.0, 0.0, 1.0, 1.0)  # what this view covers

    @property
    def box_scale(self) -> Floats:
        """(width, height, width, height): the factor from normalized boxes to pixels."""
        return np.array([self.width, self.height] * 2, float)

    def crop_view(self, region: Region) -> "LazyImage":
        """Return a view of the normalized box `region`, with its own content key."""
        x0, y0, x1, y1 = corners = [round(float(edge), 4) for edge in region]
        key = hashlib.sha256(f"{self.content_key}{corners}".encode()).hexdigest()[:32]
        width, height = round(self.width * (x1 - x0)), round(self.height * (y1 - y0))
        size = max(width, 1), max(height, 1)
        return LazyImage(self.name, self.source, key, *size, self._map_to_source((x0, y0, x1, y1)))

    def resize_view(self, pixel_count: float) -> "LazyImage":
        """Return a view with about `pixel_count` pixels, with its own content key."""
        key = hashlib.sha256(f"{self.content_key}{pixel_count}".encode()).hexdigest()[:32]
        return LazyImage(
            self.name,
            self.source,
            key,
            *self.compute_size_for_area(pixel_count),
            self.source_region,
        )

    def compute_size_for_area(self, pixel_count: float) -> tuple[int, int]:
        """Return the (width, height) with about `pixel_count` pixels and the same aspect ratio."""
        scale = math.sqrt(pixel_count / (self.width * self.height))
        return max(1, round(self.width * scale)), max(1, round(self.height * scale))

    def compute_bounded_size(self, max_side: int) -> tuple[int, int]:
        """Return (width, height), downscaled if necessary so that neither exceeds `max_side`."""
        scale = min(1.0, max_side / max(self.width, self.height))
        return self.compute_size_for_area(self.width * self.height * scale**2)

    def load(self, width: int, height: int) -> Pixels:
        """Decode the upright image at exactly this size, as (height, width, 3) RGB."""
        return self._load_normalized_region((0.0, 0.0, 1.0, 1.0), width, height)

    def load_region(self, xyxy: Region, width: int, height: int) -> Pixels:
        """Like `load`, for the box `xyxy` in pixels. Outside the image it is `PADDING_VALUE`."""
        corners = np.asarray(xyxy, np.float64).reshape(2, 2) / (self.width, self.height)
        pixel_size = np.maximum(corners[1] - corners[0], 1e-9) / (width, height)
        # The output pixels that are inside the image, and the exact region that they cover.
        visible_xyxy = np.clip(np.round(([[0], [1]] - corners[0]) / pixel_size), 0, (width, height))
        x0, y0, x1, y1 = visible_xyxy.astype(int).ravel().tolist()
        pixels = np.full((height, width, 3), PADDING_VALUE, np.uint8)
        if x1 > x0 and y1 > y0:
            region = np.clip(corners[0] + visible_xyxy * pixel_size, 0, 1).ravel().tolist()
            pixels[y0:y1, x0:x1] = self._load_normalized_region(tuple(region), x1 - x0, y1 - y0)
        return pixels

    def _map_to_source(self, region: decoding.NormalizedBox) -> decoding.NormalizedBox:
        x0, y0, x1, y1 = self.source_region
        left, right = (min(x0 + edge * (x1 - x0), 1.0) for edge in region[0::2])
        top, bottom = (min(y0 + edge * (y1 - y0), 1.0) for edge in region[1::2])
        return left, top, right, bottom

    def _load_normalized_region(
        self, region: decoding.NormalizedBox, width: int, height: int
    ) -> Pixels:
        region = self._map_to_source(region)
        if isinstance(self.source, Image.Image):
            return decoding.resample_region(self.source, self.source.size, region, (width, height))
        with decoding.open_image_file(self.source, self.name) as image:
            return decoding.decode_region(image, region, (width, height))


def open_image(source: ImageLike, name: str) -> LazyImage:
    """Read an image's size and hash its content. Raises `UnreadableImageError`."""
    if isinstance(source, str | Path):
        path = Path(source)
        if (printable_name := name.encode(errors="replace").decode()) != name:
            raise UnreadableImageError(printable_name, "its name is not valid Unicode: rename it")
        with decoding.open_image_file(path, name) as image, path.open("rb") as file:
            key = hashlib.file_digest(file, "sha256").hexdigest()[:32]
            return LazyImage(name, path, key, *decoding.get_upright_size(image))
    with decoding.translate_decode_errors(name):
        upright = decoding.copy_upright(
            source if isinstance(source, Image.Image) else _convert_array(source)
        )
    if not upright.width * upright.height:
        raise UnreadableImageError(name, "it has no pixels")
    digest = hashlib.sha256(f"{upright.mode}{upright.size}".encode() + upright.tobytes())
    digest.update(upright.info.get("icc_profile") or b"")
    return LazyImage(name, upright, digest.hexdigest()[:32], *upright.size)


def list_image_files(directory: Path) -> list[Path]:
    """List the image files among `list_files(directory)`."""
    return [path for path in list_files(directory) if path.suffix.lower() in IMAGE_SUFFIXES]


def _convert_array(array: Array) -> Image.Image:
    if not isinstance(array, np.ndarray):
        raise TypeError(f"a {type(array).__name__} is not a path, a PIL image or an array")
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (1, 3, 4)):
        raise ValueError(f"array shape must be (height, width[, 1 | 3 | 4]), got {array.shape}")
    return Image.fromarray(convert_to_uint8(array[..., 0] if array.shape[2:] == (1,) else array))
