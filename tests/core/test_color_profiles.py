import io

import numpy as np
import pytest
from PIL import Image, ImageCms

from dipinto.core.images import open_image

SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# The same profile under another name, with the red and blue primaries exchanged.
SWAPPED_PROFILE = (
    SRGB_PROFILE.replace(b"rXYZ", b"_XYZ")
    .replace(b"bXYZ", b"rXYZ")
    .replace(b"_XYZ", b"bXYZ")
    .replace("sRGB".encode("utf-16-be"), "BGR ".encode("utf-16-be"))
)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "avif"])
@pytest.mark.parametrize(
    ("profile", "expected"),
    [(SWAPPED_PROFILE, (30, 90, 200)), (SRGB_PROFILE, (200, 90, 30)), (b"corrupt", (200, 90, 30))],
    ids=["swapped", "srgb", "corrupt"],
)
def test_profile_is_applied_to_files_and_opened_images(tmp_path, suffix, profile, expected):
    path = tmp_path / f"a.{suffix}"
    Image.new("RGB", (16, 16), (200, 90, 30)).save(path, icc_profile=profile)
    for source in (path, Image.open(io.BytesIO(path.read_bytes()))):
        np.testing.assert_allclose(open_image(source, "a").load(2, 2)[0, 0], expected, atol=4)


def test_large_png_profile_is_read_and_the_host_limit_is_unchanged(tmp_path):
    Image.new("RGB", (4, 3)).save(tmp_path / "a.png", icc_profile=SRGB_PROFILE + bytes(2**21))
    assert open_image(tmp_path / "a.png", "a").load(4, 3).shape == (3, 4, 3)
    with pytest.raises(ValueError, match="MAX_TEXT_CHUNK"):
        Image.open(tmp_path / "a.png")
