"""A project is tied to the exact files of its pretrained models."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, replace
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from dipinto.core.config import ProjectConfig
from dipinto.core.images import open_image
from dipinto.features import masks
from dipinto.features.patches import extract_patches
from dipinto.models.weights import ModelPin, compute_digest, locate_model, pin_models
from dipinto.store.cache import Cache
from dipinto.utils.errors import InputError

IMAGE = open_image(np.random.default_rng(0).integers(0, 256, (56, 56, 3), np.uint8), "noise")
HUB_NAME, OLD_COMMIT, NEW_COMMIT = "example/model", "a" * 40, "b" * 40


def create_pinned_config(directory):
    return pin_models(
        ProjectConfig(
            backbone=str(directory), segmenter=str(directory), text_model="none", device="cpu"
        )
    )


def replace_weights(directory):
    """Change one inner layer, and preserve the file's size and mtime."""
    path = directory / "model.safetensors"
    status, weights = path.stat(), load_file(path)
    weights["encoder.layer.0.mlp.fc2.bias"] = np.linspace(-3, 3, 32, dtype=np.float32)
    save_file(weights, path, {"format": "pt"})
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_relative_model_path_works_from_another_directory(model_directory, monkeypatch):
    monkeypatch.chdir(model_directory.parent)
    config = create_pinned_config("model")
    monkeypatch.chdir(model_directory)
    reloaded = ProjectConfig(**json.loads(json.dumps(asdict(config))))
    assert reloaded == config == pin_models(config)
    assert extract_patches(IMAGE, Cache(), config, 16).features.shape == (4, 4, 32)


def test_changed_weights_are_rejected_with_the_model_name(model_directory):
    config = create_pinned_config(model_directory)
    replace_weights(model_directory)
    for use_model in (
        lambda: pin_models(config),
        lambda: extract_patches(IMAGE, Cache(), config, 16),
        lambda: masks.predict_masks(IMAGE, [np.array([[0.5, 0.5]])], Cache(), config),
    ):
        with pytest.raises(InputError, match="not the one that this project") as error_info:
            use_model()
        assert str(model_directory) in str(error_info.value)


def test_digest_covers_the_configuration(model_directory):
    digest, path = compute_digest(model_directory), model_directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"num_attention_heads": 4}))
    assert compute_digest(model_directory) != digest


def test_changed_weights_share_neither_graph_nor_patches(model_directory, tmp_path):
    cache = Cache(tmp_path / "cache")
    first = extract_patches(IMAGE, cache, create_pinned_config(model_directory), 16)
    replace_weights(model_directory)
    second = extract_patches(IMAGE, cache, create_pinned_config(model_directory), 16)
    assert np.abs(first.features - second.features).max() > 0.1


def test_masks_are_cached_by_digest_and_not_by_name(tmp_path, monkeypatch):
    loaded_pins, model = [], SimpleNamespace(segment_image=lambda *_: [])
    monkeypatch.setattr(
        masks, "load_model", lambda _, pin, device: loaded_pins.append(pin) or model
    )
    original = ProjectConfig(segmenter_digest="1" * 64)
    retrained = replace(original, segmenter_digest="2" * 64)
    for config in (original, replace(original, segmenter="moved"), retrained):
        masks.predict_masks(IMAGE, [], Cache(tmp_path), config)
    assert loaded_pins == [ModelPin(original.segmenter, digit * 64) for digit in "12"]


def test_unchanged_files_are_hashed_once(model_directory, monkeypatch):
    expected = compute_digest(model_directory)
    monkeypatch.delattr(hashlib, "file_digest")
    assert compute_digest(model_directory) == expected


def test_an_unwritable_user_cache_is_not_an_error(model_directory, tmp_path):
    (tmp_path / "user-cache").touch()
    assert extract_patches(IMAGE, Cache(), create_pinned_config(model_directory), 16).features.any()


@pytest.mark.parametrize("method", ["parts", "graph"])
def test_a_method_without_models_downloads_none(method, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    config = ProjectConfig(method, backbone=HUB_NAME, segmenter=HUB_NAME)
    assert pin_models(config) == config


def test_the_pinned_revision_is_downloaded_unless_its_digest_is_cached(
    model_directory, tmp_path, monkeypatch
):
    repository, revisions = tmp_path / "hub" / "models--example--model", []

    def download_file(model, name, revision):
        revisions.append(revision)
        snapshot = repository / "snapshots" / revision
        return shutil.copytree(model_directory, snapshot, dirs_exist_ok=True) / name

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    old_snapshot = shutil.copytree(model_directory, repository / "snapshots" / OLD_COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(OLD_COMMIT)
    config = create_pinned_config(HUB_NAME)
    assert config.backbone_revision == OLD_COMMIT
    pin = ModelPin(HUB_NAME, config.backbone_digest, config.backbone_revision)

    new_snapshot = old_snapshot.rename(old_snapshot.with_name(NEW_COMMIT))
    (repository / "refs" / "main").write_text(NEW_COMMIT)
    assert (locate_model(pin), revisions) == (new_snapshot, [])
    replace_weights(new_snapshot)
    assert (locate_model(pin), set(revisions)) == (old_snapshot, {OLD_COMMIT})


def test_unavailable_model_gives_one_error_message(collection_directory, tmp_path):
    table_path, names_path = (
        collection_directory / "learn/captions.csv",
        collection_directory / "names.txt",
    )
    arguments = ["learn", table_path, "--names", names_path, "--method", "regions"]
    result = subprocess.run(
        [sys.executable, "-m", "dipinto", *arguments, "-o", tmp_path / "project"],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert "Traceback" not in result.stderr
    expected = f"dipinto: the model {ProjectConfig.backbone} is not a directory"
    assert result.stderr.splitlines()[-1].startswith(expected)
