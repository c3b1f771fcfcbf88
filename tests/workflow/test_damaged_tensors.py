"""Damaged tensors give a `ValueError` that names the tensor, or valid detections."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors import SafetensorError
from safetensors.numpy import load

from dipinto.core.config import ProjectConfig
from dipinto.core.images import open_image
from dipinto.core.provenance import Run
from dipinto.learners.registry import load_detector
from dipinto.store.cache import Cache
from dipinto.store.summary import Summary
from dipinto.workflow.annotate import Annotator
from dipinto.workflow.calibrated_detector import CalibratedDetector

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
METHODS = ["auto", "regions", "parts", "graph"]
BLOCK_SIZE = 4096


def read_model(method):
    (path,) = (FIXTURES / method).rglob("*.safetensors")
    class_results = Summary.from_json(path.with_name("summary.json").read_bytes()).class_results
    return SimpleNamespace(method=method, content=path.read_bytes(), class_results=class_results)


def build_annotator(model, tensors, cache=None):
    detector = load_detector(
        model.method, tensors, ProjectConfig(device="cpu"), len(model.class_results)
    )
    labels = tuple(result.name for result in model.class_results)
    run = Run(model.method, model.method, tuple(model.class_results), labels)
    return Annotator([CalibratedDetector(run, detector)], cache or Cache(), ProjectConfig())


def assert_rejected(model, tensors, key):
    with pytest.raises(ValueError, match=rf"tensor '(\w+/)?{re.escape(key.split('/')[-1])}'"):
        build_annotator(model, tensors)


def replace_last_value(array, value):
    changed = array.copy()
    changed.flat[-1] = value
    return changed


@pytest.mark.parametrize("method", METHODS)
def test_every_tensor_is_validated(method):
    model = read_model(method)
    tensors = load(model.content)
    build_annotator(model, tensors)
    assert_rejected(model, tensors | {"extra": np.zeros(1)}, "extra")
    for key, array in tensors.items():
        with pytest.raises(ValueError, match="tensor '"):
            build_annotator(model, {other: tensors[other] for other in tensors if other != key})
        assert_rejected(model, tensors | {key: array.astype(np.uint8)}, key)
        with pytest.raises(ValueError, match="has shape"):
            build_annotator(model, tensors | {key: np.stack([array, array])})
        if array.size and array.dtype != np.int8:  # every int8 value is a valid feature
            is_float = array.dtype.kind == "f"
            for value in (np.nan, np.inf, 1e30) if is_float else (-1, 30_000):
                assert_rejected(model, tensors | {key: replace_last_value(array, value)}, key)


@pytest.mark.parametrize(
    ("method", "key", "value"),
    [
        ("graph", "0.edges", 120),
        ("graph", "0.clusters", 4000),
        ("graph", "backgrounds", 0),
        ("parts", "0.costs", 0),
        ("parts", "0.anchors", 64),
        ("parts", "pyramid", 0),
        ("auto", "regions/poses.names", 7),
        ("auto", "regions/poses.targets", 13),
        ("auto", "whole", 13),
    ],
)
def test_values_just_outside_their_range_are_rejected(method, key, value):
    model = read_model(method)
    tensors = load(model.content)
    assert_rejected(model, tensors | {key: replace_last_value(tensors[key], value)}, key)


@pytest.mark.parametrize("method", METHODS)
def test_target_index_without_a_class_result_is_rejected(method):
    model = read_model(method)
    model.class_results = model.class_results[:1]
    with pytest.raises(ValueError, match=r"tensor '.*outside \[0, 0\]"):
        build_annotator(model, load(model.content))


def replace_bytes(content, offset, data):
    return (content[:offset] + data + content[offset + len(data) :])[: len(content)]


@pytest.mark.parametrize("fill", [b"\0", b"\xff", b"\x7f", b"text"])
def test_a_block_overwritten_in_the_graph_edges_is_rejected(fill):
    model = read_model("auto")
    content = replace_bytes(model.content, 40960, fill * (BLOCK_SIZE // len(fill)))
    assert_rejected(model, load(content), "graph/3.edges")


@pytest.mark.parametrize("method", METHODS)
def test_fuzzed_files_give_an_error_or_valid_detections(method, tmp_path):
    model, rng, cache = read_model(method), np.random.default_rng(0), Cache(tmp_path)
    image = open_image(FIXTURES / "auto" / "unseen" / "0064-a.jpg", "image")
    labels = {result.name for result in model.class_results}
    rejected_count = box_count = 0
    # Log-uniform offsets, because the header and the indices are at the start of the file.
    for offset in np.geomspace(8, len(model.content) - 1, 24).astype(int):
        for data in (rng.bytes(BLOCK_SIZE), bytes(BLOCK_SIZE), rng.bytes(1)):
            try:
                tensors = load(replace_bytes(model.content, offset, data))
                annotator = build_annotator(model, tensors, cache)
            except (SafetensorError, ValueError) as error:
                assert isinstance(error, SafetensorError) or "tensor '" in str(error)
                rejected_count += 1
                continue
            table = annotator.annotate([image], lambda item: item, 0.0).table
            xyxy = table.select("x0", "y0", "x1", "y1").to_numpy()
            assert ((xyxy >= 0) & (xyxy <= image.box_scale)).all()
            assert table["score"].is_between(0, 1).all() and set(table["label"]) <= labels
            box_count += len(table)
    assert rejected_count and box_count
