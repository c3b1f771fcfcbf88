import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, TiffImagePlugin

from dipinto.core import decoding
from dipinto.core.images import PADDING_VALUE, list_image_files, open_image
from dipinto.utils.errors import UnreadableImageError


def make_gradient(width=96, height=64):
    """Red increases with x and green with y, so a pixel's value encodes its position."""
    x, y = np.meshgrid(np.linspace(0, 255, width), np.linspace(0, 255, height))
    return np.stack([x, y, np.full_like(x, 90)], -1).round().astype(np.uint8)


def compute_mean_error(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def save_and_open(tmp_path, image, name, **options):
    image.save(tmp_path / name, **options)
    return open_image(tmp_path / name, name)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "jp2", "bmp"])
def test_each_format_loads_at_any_size(tmp_path, suffix):
    lazy_image = save_and_open(tmp_path, Image.fromarray(make_gradient(193, 129)), f"a.{suffix}")
    assert (lazy_image.width, lazy_image.height) == (193, 129)
    for size in [(193, 129), (48, 32), (24, 16), (400, 30)]:
        expected = np.array(Image.fromarray(make_gradient(193, 129)).resize(size))
        assert compute_mean_error(lazy_image.load(*size), expected) < 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_applies_to_full_image_and_regions(tmp_path, suffix, orientation):
    image = Image.fromarray(make_gradient())
    image.getexif()[274] = orientation
    upright = np.array(ImageOps.exif_transpose(image))
    for lazy_image in (
        save_and_open(tmp_path, image, f"a.{suffix}", exif=image.getexif().tobytes()),
        open_image(image, "in memory"),
    ):
        assert (lazy_image.height, lazy_image.width) == upright.shape[:2]
        assert compute_mean_error(lazy_image.load(lazy_image.width, lazy_image.height), upright) < 3
        assert (
            compute_mean_error(
                lazy_image.load_region((8, 20, 40, 44), 32, 24), upright[20:44, 8:40]
            )
            < 3
        )


@pytest.mark.parametrize(
    ("mode", "name"), [("L", "a.jpg"), ("CMYK", "a.jpg"), ("CMYK", "a.tif"), ("P", "a.png")]
)
def test_color_modes_convert_to_rgb(tmp_path, mode, name):
    image = Image.fromarray(make_gradient()).convert(mode)
    assert (
        compute_mean_error(
            save_and_open(tmp_path, image, name).load(96, 64), np.array(image.convert("RGB"))
        )
        < 2
    )


@pytest.mark.parametrize(
    ("dtype", "white_level", "name"),
    [("<u2", 65535, "a.png"), (">u2", 65535, "a.tif"), ("<u2", 4095, "a.tif"), ("f4", 1, "a.tif")],
)
def test_deep_grayscale_is_scaled_not_clipped(tmp_path, dtype, white_level, name):
    gray = make_gradient()[..., 0]
    image = Image.fromarray((gray / 255 * white_level).astype(dtype))
    assert compute_mean_error(save_and_open(tmp_path, image, name).load(96, 64)[..., 1], gray) < 1


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_composited_on_white(tmp_path, mode):
    pixels = np.zeros((8, 16, 4), np.uint8)
    pixels[:, 8:, 3] = 255
    loaded = save_and_open(tmp_path, Image.fromarray(pixels).convert(mode), "a.png").load(16, 8)
    assert loaded[:, :8].min() == 255
    assert loaded[:, 8:].max() == 0


def test_region_outside_the_image_is_padded():
    lazy_image = open_image(make_gradient(), "a")
    region = lazy_image.load_region((-10, 54, 20, 74), 30, 20)
    assert (region[:10, 10:] == make_gradient()[54:, :20]).all()
    assert (region[10:] == PADDING_VALUE).all()
    assert (region[:, :10] == PADDING_VALUE).all()
    assert (lazy_image.load_region((200, 0, 210, 10), 4, 4) == PADDING_VALUE).all()


@pytest.fixture
def decoded_sizes(monkeypatch):
    """The sizes at which images were decoded."""
    sizes, resample_region = [], decoding.resample_region
    monkeypatch.setattr(
        decoding,
        "resample_region",
        lambda image, *arguments: sizes.append(image.size) or resample_region(image, *arguments),
    )
    return sizes


