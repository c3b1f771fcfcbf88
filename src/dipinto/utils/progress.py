"""Progress reporting from long loops to an optional callback, such as a terminal or a web job."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

T = TypeVar("T")
ProgressCallback: TypeAlias = Callable[[str, int, int], None]  # description, completed, total

_callback: ContextVar[ProgressCallback | None] = ContextVar("callback", default=None)


@contextmanager
def report_progress(callback: ProgressCallback) -> Iterator[None]:
    """Send all progress updates inside the block to `callback`."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


def track_progress(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield the items, reporting each as completed after the loop body has run."""
    callback = _callback.get()
    if callback and total:
        callback(description, 0, total)
    for completed_count, item in enumerate(items, 1):
        yield item
        if callback:
            callback(description, completed_count, total)
