"""DINOv2 on both runtimes, against the reference implementation in transformers."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from transformers import AutoModel

from dipinto.core.config import ProjectConfig
from dipinto.features.patches import extract_patches
from dipinto.models import torch_runtime
from dipinto.models.batching import Batcher
from dipinto.models.checkpoint import Checkpoint
from dipinto.models.dinov2 import Dinov2
from dipinto.models.preprocessing import normalize_pixels
from dipinto.models.weights import ModelPin, locate_model
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError

MODEL_NAME = ProjectConfig.backbone


def create_model(model_name, runtime):
    return Dinov2(Checkpoint(ModelPin(str(model_name))), runtime)


def compute_cosine(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def run_reference_model(directory, pixels):
    """Return transformers' features, and its class token's attention in the last block."""
    model = AutoModel.from_pretrained(directory, attn_implementation="eager")
    with torch.inference_mode():
        batch = torch.from_numpy(normalize_pixels(pixels)).permute(2, 0, 1)[None]
        output = model(batch, output_attentions=True)
    grid_shape = pixels.shape[0] // 14, pixels.shape[1] // 14
    patch_count = grid_shape[0] * grid_shape[1]
    attention = output.attentions[-1][0, :, 0, -patch_count:].numpy()
    return (
        output.last_hidden_state[0, -patch_count:].numpy().reshape(*grid_shape, -1),
        (attention / attention.mean(1, keepdims=True)).mean(0).reshape(grid_shape),
    )


@pytest.fixture(scope="module")
def expected(image):
    return run_reference_model(locate_model(ModelPin(MODEL_NAME)), image.load(196, 280))


@pytest.mark.parametrize(
    ("runtime", "mean_cosine", "min_cosine"), [("onnx", 0.99, 0.9), ("cpu", 0.9999, 0.999)]
)
def test_output_matches_transformers(image, expected, runtime, mean_cosine, min_cosine):
    features, attention = create_model(MODEL_NAME, runtime).encode_image(image.load(196, 280))
    assert compute_cosine(features, expected[0]).mean() > mean_cosine
    assert compute_cosine(features, expected[0]).min() > min_cosine
    assert np.corrcoef(attention.ravel(), expected[1].ravel())[0, 1] > mean_cosine - 0.01
    assert attention.mean() == pytest.approx(1, abs=1e-4)


def test_float16_matches_float32(image, monkeypatch):
    pixels = image.load(42, 56)  # small, since float16 is slow on a CPU
    float32_features = create_model(MODEL_NAME, "cpu").encode_image(pixels)[0]
    monkeypatch.setattr(torch_runtime, "select_dtype", lambda _: torch.float16)
    float16_features = create_model(MODEL_NAME, "cpu").encode_image(pixels)[0]
    assert not np.array_equal(float16_features, float32_features)
    assert compute_cosine(float16_features, float32_features).min() > 0.999


def test_cached_patches_match_model_output(image, tmp_path):
    config = ProjectConfig(device="cpu")
    patches = extract_patches(image, Cache(tmp_path), config, 120)
    row_count, column_count = patches.log_attention.shape
    pixels = image.load(column_count * 14, row_count * 14)
    features, attention = create_model(MODEL_NAME, "onnx").encode_image(pixels)
    assert compute_cosine(patches.features, features).mean() > 0.998
    np.testing.assert_allclose(np.linalg.norm(patches.features, axis=-1), 1, 1e-5)
    np.testing.assert_allclose(patches.log_attention, np.log(attention).clip(-7.9), atol=0.05)
    cached = extract_patches(image, Cache(tmp_path), config, 120)
    assert np.array_equal(cached.features, patches.features)


@pytest.mark.parametrize("runtime", ["onnx", "cpu"])
def test_local_model_matches_transformers(model_directory, image, runtime):
    pixels = image.load(84, 84)
    features = create_model(model_directory, runtime).encode_image(pixels)[0]
    assert compute_cosine(features, run_reference_model(model_directory, pixels)[0]).min() > 0.99


@pytest.mark.parametrize(
    "corrupt_content",
    [
        lambda content: b"",
        lambda content: content[:1000],
        lambda content: content[:-20_000] + bytes(64) + content[-19_936:],  # inside the weights
    ],
)
def test_corrupt_graph_is_exported_again(model_directory, image, tmp_path, corrupt_content):
    pixels = image.load(56, 84)
    expected = create_model(model_directory, "onnx").encode_image(pixels)[0]
    (graph_path,) = (tmp_path / "user-cache" / "graphs").glob("*/*")
    content = graph_path.read_bytes()
    graph_path.write_bytes(corrupt_content(content))
    assert np.array_equal(create_model(model_directory, "onnx").encode_image(pixels)[0], expected)
    assert graph_path.read_bytes() == content


def update_config(directory, **changes):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("corrupt_model", "message"),
    [
        (lambda directory: (directory / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda directory: os.truncate(directory / "model.safetensors", 999), "can't be read"),
        (lambda directory: (directory / "config.json").write_text("{"), "can't be read"),
        (lambda directory: update_config(directory, patch_size=None), "can't be read"),
        (lambda directory: update_config(directory, model_type="vit"), "is not a .* DINOv2"),
        (lambda directory: update_config(directory, num_hidden_layers=3), "has no weight"),
    ],
)
def test_invalid_model_error_names_its_directory(model_directory, corrupt_model, message):
    corrupt_model(model_directory)
    with pytest.raises(InputError, match=message) as error_info:
        create_model(model_directory, "onnx")
    assert str(model_directory) in str(error_info.value)


def test_pending_images_of_one_shape_form_one_batch(model_directory, image, monkeypatch):
    batch_shapes, batchers, started, released = [], [], threading.Event(), threading.Event()

    def create_blocking_batcher(run_batch):
        def run_when_released(batch):
            batch_shapes.append(batch.shape[:2])
            started.set()
            assert released.wait(30)
            return run_batch(batch)

        batchers.append(Batcher(run_when_released))
        return batchers[0]

    encode_unbatched = create_model(model_directory, "cpu").encode_image
    monkeypatch.setattr(torch_runtime, "Batcher", create_blocking_batcher)
    encode_image = create_model(model_directory, "cpu").encode_image
    inputs = [np.roll(image.load(56, 56 + 28 * (n % 2)), 9 * n, 1) for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(encode_image, inputs[0])]
        assert started.wait(30)
        futures += [pool.submit(encode_image, pixels) for pixels in inputs[1:]]
        while sum(map(len, batchers[0].pending.copy().values())) < 5 and not futures[0].done():
            time.sleep(0.01)
        released.set()
    assert sorted(batch_shapes) == [(1, 17), (2, 17), (3, 25)]  # images, tokens
    for pixels, future in zip(inputs, futures, strict=True):
        np.testing.assert_allclose(future.result()[0], encode_unbatched(pixels)[0], atol=1e-4)