def test_100_megapixel_jpeg_is_decoded_at_reduced_resolution(tmp_path, decoded_sizes):
    scan = Image.new("L", (12_000, 8_400), 30)
    scan.paste(220, (6_000, 0, 12_000, 8_400))
    pixels = save_and_open(tmp_path, scan, "scan.jpg").load(600, 420)
    assert decoded_sizes == [(1_500, 1_050)]
    assert (pixels[0, 295, 0], pixels[0, 305, 0]) == (30, 220)


def test_wide_jpeg_is_decoded_at_reduced_resolution(tmp_path, decoded_sizes):
    lazy_image = save_and_open(tmp_path, Image.fromarray(make_gradient(16_000, 160)), "frieze.jpg")
    assert lazy_image.load(*lazy_image.compute_bounded_size(2_000)).shape == (20, 2_000, 3)
    assert decoded_sizes == [(2_000, 20)]


@pytest.mark.parametrize(("levels", "size"), [(6, (33, 17)), (2, (129, 65))])
def test_jpeg_2000_reduction_is_limited_by_its_wavelet_levels(
    tmp_path, decoded_sizes, levels, size
):
    save_and_open(
        tmp_path, Image.fromarray(make_gradient(257, 129)), "a.jp2", num_resolutions=levels
    ).load(32, 16)
    assert decoded_sizes == [size]


@pytest.mark.parametrize(("subfile_type", "size"), [(1, (128, 64)), (0, (256, 128))])
def test_only_reduced_resolution_tiff_pages_replace_the_first(
    tmp_path, decoded_sizes, subfile_type, size
):
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "a.tif", True) as file:
        for page, width in enumerate((256, 128, 64)):
            image = Image.fromarray(make_gradient(width, width // 2))
            image.save(file, "TIFF", tiffinfo={254: subfile_type if page else 0})
            file.newFrame()
    assert (
        compute_mean_error(
            open_image(tmp_path / "a.tif", "a").load(100, 50), make_gradient(100, 50)
        )
        < 2
    )
    assert decoded_sizes == [size]


def test_pixel_limit_is_checked_from_the_header(tmp_path):
    buffer = io.BytesIO()
    Image.new("L", (1, 1)).save(buffer, "PNG")
    data = bytearray(buffer.getvalue())
    data[16:24] = struct.pack(">II", 20_000, 15_001)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(UnreadableImageError, match="300 megapixels"):
        open_image(tmp_path / "a.png", "a.png")


def test_unreadable_file_error_names_the_cause(tmp_path):
    (tmp_path / "text.jpg").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")
    os.mkfifo(tmp_path / "pipe.jpg")
    reasons = {"text.jpg": "not a JPEG", "pipe.jpg": "no such file", "gone.jpg": "no such file"}
    for name, reason in reasons.items():
        with pytest.raises(UnreadableImageError, match=reason):
            open_image(tmp_path / name, name)


def test_a_truncated_image_fails_when_loaded(tmp_path):
    save_and_open(tmp_path, Image.fromarray(make_gradient(400, 400)), "a.jpg")
    os.truncate(tmp_path / "a.jpg", 2_000)
    with pytest.raises(UnreadableImageError, match="truncated"):
        open_image(tmp_path / "a.jpg", "a.jpg").load(400, 400)


def test_array_dtype_is_converted_and_shape_is_validated():
    assert (
        compute_mean_error(
            open_image(make_gradient() / 255, "floats").load(96, 64), make_gradient()
        )
        < 1
    )
    assert open_image(make_gradient()[..., :1], "grey").load(3, 2).shape == (2, 3, 3)
    for invalid_source in (np.zeros((3, 9, 9)), np.zeros((0, 4, 3), np.uint8), 7):
        with pytest.raises(UnreadableImageError):
            open_image(invalid_source, "invalid")


def test_content_key_depends_only_on_content():
    black = np.zeros((4, 6, 3), np.uint8)
    assert open_image(black, "a").content_key == open_image(black.copy(), "b").content_key
    assert open_image(black, "a").content_key != open_image(black.reshape(6, 4, 3), "a").content_key


def test_hidden_files_are_not_listed(tmp_path):
    for name in ("b/x.JPG", "a.png", "._a.png", ".thumbs/c.jpg", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list_image_files(tmp_path) == [tmp_path / "a.png", tmp_path / "b/x.JPG"]


def test_heic_without_the_extra_names_it(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_get_formats", lambda: decoding.FORMATS)
    (tmp_path / "a.HEIC").write_bytes(b"")
    with pytest.raises(UnreadableImageError, match=r"dipinto\[heic\]"):
        open_image(tmp_path / "a.HEIC", "a")
