"""The Ray backend of `map_distributed`. No other module imports Ray."""

import logging
import os
import pickle
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from dipinto.utils.errors import InputError
from dipinto.utils.parallel import prefetch_tasks, use_distributed_mapper

MAX_BATCH_SIZE = 16  # items per task, which bounds the work lost when a worker dies
MAX_RETRIES = 10  # of a task whose worker died
CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def connect_cluster(address: str | None, shared_paths: Sequence[Path]) -> Iterator[None]:
    """Run `map_distributed` on the cluster at `address` in the block. None runs it locally.

    A worker raises `InputError` if it lacks any of `shared_paths` that exists on the driver.
    """
    if address is None:
        yield
        return
    if not find_spec("ray"):
        raise InputError("a cluster needs Ray: pip install 'dipinto[ray]'")
    import ray

    owns_connection = not ray.is_initialized()  # the caller's own connection is left open
    if owns_connection:
        _init_ray(address)
    try:
        with use_distributed_mapper(partial(_map_on_cluster, shared_paths)):
            yield
    finally:
        if owns_connection:
            ray.shutdown()


def _init_ray(address: str) -> None:
    import ray

    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and "/" not in host and port.isdecimal()):
        raise InputError(f"cluster must be HOST:PORT or auto, got {address!r}")
    try:
        if address != "auto":  # Ray itself would retry for minutes
            endpoint = host.strip("[]"), int(port)
            socket.create_connection(endpoint, timeout=CONNECT_TIMEOUT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, OverflowError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"can't join a Ray cluster at {address}: {error}") from error


def _map_on_cluster(
    shared_paths: Sequence[Path], function: Callable[[Any], Any], items: Sequence[Any]
) -> Iterator[Any]:
    import ray
    from ray.cloudpickle import dumps

    cpu_count = int(ray.cluster_resources().get("CPU", 0))
    if not cpu_count:
        raise InputError("the cluster has no node with a CPU resource")
    # The function and its closure are sent to each node once. Tasks hold only a reference.
    # It is stored as bytes, because Ray's serialization would make every array read-only.
    job = ray.put((Path.cwd(), [path for path in shared_paths if path.exists()], dumps(function)))
    batch_size = min(1 + len(items) // (4 * cpu_count), MAX_BATCH_SIZE)
    remote_function = ray.remote(max_retries=MAX_RETRIES)(_run_batch)
    tasks = (
        remote_function.remote([job], dumps(items[start : start + batch_size]))
        for start in range(0, len(items), batch_size)
    )
    try:
        for task in prefetch_tasks(tasks, 4 * cpu_count):
            yield from pickle.loads(ray.get(task))
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError | OSError):
            raise error.cause from error
        raise
    except ray.exceptions.RayError as error:
        raise InputError(f"the cluster failed: {str(error).strip().splitlines()[0]}") from error


def _run_batch(job: list[Any], items: bytes) -> bytes:
    """Run one task. `job` is wrapped in a list, or Ray would fetch it for every task."""
    from ray.cloudpickle import dumps

    function, batch = _load_job_function(job[0]), pickle.loads(items)
    with threadpool_limits(1, "blas"):  # as on the driver, so that sums round identically
        return bytes(dumps([function(item) for item in batch]))


@lru_cache(1)
def _load_job_function(job: Any) -> Any:
    """Deserialize a job's function, once per worker."""
    import ray

    working_directory, shared_paths, function = ray.get(job)
    with suppress(OSError):  # only relative paths need it, and those are checked next
        os.chdir(working_directory)
    for path in shared_paths:
        if not path.exists():
            raise InputError(
                f"the node {socket.gethostname()} cannot access {working_directory / path}"
            )
    return pickle.loads(function)
