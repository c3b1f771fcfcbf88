"""Conversion of pixels to model input."""

import numpy as np

from dipinto.core.arrays import Floats, Pixels

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255


def normalize_pixels(pixels: Pixels) -> Floats:
    """Standardize RGB `pixels` (height, width, 3) with ImageNet's channel statistics."""
    return np.asarray((pixels - IMAGENET_MEAN) / IMAGENET_STD)


def flatten_patch_kernel(kernel: Floats) -> Floats:
    """Convert a patch convolution (channels, 3, size, size) to a matrix for `split_patches`."""
    return kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel))


def split_patches(pixels: Floats, patch_size: int) -> Floats:
    """Split (height, width, 3) into (patches, 3 * patch_size ** 2), in row-major order."""
    row_count, column_count = pixels.shape[0] // patch_size, pixels.shape[1] // patch_size
    patches = pixels.reshape(row_count, patch_size, column_count, -1).swapaxes(1, 2)
    return patches.reshape(row_count * column_count, -1)
