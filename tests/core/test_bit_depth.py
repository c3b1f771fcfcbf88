"""Images of more than 8 bits per sample load at their true brightness."""

import struct

import cv2
import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from dipinto.core.images import open_image

GRADIENT = np.tile(np.linspace(0, 1, 96), (64, 1))
PHOTOMETRIC, ORIENTATION, MAX_SAMPLE_VALUE = 262, 274, 281


def save_samples(path, samples, **options):
    Image.fromarray(samples).save(path, **options)
    return path


def assert_loads_as(source, expected):
    """`expected` is in 0..1. A few pixels may differ, since tests plant outliers."""
    pixels = open_image(source, "scan").load(*expected.shape[1::-1])
    assert np.quantile(np.abs(pixels - 255 * np.atleast_3d(expected)), 0.97) < 1.5


@pytest.mark.parametrize("white_level", [1, 255])
@pytest.mark.parametrize("outlier", [1.02, 1e6, np.inf, -np.inf, np.nan, -3])
def test_one_float_outlier_does_not_change_the_scale(tmp_path, white_level, outlier):
    samples = (GRADIENT * white_level).astype(np.float32)
    samples[5, 5] = outlier * white_level
    assert_loads_as(save_samples(tmp_path / "a.tif", samples), GRADIENT)
    assert_loads_as(samples, GRADIENT)


@pytest.mark.parametrize(("peak", "expected"), [(1.05, GRADIENT * 1.05), (4, GRADIENT)])
def test_float_highlights_do_not_darken_the_image(peak, expected):
    assert_loads_as(GRADIENT * peak, expected.clip(0, 1))


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jp2"])
@pytest.mark.parametrize("bit_count", [10, 12, 14, 16])
def test_hot_pixels_do_not_change_the_scale(tmp_path, name, bit_count):
    samples = (GRADIENT * (2**bit_count - 1)).astype(np.uint16)
    samples[5:7, 5:7] = samples[40, 20] = 65535
    assert_loads_as(save_samples(tmp_path / name, samples), GRADIENT)
    assert open_image(tmp_path / name, name).load(96, 64)[40, 20, 0] == 255


def test_a_small_bright_object_is_not_an_outlier():
    expected = np.full((200, 200), 0.03)
    expected[50:55, 50:55] = 0.9
    assert_loads_as((expected * 65535).astype(np.uint16), expected)


@pytest.mark.parametrize(("declared", "white_level"), [(16383, 16383), (255, 4095), (65535, 4095)])
def test_max_sample_value_applies_if_plausible(tmp_path, declared, white_level):
    samples = (GRADIENT * 3000).astype(np.uint16)
    path = save_samples(tmp_path / "a.tif", samples, tiffinfo={MAX_SAMPLE_VALUE: declared})
    assert_loads_as(path, samples / white_level)


def test_a_dark_packed_12_bit_tiff_keeps_its_declared_range(tmp_path):
    content = bytes.fromhex("320320") * 8  # 4 x 4 samples of 800
    tags = {256: 4, 257: 4, 258: 12, PHOTOMETRIC: 1, 273: 8, 279: len(content)}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    header = b"II*\0" + struct.pack("<I", 8 + len(content))
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    (tmp_path / "a.tif").write_bytes(header + content + directory)
    assert_loads_as(tmp_path / "a.tif", np.full((4, 4), 800 / 4095))


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize(("dtype", "white_level"), [("u2", 65535), ("u2", 4095), ("f4", 1)])
def test_white_is_zero_is_inverted(tmp_path, compression, dtype, white_level):
    samples = (GRADIENT * white_level).astype(dtype)
    options = {"tiffinfo": {PHOTOMETRIC: 0}, "compression": compression}
    path = save_samples(tmp_path / "a.tif", samples, **options)
    assert_loads_as(path, 1 - GRADIENT)
    with Image.open(path) as image:
        assert_loads_as(image, 1 - GRADIENT)


@pytest.mark.parametrize("compression", [1, 5])  # none, LZW
@pytest.mark.parametrize("bit_count", [12, 14, 16])
def test_a_48_bit_tiff_is_scaled_at_full_precision(tmp_path, compression, bit_count):
    expected = np.dstack([GRADIENT, 1 - GRADIENT, GRADIENT / 2])
    samples = (expected[..., ::-1] * (2**bit_count - 1)).astype(np.uint16)
    cv2.imwrite(str(tmp_path / "a.tif"), samples, [cv2.IMWRITE_TIFF_COMPRESSION, compression])
    assert_loads_as(tmp_path / "a.tif", expected)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_deep_image_is_rotated_once(tmp_path, name):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    path = save_samples(tmp_path / name, (GRADIENT * 65535).astype(np.uint16), exif=exif)
    assert_loads_as(path, np.rot90(GRADIENT, -1))
    with path.open("rb") as file, Image.open(file) as image:
        assert_loads_as(image, np.rot90(GRADIENT, -1))


@pytest.mark.parametrize("name", ["plain.tif", "pyramid.tif", "a.jp2"])
def test_a_region_has_the_scale_of_the_whole_image(tmp_path, name):
    samples = np.full((128, 256), 3000, np.uint16)
    samples[60:64, 200:204] = 12000  # averaged away at reduced resolution
    if name == "pyramid.tif":
        with TiffImagePlugin.AppendingTiffWriter(tmp_path / name, True) as file:
            for page, level in enumerate((samples, cv2.resize(samples, (32, 16)))):
                Image.fromarray(level).save(file, "TIFF", tiffinfo={254: page})
                file.newFrame()
    else:
        save_samples(tmp_path / name, samples)
    image = open_image(tmp_path / name, name)
    expected = 3000 * 256 // 16383
    assert image.load(16, 8)[0, 0, 0] == expected
    assert (image.load_region((0, 0, 32, 32), 32, 32) == expected).all()
