"""The loader, with a model class that the package does not know."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from dipinto.models.protocol import ONNX_RUNTIME, get_model_identity, load_model
from dipinto.models.weights import ModelPin, compute_digest
from dipinto.utils.errors import InputError


class RecordingModel:
    VERSION = 7

    def __init__(self, checkpoint, runtime):
        self.checkpoint, self.runtime = checkpoint, runtime


def test_concurrent_calls_load_one_instance(model_directory):
    pin = ModelPin(str(model_directory))
    with ThreadPoolExecutor(4) as pool:
        (model,) = set(pool.map(lambda _: load_model(RecordingModel, pin, "cpu"), range(8)))
    assert (model.checkpoint.directory, model.runtime) == (model_directory, ONNX_RUNTIME)


def test_digest_is_verified_before_loading(model_directory):
    with pytest.raises(InputError, match="expected 000000000000"):
        load_model(RecordingModel, ModelPin(str(model_directory), "0" * 64), "cpu")


def test_identity_is_the_same_with_and_without_a_pinned_digest(model_directory):
    digest = compute_digest(model_directory)
    for pin in (ModelPin(str(model_directory)), ModelPin("moved", digest)):
        assert get_model_identity(RecordingModel, pin) == f"{digest[:32]}-v7"
