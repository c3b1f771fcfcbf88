"""A pretrained model's files, in the format that transformers saves."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from dipinto.core.arrays import Floats
from dipinto.models.transformer import LayerWeights
from dipinto.models.weights import CONFIG_FILE, WEIGHTS_FILE, ModelPin, compute_digest, locate_model
from dipinto.utils.errors import InputError


class Checkpoint:
    """The verified configuration and weights of a model. Each tensor is read on demand."""

    def __init__(self, pin: ModelPin) -> None:
        self.name, self.directory = pin.name, locate_model(pin)
        with self.translate_read_errors():
            self.config: dict[str, Any] = json.loads((self.directory / CONFIG_FILE).read_bytes())
            self.model_type = str(self.config["model_type"])
            self._file = safe_open(self.directory / WEIGHTS_FILE, "numpy")
            self.tensor_names = frozenset(self._file.keys())
        self.digest = compute_digest(self.directory, pin.file_names)

    def read_tensor(self, tensor_name: str) -> Floats:
        """Return a tensor as float32."""
        self._check_tensor_name(tensor_name)
        return np.asarray(self._file.get_tensor(tensor_name), np.float32)

    def read_rows(self, tensor_name: str, row_indices: Sequence[int]) -> Floats:
        """Return these rows of a matrix as float32, without reading the others."""
        self._check_tensor_name(tensor_name)
        matrix = self._file.get_slice(tensor_name)
        return np.concatenate([matrix[i : i + 1] for i in row_indices], dtype=np.float32)

    def read_layer(self, *layer_names: str) -> LayerWeights:
        """Return the weight and bias of these layers, concatenated along the output axis."""
        weight, bias = (
            np.concatenate([self.read_tensor(f"{name}.{suffix}") for name in layer_names])
            for suffix in ("weight", "bias")
        )
        return LayerWeights(weight, bias)

    @contextmanager
    def translate_read_errors(self) -> Iterator[None]:
        """Convert the errors of a malformed file or configuration value to `InputError`."""
        try:
            yield
        except (ValueError, TypeError, KeyError, SafetensorError) as error:
            message = f"the files of the model {self.name} can't be read: {error}"
            raise InputError(message) from error

    def _check_tensor_name(self, tensor_name: str) -> None:
        if tensor_name not in self.tensor_names:
            raise InputError(f"the model {self.name} has no weight {tensor_name}")
