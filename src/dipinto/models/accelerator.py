"""Selection of the device that runs the models, and the lock that serializes its use."""

import shutil
import sys
import threading
from importlib.util import find_spec

from dipinto.utils.errors import InputError

ACCELERATORS = ("cuda", "mps")
# Held for every accelerator operation, transfers included: concurrent use of MPS aborts.
ACCELERATOR_LOCK = threading.Lock()


def select_device(requested_device: str) -> str:
    """Return "cpu", "cuda" or "mps". "auto" selects an accelerator if one works."""
    # Importing torch takes a second or two, so skip it if there can be no accelerator.
    may_have_accelerator = sys.platform == "darwin" or shutil.which("nvidia-smi")
    if requested_device == "cpu" or (requested_device == "auto" and not may_have_accelerator):
        return "cpu"
    if requested_device == "auto":
        return next((name for name in ACCELERATORS if not _check_device(name)), "cpu")
    if error_message := _check_device(requested_device):
        raise InputError(f"{error_message}; use auto or cpu")
    return requested_device


def _check_device(device: str) -> str:
    """Return the reason why PyTorch cannot compute on `device`, or "" if it can."""
    if not (find_spec("torch") and find_spec("transformers")):
        return f"the device {device!r} needs PyTorch, which the extra [gpu] installs"
    import torch

    availability = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if not availability.get(device):
        return f"there is no device {device!r} here"
    # A GPU is reported as available even if this build has no kernels for its architecture.
    try:
        with ACCELERATOR_LOCK:
            (torch.ones(2, 2, device=device) @ torch.ones(2, 2, device=device)).sum().item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        return f"PyTorch {torch.__version__} can't compute on the device {device!r} ({cause})"
    return ""
