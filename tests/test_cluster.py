"""A real Ray head and two worker nodes, which talk to nothing but the loopback address."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub.constants import HF_HOME
from platformdirs import user_cache_path
from polars.testing import assert_frame_equal

import dipinto
from dipinto.core.images import list_image_files, open_image
from dipinto.exports.csv import write_csv
from dipinto.utils.parallel import map_distributed
from dipinto.utils.ray_backend import connect_cluster

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="the extra [ray] is not installed")

LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module", autouse=True)
def private_ray():
    # pytest's temporary directory exceeds the path length limit of a socket.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as directory:
        patch.setenv("RAY_TMPDIR", directory)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # On any system, this has Ray take the loopback address without looking for a route out.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        from ray._private import node, ray_constants

        assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before it was configured"
        # Even with the dashboard and statistics off, this server asks cloud metadata services
        # where it is, and reports to Ray's makers. Tasks don't need it.
        patch.setattr(node.Node, "start_api_server", lambda *_, **__: None)
        yield


@pytest.fixture(scope="module")
def cluster(private_ray):
    from ray.cluster_utils import Cluster

    nodes = Cluster(enable_token_auth=False)
    try:
        nodes.add_node(
            num_cpus=0,
            node_ip_address=LOOPBACK,
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
            _system_config={"health_check_initial_delay_ms": 0, "health_check_period_ms": 500},
        )
        for _ in range(2):
            nodes.add_node(num_cpus=1, node_ip_address=LOOPBACK)
        yield nodes
    finally:
        nodes.shutdown()


@pytest.fixture(scope="module")
def local_detections(demo_project, drawn):
    detections = demo_project.annotate(drawn / "unseen", min_score=0)
    assert len(detections)
    return detections


def make_isolated_environment(cache_home):
    """Return an environment with the user's cached models, but its own output checksums."""
    (cache_home / "dipinto").mkdir(parents=True)
    for path in user_cache_path("dipinto").iterdir():
        if path.name != "outputs":
            (cache_home / "dipinto" / path.name).symlink_to(path)
    return os.environ | {"XDG_CACHE_HOME": str(cache_home), "HF_HOME": HF_HOME}


def test_invalid_address_raises_before_writing(drawn, tmp_path):
    with socket.create_server((LOOPBACK, 0)) as server:
        closed_address = f"{LOOPBACK}:{server.getsockname()[1]}"
    for address, message in (
        (closed_address, f"can't join .* {closed_address}"),
        ("head", "HOST:PORT"),
    ):
        with pytest.raises(dipinto.InputError, match=message):
            dipinto.learn(drawn / "learn" / "captions.csv", tmp_path / "out", cluster=address)
    assert not (tmp_path / "out").exists()


def test_closure_is_serialized_once_and_errors_propagate(cluster):
    serializations = []

    class State:
        def __reduce__(self):
            serializations.append(1)
            return np.arange, (100_000,)

    def raise_input_error(item):
        raise dipinto.InputError(f"not {item}")

    state = State()
    with connect_cluster(cluster.address, []):
        results = list(map_distributed(lambda item: (state[item:], os.getpid()), range(60), ""))
        with pytest.raises(dipinto.InputError, match=r"^not 7$"):
            list(map_distributed(raise_input_error, [7], ""))
        if (driver_only_path := Path(f"/proc/self/task/{os.getpid()}")).exists():
            expect_error = pytest.raises(dipinto.InputError, match="cannot access /proc/self")
            with connect_cluster(cluster.address, [driver_only_path]), expect_error:
                list(map_distributed(abs, [1], ""))
    assert [array[0] for array, _ in results] == list(range(60))
    assert all(array.flags.writeable and worker != os.getpid() for array, worker in results)
    assert serializations == [1]


def test_cluster_annotation_matches_local_output(
    cluster, demo_project, drawn, local_detections, tmp_path
):
    shutil.copytree(drawn / "unseen", tmp_path / "images")
    (tmp_path / "images" / "broken.jpg").write_text("not an image")
    command = ["annotate", demo_project.path, "images", "-o", "cluster.csv", "--min-score", "0"]
    process = subprocess.run(
        [sys.executable, "-m", "dipinto", *command, "--cluster", cluster.address],
        cwd=tmp_path,
        env=make_isolated_environment(tmp_path / "cache"),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert "broken.jpg" in process.stderr
    write_csv(local_detections, tmp_path / "local.csv")
    assert (tmp_path / "cluster.csv").read_text() == (tmp_path / "local.csv").read_text()


def test_cluster_training_matches_local_training(cluster, demo_project, drawn, tmp_path):
    shutil.copytree(demo_project.path, tmp_path / "project")
    # The workers recompute two cache entries of each kind. All entries would take minutes.
    kind_directories = (tmp_path / "project" / "cache").iterdir()
    removed_paths = [
        entry for kind in kind_directories for entry in sorted(kind.rglob("*.npy"))[:2]
    ]
    for entry in removed_paths:
        entry.unlink()
    project = dipinto.learn(
        drawn / "learn" / "captions.csv",
        tmp_path / "project",
        names=drawn / "names.txt",
        method=demo_project.summary.config.method,
        cluster=cluster.address,
    )
    assert removed_paths and all(entry.exists() for entry in removed_paths)
    assert project.outcomes == demo_project.outcomes
    assert_frame_equal(
        project.annotate(min_score=0).table, demo_project.annotate(min_score=0).table
    )


def test_tasks_of_a_killed_node_are_retried(
    cluster, demo_project, drawn, local_detections, tmp_path
):
    node = next(iter(cluster.worker_nodes))
    node_id, marker_path = node.node_id, tmp_path / "stalled"

    def load_image(path):
        import ray

        if ray.get_runtime_context().get_node_id() == node_id:
            marker_path.touch()
            time.sleep(600)
        while not marker_path.exists():  # otherwise one node might run every task
            time.sleep(0.05)
        return open_image(path, path.relative_to(drawn / "unseen").as_posix())

    def kill_node():
        deadline = time.monotonic() + 120
        while not marker_path.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        was_busy = marker_path.exists()
        marker_path.touch()
        cluster.remove_node(node, allow_graceful=False)
        return was_busy

    with connect_cluster(cluster.address, []), ThreadPoolExecutor(1) as pool:
        kill_result = pool.submit(kill_node)
        detections = demo_project._annotator.annotate(
            list_image_files(drawn / "unseen"), load_image, 0
        )
    assert kill_result.result()
    assert_frame_equal(detections.table, local_detections.table, check_exact=True)
