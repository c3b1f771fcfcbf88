"""The commands of docs/cluster.md, on the loopback address, with Ray's token authentication."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="the extra [ray] is not installed")

MANUAL_PATH = Path(__file__).parents[1] / "docs" / "cluster.md"
FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "format-1" / "graph"
# Ray's command line without its API server, which queries cloud metadata services.
RUN_RAY = """
from ray._private import node, ray_constants
from ray.scripts.scripts import main
assert not ray_constants.ENABLE_RAY_CLUSTER
node.Node.start_api_server = lambda *_, **__: None
main()
"""
PROGRAMS = {"ray": [sys.executable, "-c", RUN_RAY], "dipinto": [sys.executable, "-m", "dipinto"]}


def read_commands(port):
    """Return the argument lists of the manual's `ray` and `dipinto` commands."""
    text = MANUAL_PATH.read_text().replace("HEAD:", "127.0.0.1:").replace("6379", str(port))
    lines = re.findall(r"^(ray|dipinto) (.*--.*)$", text, re.MULTILINE)
    return [PROGRAMS[name] + shlex.split(arguments, comments=True) for name, arguments in lines]


def test_documented_commands_annotate_on_a_cluster(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    # In loopback mode, `ray start` refuses a second node. test_cluster.py has several, and `learn`.
    generate_token, start_head, _, _, annotate = read_commands(port)
    shutil.copytree(FIXTURE_DIRECTORY / "project", tmp_path / "vases")
    shutil.copytree(FIXTURE_DIRECTORY / "unseen", tmp_path / "photos")

    with ExitStack() as stack:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")} | {
            "HOME": str(tmp_path),  # for the token
            "PYTHONUNBUFFERED": "1",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # selects the loopback address
            # pytest's temporary directory exceeds the path length limit of a socket.
            "RAY_TMPDIR": stack.enter_context(tempfile.TemporaryDirectory()),
        }
        options = {"cwd": tmp_path, "env": environment, "text": True, "stdout": subprocess.PIPE}
        subprocess.run(generate_token, check=True, **options)
        # With --block, the node ends with its process. `ray stop` would end every local node.
        arguments = [*start_head, "--block", "--num-cpus=1"]
        head = stack.enter_context(subprocess.Popen(arguments, **options))
        stack.callback(head.terminate)
        assert any("Ray runtime started" in line for line in head.stdout)
        subprocess.run(annotate, check=True, **options)

        (tmp_path / ".ray" / "auth_token").unlink()
        process = subprocess.run(annotate, stderr=subprocess.PIPE, **options)
        assert process.returncode == 2
        assert "ray get-auth-token" in process.stderr

    expected = pl.read_csv(FIXTURE_DIRECTORY / "expected-unseen.csv")
    actual = pl.read_csv(tmp_path / "found.csv")
    assert sorted(actual["label"]) == sorted(expected["label"])
