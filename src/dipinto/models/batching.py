"""Dynamic batching for an accelerator, across threads that each process one image."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from dipinto.core.arrays import Floats


class Batcher:
    """Wraps a function of a batch as a function of one array.

    One thread feeds the device. Meanwhile the callers decode and enqueue further images, and all
    pending arrays of one shape form the next batch. No call waits for a batch to fill.
    """

    def __init__(self, run_batch: Callable[[Floats], list[Floats]]) -> None:
        self._run_batch = run_batch
        self._executor = ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self.pending: dict[tuple[int, ...], list[tuple[Floats, Future[list[Floats]]]]] = {}

    def __call__(self, array: Floats) -> list[Floats]:
        future: Future[list[Floats]] = Future()
        with self._lock:
            if array.shape not in self.pending:
                self._executor.submit(self._flush_pending, array.shape)
            self.pending.setdefault(array.shape, []).append((array, future))
        return future.result()

    def _flush_pending(self, shape: tuple[int, ...]) -> None:
        with self._lock:
            arrays, futures = zip(*self.pending.pop(shape), strict=True)
        try:
            outputs = self._run_batch(np.stack(arrays))
        except Exception as error:  # such as out of memory: it must propagate to every caller
            for future in futures:
                future.set_exception(error)
        else:
            for index, future in enumerate(futures):
                future.set_result([output[index] for output in outputs])
