"""Fixtures for every test. This file needs only pytest, so that the GPU tests also run where Ray is absent."""

import os
import socket
import uuid
from importlib.util import find_spec
from pathlib import Path

import pytest

if find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
    settings.load_profile("seeded")

with socket.create_server(("127.0.0.1", 0)) as _probe:
    S3_PORT = _probe.getsockname()[1]

# Set before any Ray starts, so that its workers inherit them. Without credentials, S3 clients ask the cloud's
# metadata address for some.
os.environ.update(
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{S3_PORT}",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test-secret-key",
    AWS_DEFAULT_REGION="us-east-1",
)
# Tests must never join a cluster of the developer's.
os.environ.pop("RAY_ADDRESS", None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` runs two halves side by side, so that each builds its costly fixtures once."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("pipeline" if item.path.parent.name == "pipeline" else "others"))


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip(f"needs the outside data in {folder}")
    return folder


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    """Each of torch's devices. `pytest -k cuda` runs the GPU tests alone."""
    if request.param == "cuda":
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
    return request.param


@pytest.fixture(scope="session")
def cluster():
    """One private Ray for the whole session. Any other `Cluster` in this process uses it, and leaves it running."""
    from rise_ray.pipeline.execution.cluster import Cluster

    with Cluster("local", cpus=2) as started:
        started.start()
        yield started


@pytest.fixture
def in_process(monkeypatch):
    """Every `api` function and `cli.app` command of the test uses the in-process executor."""
    from rise_ray import api
    from rise_ray.pipeline.session import open_executor

    monkeypatch.setattr(api, "open_executor", lambda address, *arguments: open_executor("in-process", *arguments))


@pytest.fixture
def no_workers(monkeypatch):
    """Fails the test if any task is sent to a worker, and so if Ray would be started."""
    from rise_ray.pipeline.execution.cluster import Cluster
    from rise_ray.pipeline.execution.executor import InProcessExecutor

    for owner, name in ((Cluster, "start"), (InProcessExecutor, "map_tasks"), (InProcessExecutor, "run_training")):
        monkeypatch.setattr(owner, name, lambda *_: pytest.fail("a task was sent to a worker"))


@pytest.fixture(scope="session")
def s3_server():
    """A real S3 server on loopback, at AWS_ENDPOINT_URL."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", S3_PORT, verbose=False)
    server.start()
    yield os.environ["AWS_ENDPOINT_URL"]
    server.stop()


@pytest.fixture
def s3(s3_server):
    """The URL of a new, empty bucket."""
    from rise_ray.storage import files

    bucket = f"s3://{uuid.uuid4().hex}"
    files.filesystem(bucket).mkdir(bucket)
    return bucket
