"""Execution of ONNX graphs on the CPU. Each graph is exported once, to the user's cache."""

from collections.abc import Callable
from typing import TypeAlias

import onnxruntime

from dipinto.core.arrays import Array, Floats
from dipinto.models.user_cache import get_cached_bytes

GraphFunction: TypeAlias = Callable[..., list[Floats]]  # from input arrays to output arrays


def load_graph(serialized_graph: bytes) -> GraphFunction:
    """Return an ONNX model as a thread-safe function that uses one core per call."""
    onnxruntime.disable_telemetry_events()  # the host may have imported it before the opt-out
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    providers = ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(serialized_graph, options, providers=providers)
    input_names = [graph_input.name for graph_input in session.get_inputs()]

    def run_graph(*arrays: Array) -> list[Floats]:
        return list(session.run(None, dict(zip(input_names, arrays, strict=True))))

    return run_graph


def load_cached_graph(key: str, export_graph: Callable[[], bytes]) -> GraphFunction:
    """Load the graph cached under `key`, and export it first if it is missing or corrupt."""
    return load_graph(get_cached_bytes("graphs", key, export_graph))
