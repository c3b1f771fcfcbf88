"""Compilation of a transformer network for ONNX Runtime or for a PyTorch device."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw

from dipinto.core.arrays import Floats, Pixels
from dipinto.models.protocol import ONNX_RUNTIME
from dipinto.models.transformer import CompiledNetwork, Network


def compile_network(
    network: Network,
    runtime: str,
    identity: str,
    embed_pixels: Callable[[Pixels], Floats],
    calibration_size: int,
) -> CompiledNetwork:
    """Return `network` as a thread-safe function. Only the runtime in use is imported.

    Args:
        runtime: `ONNX_RUNTIME`, or a PyTorch device.
        identity: The key of the exported graph in the user's cache.
        embed_pixels: Maps an RGB image to input tokens (tokens, channels), for calibration.
        calibration_size: The side of the calibration image, in pixels.
    """
    if runtime != ONNX_RUNTIME:
        from dipinto.models import torch_runtime

        return torch_runtime.compile_for_device(network, runtime)
    from dipinto.models import onnx_runtime

    def export_graph() -> bytes:
        from dipinto.models import quantization  # only a first run needs it

        tokens = embed_pixels(_draw_calibration_image(calibration_size))
        return quantization.export_quantized_graph(network, tokens)

    run_graph = onnx_runtime.load_cached_graph(identity, export_graph)
    return lambda tokens: [output[0] for output in run_graph(tokens[None])]


def _draw_calibration_image(size: int) -> Pixels:
    """Draw a dead-leaves image: it has a photograph's statistics, and needs no bundled file."""
    rng, image = np.random.default_rng(0), Image.new("RGB", (size, size))
    for radius in np.sort(3 / rng.uniform(0.02, 1, 500))[::-1]:
        color = tuple(rng.integers(0, 256, 3).tolist())
        ImageDraw.Draw(image).circle(rng.uniform(0, size, 2).tolist(), radius, color)
    return np.array(image)
