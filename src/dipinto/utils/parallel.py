"""Ordered parallel maps over images or classes.

Each core runs one thread that processes whole items, so decoding overlaps with inference. Functions
must release the GIL: NumPy, OpenCV, Pillow, ONNX Runtime and Numba with `nogil=True` all do.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

from threadpoolctl import threadpool_limits

from dipinto.utils.progress import track_progress

T = TypeVar("T")
R = TypeVar("R")
Mapper: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]

# Each worker holds a decoded image and a network's activations, so their number bounds memory.
MAX_WORKERS = 16


def count_workers() -> int:
    """Return the number of cores available to this process, at most `MAX_WORKERS`."""
    core_count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    )
    return min(core_count or 1, MAX_WORKERS)


def map_threaded(function: Callable[[T], R], items: Sequence[T], description: str) -> Iterator[R]:
    """Yield `function(item)` in order, with bounded buffering. Progress shows `description`."""
    return track_progress(_map_in_thread_pool(function, items), description, len(items))


def map_distributed(
    function: Callable[[T], R], items: Sequence[T], description: str
) -> Iterator[R]:
    """Like `map_threaded`, but on the cluster if one is connected.

    `function` must have no side effect except on the cache. It is pickled once, with its closure.
    Each item and each result is pickled too.
    """
    return track_progress(_distributed_mapper.get()(function, items), description, len(items))


@contextmanager
def use_distributed_mapper(mapper: Mapper) -> Iterator[None]:
    """Route every `map_distributed` call inside the block to `mapper`."""
    token = _distributed_mapper.set(mapper)
    try:
        yield
    finally:
        _distributed_mapper.reset(token)


def prefetch_tasks(tasks: Iterable[T], count: int) -> Iterator[T]:
    """Yield each task after `count` later ones have been consumed from `tasks`, and so started."""
    pending: deque[T] = deque()
    for task in tasks:
        pending.append(task)
        if len(pending) > count:
            yield pending.popleft()
    while pending:
        yield pending.popleft()


def _map_in_thread_pool(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    worker_count = count_workers()
    # The pool occupies every core, so BLAS threads would oversubscribe the CPU.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(worker_count) as pool:
        try:
            futures = (pool.submit(function, item) for item in items)
            for future in prefetch_tasks(futures, 2 * worker_count):
                yield future.result()
        finally:
            pool.shutdown(cancel_futures=True)


_distributed_mapper: ContextVar[Mapper] = ContextVar(
    "distributed_mapper", default=_map_in_thread_pool
)
