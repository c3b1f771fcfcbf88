"""The library sends no telemetry and leaves the host program's global settings alone."""

import io
import os
import struct
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from dipinto.core import decoding
from dipinto.core.images import open_image

LOAD_GRAPH = """
import numpy as np
from dipinto.models.quantization import INPUT_NAME, GraphBuilder, load_graph
builder = GraphBuilder()
graph = builder.serialize_graph([builder.add_values(INPUT_NAME, INPUT_NAME)])
assert load_graph(graph)(np.ones((1, 1, 1), "f4"))[0] == 2
from huggingface_hub import constants
assert constants.HF_HUB_DISABLE_TELEMETRY
"""
IMPORT_LIBRARY = """
import sys, warnings
import numpy, scipy.sparse, scipy.special  # these install filters of their own
from PIL import Image
get_state = lambda: (Image.MAX_IMAGE_PIXELS, list(warnings.filters))
expected = get_state()
import dipinto
for name in dir(dipinto):
    getattr(dipinto, name)
assert get_state() == expected
assert not {"torch", "transformers", "onnxscript"} & set(sys.modules)
"""


def run_python(code, home):
    """Run `code` with an empty home directory and none of the libraries' opt-outs."""
    inherited = ("PATH", "PYTHONPATH", "SYSTEMROOT", "LD_LIBRARY_PATH")
    environment = {name: os.environ[name] for name in inherited if name in os.environ}
    environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_a_fresh_process_writes_no_device_id(tmp_path):
    run_python(LOAD_GRAPH, tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_importing_changes_neither_the_pixel_limit_nor_the_warning_filters(tmp_path):
    run_python(IMPORT_LIBRARY, tmp_path)


def test_300_megapixels_are_accepted_while_the_host_keeps_its_limit(tmp_path):
    buffer = io.BytesIO()
    Image.new("L", (1, 1)).save(buffer, "PNG")
    content = bytearray(buffer.getvalue())
    content[16:24] = struct.pack(">II", 20_000, 15_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path = tmp_path / "a.png"
    path.write_bytes(content)
    with (
        warnings.catch_warnings(action="error"),
        decoding.open_image_file(path, "a") as image,
        ThreadPoolExecutor(1) as host_thread,
    ):
        assert image.size == (20_000, 15_000)
        with pytest.raises(Image.DecompressionBombError):
            host_thread.submit(Image.open, path).result()
    with pytest.raises(Image.DecompressionBombError):
        Image.open(path)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "jp2", "bmp", "gif"])
def test_decoding_does_not_depend_on_the_hosts_limit(tmp_path, monkeypatch, suffix):
    Image.new("RGB", (64, 64), "white").save(tmp_path / f"a.{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert open_image(tmp_path / f"a.{suffix}", "a").load(64, 64).min() > 250
