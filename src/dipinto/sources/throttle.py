"""The limits on requests to servers: a total number at once, and a backoff per host."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dipinto.utils.errors import InputError

MAX_CONCURRENT_DOWNLOADS = 4
MAX_RETRY_DELAY_SECONDS = 120.0  # the longest wait; with a longer delay no request is sent

_semaphore = threading.BoundedSemaphore(MAX_CONCURRENT_DOWNLOADS)
_lock = threading.Lock()
_next_request_times: dict[str, float] = {}  # monotonic, per host, shared by all threads


class HostBusyError(InputError):
    """A host asked for a delay above `MAX_RETRY_DELAY_SECONDS`."""


def delay_host(host: str, seconds: float) -> None:
    """Send no request to `host` for `seconds`."""
    with _lock:
        retry_time = time.monotonic() + seconds
        _next_request_times[host] = max(_next_request_times.get(host, 0.0), retry_time)


@contextmanager
def throttle_request(host: str) -> Iterator[None]:
    """Wait until a request to `host` is allowed. Raises `HostBusyError` for a long delay."""
    with _semaphore:
        while (delay := _next_request_times.get(host, 0.0) - time.monotonic()) > 0:
            if delay > MAX_RETRY_DELAY_SECONDS:
                raise HostBusyError(f"{host} asks for a retry delay of {delay:.0f} s")
            time.sleep(delay)
        yield
