"""Device selection, and exclusive use of the accelerator."""

import shutil
import sys

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from dipinto.core.config import ProjectConfig
from dipinto.models import torch_runtime
from dipinto.models.accelerator import ACCELERATOR_LOCK, select_device
from dipinto.models.checkpoint import Checkpoint
from dipinto.models.dinov2 import Dinov2
from dipinto.models.sam2 import Sam2
from dipinto.models.sam2.interface import INPUT_SIZE
from dipinto.models.weights import ModelPin
from dipinto.utils.errors import InputError


@pytest.fixture
def visible_gpu(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)


def test_working_gpu_is_selected(visible_gpu, monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda *shape, device: torch.zeros(shape))
    assert select_device("auto") == select_device("cuda") == "cuda"
    with pytest.raises(InputError, match="there is no device 'mps'"):
        select_device("mps")


def test_gpu_without_kernels_is_not_selected(visible_gpu, monkeypatch):
    def raise_kernel_error(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging...")

    monkeypatch.setattr(torch, "ones", raise_kernel_error)
    assert select_device("auto") == "cpu"
    with pytest.raises(InputError, match=r"'cuda' \(CUDA error: no kernel image is available\)"):
        select_device("cuda")


def test_gpu_is_not_selected_without_pytorch(visible_gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert select_device("auto") == "cpu"
    with pytest.raises(InputError, match=r"'cuda' needs PyTorch, which the extra \[gpu\]"):
        select_device("cuda")


class LockRecorder(TorchFunctionMode):
    """Records whether the lock is held at each PyTorch call in this thread."""

    def __init__(self):
        super().__init__()
        self.lock_states = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.lock_states.add(ACCELERATOR_LOCK.locked())
        return function(*args, **kwargs or {})


def test_backbone_holds_the_lock_while_loading_and_running(monkeypatch):
    monkeypatch.setattr(
        torch_runtime, "Batcher", lambda run: lambda x: [y[0] for y in run(x[None])]
    )
    with LockRecorder() as recorder:
        model = Dinov2(Checkpoint(ModelPin(ProjectConfig.backbone)), "cpu")
        model.encode_image(np.zeros((28, 28, 3), np.uint8))
    assert recorder.lock_states == {True}


def test_segmenter_holds_the_lock_while_loading_and_running():
    pixels = np.zeros((INPUT_SIZE, INPUT_SIZE, 3), np.uint8)
    with LockRecorder() as recorder:
        model = Sam2(Checkpoint(ModelPin(ProjectConfig.segmenter)), "cpu")
        list(model.segment_image(pixels, [np.ones((1, 2))]))
    assert recorder.lock_states == {True}
