"""What the scenarios share. Each is a program that runs with loopback as its only network."""

import logging
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.pipeline.helpers import ROOT

SECRET = "not-for-any-file-or-log"
# A network of its own: fixed ports are free, and nothing can leave. Processes of its own: none outlives it.
_ALONE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
_ALONE += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


def play(name, *arguments):
    """Runs a scenario from a test."""
    if not shutil.which("unshare") or subprocess.run([*_ALONE, "true"]).returncode:
        pytest.skip("needs unshare and ip, and the right to make namespaces")
    command = [sys.executable, "-m", f"tests.pipeline.{name}_scenario", *map(str, arguments)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run([*_ALONE, *command], cwd=ROOT, env=environment, check=True, timeout=3000)


def serve_s3():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    os.environ.update(AWS_ENDPOINT_URL=endpoint, AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY=SECRET)


def holding_the_secret(folder):
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    assert paths
    return [path for path in paths if SECRET.encode() in path.read_bytes()]


def kill_tree(root):
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def local_cluster():
    """cluster/local.sh. Yields a function that submits one of jobs/, and gives its exit status."""
    with subprocess.Popen([ROOT / "cluster/local.sh"], stdout=subprocess.PIPE, text=True) as cluster:
        try:
            client = cluster.stdout.readline().split()[-1]
            shell = ["bash", "-c", 'source "$0" && exec "$@"', client]
            yield lambda job, *arguments: subprocess.run([*shell, ROOT / f"jobs/{job}.sh", *arguments]).returncode
            assert not holding_the_secret(Path(client).parent / "ray")
        finally:
            cluster.terminate()
