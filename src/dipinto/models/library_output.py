"""Suppression of the advice that loading and exporting a model gives to developers."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import transformers

LOGGER_NAMES = ("transformers", "torch.onnx", "onnxscript", "onnx_ir")


@contextmanager
def suppress_library_output() -> Iterator[None]:
    """Hide the model libraries' warnings and progress bars, then restore every setting."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        for logger in map(logging.getLogger, LOGGER_NAMES):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        previous_hook = transformers.logging.set_tqdm_hook(
            lambda create_bar, args, options: create_bar(*args, **options | {"disable": True})
        )
        stack.callback(transformers.logging.set_tqdm_hook, previous_hook)
        yield
