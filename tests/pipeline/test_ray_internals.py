"""The contract with the private names of Ray that `ray_internals` uses, and the start of a local instance."""

import inspect
import subprocess
import sys

import pytest
from ray._private import ray_constants
from ray._private.node import Node

from rise_ray.pipeline.execution import ray_internals
from tests.pipeline.helpers import manifests, options

# Ray's own timeout, raised where Ray raises it: after the node's processes have started.
FAILING_START = """
import sys, psutil, ray._private.node, ray._private.ray_constants as constants
from rise_ray import cli
start, failures = ray._private.node.Node.start_ray_processes, [None] * int(sys.argv.pop(1))
def start_and_time_out(node):
    start(node)
    if failures:
        failures.pop()
        raise Exception("The current node timed out during startup. This could happen because...")
ray._private.node.Node.start_ray_processes = start_and_time_out
flag = constants.ENABLE_RAY_CLUSTER
try:
    cli.main()
finally:
    names = {child.name() for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE}
    assert constants.ENABLE_RAY_CLUSTER == flag and not names & {"gcs_server", "raylet"}, names
"""


def test_private_names_exist():
    for name in ray_internals.UNNEEDED_PROCESS_STARTERS:
        assert f"self.{name}(" in inspect.getsource(Node)
    assert "check_alive" in inspect.signature(Node.kill_all_processes).parameters
    assert "self.all_processes" in inspect.getsource(Node.__init__)
    assert isinstance(ray_constants.ENABLE_RAY_CLUSTER, bool)
    assert not ray_internals.is_worker_startup_timeout(OSError())
    assert not ray_internals.is_worker_health_failure(OSError())


def test_autoscaler_state_can_be_read(cluster):
    assert not ray_internals.is_autoscaler_enabled()
    state = ray_internals.get_autoscaling_state()
    assert (state.last_seen_cluster_resource_state_version, list(state.infeasible_gang_resource_requests)) == (0, [])


@pytest.mark.parametrize(("failure_count", "expected_status"), [(1, 0), (2, 1)])
def test_start_timeout_is_retried_and_then_reported_in_one_line(scenes, tmp_path, failure_count, expected_status):
    arguments = [str(failure_count), "segment", manifests(scenes)[0], "--out", tmp_path, *options()]
    result = subprocess.run(
        [sys.executable, "-c", FAILING_START, *arguments], capture_output=True, text=True, timeout=300
    )
    assert result.returncode == expected_status, result.stderr
    assert "Traceback" not in result.stderr
    assert result.stderr.count("trying again") == 1
    assert result.stderr.splitlines()[-1].startswith("Error: Ray did not start") == bool(expected_status)
    assert "Traceback" in next(tmp_path.glob("logs/*.log")).read_text()
