"""SIFT keypoints (Lowe 2004), each with the mean color of its neighborhood.

A keypoint that is darker than its surround is described as in the inverted image. A logo then has
the same keypoints whether it is printed light on dark or dark on light.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from dipinto.core.arrays import Array, Floats, Mask, Pixels
from dipinto.core.images import LazyImage
from dipinto.store.cache import Cache

MAX_PIXELS = 800_000  # larger images are downscaled, which bounds the time per image
CONTRAST_THRESHOLD = 0.02  # half of OpenCV's default, which detects little on dim or glossy objects
# The field names are part of the cache format.
KEYPOINT_DTYPE = np.dtype(
    [("frame", np.float32, 4), ("descriptor", np.uint8, 128), ("colour", np.uint8, 3)]
)


class KeypointDensity(NamedTuple):
    """How many keypoints an image yields."""

    min_pixels: int  # a smaller image is upscaled to this area, by at most 2x per side
    max_keypoints: int  # those with the highest response are kept

    @property
    def cache_kind(self) -> str:
        """The cache kind of the keypoints with this density."""
        min_pixels, max_keypoints = self
        return f"keypoints-2-{min_pixels}-{MAX_PIXELS}-{max_keypoints}-{CONTRAST_THRESHOLD}"


SPARSE_KEYPOINTS = KeypointDensity(250_000, 2500)
# Two to three times the cost. An object 50 pixels wide needs it to have repeatable keypoints.
DENSE_KEYPOINTS = KeypointDensity(560_000, 5000)


@dataclass(frozen=True)
class Keypoints:
    """The keypoints of one image, by descending response. There may be none."""

    # (n, 4): x, y and sigma in pixels of the upright original, and the orientation in radians
    # from the x axis toward the y axis.
    frames: Floats
    descriptors: Pixels  # (n, 128)
    colors: Pixels  # (n, 3): the mean RGB around the keypoint

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def xy(self) -> Floats:
        """The positions (n, 2)."""
        return self.frames[:, :2]

    def compute_root_sift(self) -> Floats:
        """Return RootSIFT (Arandjelovic and Zisserman 2012): unit vectors (n, 128), float32."""
        values = self.descriptors.astype(np.float32)
        return np.asarray(np.sqrt(values / np.maximum(values.sum(1, keepdims=True), 1)))


def extract_keypoints(
    image: LazyImage, cache: Cache, density: KeypointDensity = SPARSE_KEYPOINTS
) -> Keypoints:
    """Return the image's SIFT keypoints, through the cache."""
    kind = density.cache_kind
    records = cache.get_array(kind, image.content_key, lambda: _detect_keypoints(image, *density))
    return Keypoints(*(records[field].copy() for field in ("frame", "descriptor", "colour")))


def _detect_keypoints(image: LazyImage, min_pixels: int, max_keypoints: int) -> Array:
    """Return `KEYPOINT_DTYPE` records (n,)."""
    pixel_count = image.width * image.height
    target_pixel_count = min(max(pixel_count, min(min_pixels, 4 * pixel_count)), MAX_PIXELS)
    width, height = image.compute_size_for_area(target_pixel_count)
    rgb = image.load(width, height)
    sift = cv2.SIFT.create(max_keypoints, 3, CONTRAST_THRESHOLD, 10, 1.6, cv2.CV_8U, True)
    gray = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)
    points, descriptors = sift.detectAndCompute(gray, None)
    records = np.zeros(len(points), KEYPOINT_DTYPE)
    if not points:
        return records
    x, y, size, angle, response = np.array([(*p.pt, p.size, p.angle, p.response) for p in points]).T
    # Inversion rotates the orientation by 180 degrees, which reverses the 4 x 4 histograms' order.
    is_dark = _is_dark_blob(gray, x, y, size / 2)
    angle[is_dark] = (angle[is_dark] + 180) % 360
    descriptors[is_dark] = descriptors[is_dark].reshape(-1, 16, 8)[:, ::-1].reshape(-1, 128)
    scale_x, scale_y = image.width / width, image.height / height
    frames = (x + 0.5) * scale_x, (y + 0.5) * scale_y, size / 2 * scale_x, np.radians(angle)
    records["frame"], records["descriptor"] = np.column_stack(frames), descriptors
    records["colour"] = _compute_mean_colors(rgb, x, y, 2 * size)
    # OpenCV's order depends on its threads, and it exceeds the limit when responses are tied.
    return records[np.lexsort((angle, size, y, x, -response))[:max_keypoints]]


def _is_dark_blob(gray: Pixels, x: Floats, y: Floats, sigma: Floats) -> Mask:
    """Return whether each keypoint's Laplacian of Gaussian is positive, which OpenCV omits."""
    dx, dy = (offsets.ravel() for offsets in np.meshgrid(*[np.linspace(-3.5, 3.5, 13)] * 2))
    gaussian, squared_radii = np.exp(-(dx**2 + dy**2) / 2), dx**2 + dy**2
    laplacian = gaussian * (squared_radii - np.average(squared_radii, weights=gaussian))
    map_x = (x[:, None] + np.outer(sigma, dx)).astype(np.float32)
    map_y = (y[:, None] + np.outer(sigma, dy)).astype(np.float32)
    samples = cv2.remap(gray, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101)
    return np.asarray(samples @ laplacian > 0)


def _compute_mean_colors(rgb: Pixels, x: Floats, y: Floats, radius: Floats) -> Floats:
    """Return the mean RGB (n, 3) in a square of this `radius` around each keypoint."""
    integral = cv2.integral(rgb)
    height, width = rgb.shape[:2]
    x0, x1 = (np.clip(edge, 0, width).astype(np.int64) for edge in (x - radius, x + radius + 1))
    y0, y1 = (np.clip(edge, 0, height).astype(np.int64) for edge in (y - radius, y + radius + 1))
    sums = integral[y1, x1] - integral[y0, x1] - integral[y1, x0] + integral[y0, x0]
    return np.asarray(sums / ((x1 - x0) * (y1 - y0))[:, None])
