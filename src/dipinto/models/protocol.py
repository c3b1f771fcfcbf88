"""The interface of a pretrained model, and the loader that all models share."""

import threading
from functools import cache
from typing import ClassVar, Protocol, TypeVar, cast

from dipinto.models.accelerator import select_device
from dipinto.models.checkpoint import Checkpoint
from dipinto.models.weights import ModelPin, compute_digest, locate_model

ONNX_RUNTIME = "onnx"  # every other runtime is the name of a PyTorch device

_LOAD_LOCK = threading.Lock()


class PretrainedModel(Protocol):
    """A model that `load_model` can load. Its inference methods must be thread-safe."""

    # Increment it when a change in the computation invalidates cached outputs or exported graphs.
    VERSION: ClassVar[int]

    def __init__(self, checkpoint: Checkpoint, runtime: str) -> None:
        """Prepare inference on `runtime`, or raise `InputError` for another architecture."""


Model = TypeVar("Model", bound=PretrainedModel)
_loaded_models: dict[tuple[type, ModelPin, str], PretrainedModel] = {}


def load_model(model_class: type[Model], pin: ModelPin, device: str) -> Model:
    """Locate the model, verify its digest, select the device and load it, once per process.

    Args:
        device: "auto", "cpu", "cuda" or "mps". The CPU runs an 8-bit graph on ONNX Runtime.
    """
    key = model_class, pin, device
    with _LOAD_LOCK:
        if key not in _loaded_models:
            checkpoint, device = Checkpoint(pin), select_device(device)
            runtime = ONNX_RUNTIME if device == "cpu" else device
            _loaded_models[key] = model_class(checkpoint, runtime)
        return cast(Model, _loaded_models[key])


def get_model_identity(model_class: type[PretrainedModel], pin: ModelPin) -> str:
    """Return the key of a model's cached outputs and graphs. A pinned digest needs no files."""
    if not (digest := pin.digest):
        with _LOAD_LOCK:
            digest = _get_unpinned_digest(pin)
    return format_identity(digest, model_class.VERSION)


def format_identity(digest: str, version: int) -> str:
    """Return the identity of the model with this digest and `VERSION`."""
    return f"{digest[:32]}-v{version}"


@cache
def _get_unpinned_digest(pin: ModelPin) -> str:
    return compute_digest(locate_model(pin), pin.file_names)
