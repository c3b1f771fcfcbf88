"""A subprocess for crash and concurrency tests, which commits numbered trainings."""

import itertools
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import polars as pl

from dipinto.core.collection import Collection, Entry
from dipinto.core.config import ProjectConfig
from dipinto.core.detections import CORNERS, Detections
from dipinto.store.project import ProjectStore, Summary


def commit_numbered_training(path, number, collection=None):
    """Commit a training in which every file contains `number`."""
    store = ProjectStore.create_or_open(path)
    with store.lock_for_writing():
        weights = store.cache.get_array("test", f"{number:032}", lambda: np.full(20_000, number))
        row = {"image": "a.jpg", "label": str(number), "score": 1.0} | dict.fromkeys(CORNERS, 0.0)
        store.commit_training(
            Summary(ProjectConfig(seed=number), [], [], []),
            collection or Collection(path.parent, (Entry("a.jpg", (str(number),)),)),
            {"parts": {"weights": np.tile(weights, 2)}},
            Detections.from_dataframe(pl.DataFrame([row])),
        )


def schedule_kill(step):
    """Send SIGKILL to this process before its file system modification number `step`."""
    steps = itertools.count()

    def handle_audit_event(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        is_directory_change = event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir")
        if (is_write or is_directory_change) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(handle_audit_event)


def simulate_crashes(path):
    """Create projects named 0, 1, ..., each from a commit that was killed one step later."""
    for step in itertools.count():
        copy_path = path.parent / str(step)
        if path.exists():
            shutil.copytree(path, copy_path)
        if (child_pid := os.fork()) == 0:
            schedule_kill(step)
            commit_numbered_training(copy_path, 2)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)


def commit_forever(path):
    for number in itertools.count(2):
        commit_numbered_training(path, number)


def acquire_write_lock(path):
    with ProjectStore.open(path).lock_for_writing():
        print("locked", flush=True)
        sys.stdin.read()


def simulate_full_disk(path):
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
    commit_numbered_training(path, 2)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
