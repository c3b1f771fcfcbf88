"""SAM 2, with the real model, on shapes whose masks are known."""

import logging
import os
import subprocess
import sys

import numpy as np
import pytest
import transformers
from huggingface_hub.constants import HF_HOME
from PIL import Image, ImageDraw

from dipinto.core.config import ProjectConfig
from dipinto.core.images import open_image
from dipinto.features import masks
from dipinto.features.masks import MASK_SIZE, MASKS_PER_PROMPT, predict_masks
from dipinto.models.checkpoint import Checkpoint
from dipinto.models.onnx_runtime import load_graph
from dipinto.models.sam2 import Sam2
from dipinto.models.sam2.graph_templates import build_graph
from dipinto.models.weights import ModelPin
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError

PIN = ModelPin(ProjectConfig.segmenter)
DISC_BOX = np.array([0.1, 0.2, 0.4, 0.6])  # normalized
PROMPTS = [DISC_BOX, np.array([[0.25, 0.4]]), np.array([[0.2, 0.4], [0.3, 0.4], [0.25, 0.5]])]

LOAD_WITHOUT_PYTORCH = """
import sys
sys.modules.update(torch=None, transformers=None, onnxscript=None, onnx_ir=None)
from dipinto.features import masks, patches, text_image
masks.load_model(masks.Sam2, masks.get_segmenter_pin(masks.ProjectConfig()), "auto")
"""


@pytest.fixture
def image():
    canvas = Image.new("RGB", (400, 300), "tan")
    ImageDraw.Draw(canvas).ellipse((DISC_BOX * (canvas.size * 2)).tolist(), "navy")
    ImageDraw.Draw(canvas).rectangle((220, 100, 340, 260), "darkred")
    return open_image(canvas, "shapes")


def compute_disc_ious(records):
    y, x = (np.indices((MASK_SIZE, MASK_SIZE)) + 0.5) / MASK_SIZE
    disc = ((x - 0.25) / 0.15) ** 2 + ((y - 0.4) / 0.2) ** 2 < 1
    predicted = np.unpackbits(records["bits"], axis=-1) > 0
    return (predicted & disc).sum((-2, -1)) / (predicted | disc).sum((-2, -1))


def test_box_and_point_prompts_segment_the_object(image):
    records = predict_masks(image, PROMPTS, Cache(), ProjectConfig(device="cpu"))
    assert records.shape == (len(PROMPTS), MASKS_PER_PROMPT)
    assert (compute_disc_ious(records).max(1) > 0.9).all()


def test_torch_runtime_segments_the_object(image, monkeypatch):
    monkeypatch.setattr(masks, "load_model", lambda *_: Sam2(Checkpoint(PIN), "cpu"))
    outside_point = np.array([[0.8, 0.8]])  # shares a batch with the other single point
    records = predict_masks(image, [outside_point, *PROMPTS], Cache(), ProjectConfig())
    assert (compute_disc_ious(records).max(1) > 0.9).tolist() == [False, True, True, True]


def test_cache_hit_loads_no_model(image, tmp_path, monkeypatch):
    expected = predict_masks(image, PROMPTS, Cache(tmp_path), ProjectConfig())
    monkeypatch.delattr(masks, "load_model")
    assert np.array_equal(predict_masks(image, PROMPTS, Cache(tmp_path), ProjectConfig()), expected)


def test_other_architecture_is_rejected(image):
    with pytest.raises(InputError, match=f"{ProjectConfig.backbone} is not a SAM 2 model"):
        predict_masks(image, PROMPTS, Cache(), ProjectConfig(segmenter=ProjectConfig.backbone))


def test_default_segmenter_is_converted_without_pytorch(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": HF_HOME}
    subprocess.run([sys.executable, "-c", LOAD_WITHOUT_PYTORCH], env=environment, check=True)


@pytest.fixture
def checkpoint_without_template():
    checkpoint = Checkpoint(PIN)
    checkpoint.config["initializer_range"] = 1.0
    return checkpoint


def test_other_configuration_names_the_missing_extra(checkpoint_without_template, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"needs PyTorch: install dipinto with the extra \[gpu\]"):
        build_graph(checkpoint_without_template, is_decoder=False)


def get_logging_state():
    root = logging.getLogger()
    return (
        (root.level, root.manager.disable, list(root.handlers), list(root.filters)),
        transformers.logging.get_verbosity(),
        transformers.logging.is_progress_bar_enabled(),
    )


def test_export_is_silent_and_matches_the_packaged_template(
    checkpoint_without_template, monkeypatch, capfd, request
):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    logging.disable(logging.DEBUG)
    request.addfinalizer(lambda: logging.disable(logging.NOTSET))
    expected = get_logging_state()
    exported_graph = build_graph(checkpoint_without_template, is_decoder=True)
    assert get_logging_state() == expected
    assert transformers.logging.get_verbosity() == logging.WARNING
    assert capfd.readouterr() == ("", "")

    rng, shapes = np.random.default_rng(0), [(32, 112, 112), (64, 56, 56), (256, 28, 28)]
    inputs = [rng.standard_normal((1, *shape), np.float32) for shape in shapes]
    inputs += [np.float32([[100, 200]]), np.int32([1])]
    expected_logits, _ = load_graph(build_graph(Checkpoint(PIN), is_decoder=True))(*inputs)
    np.testing.assert_allclose(load_graph(exported_graph)(*inputs)[0], expected_logits, atol=0.01)
