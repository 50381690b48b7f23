"""Every use of Ray's private names. `tests/pipeline/test_ray_internals.py` checks each against the installed Ray."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node

UNNEEDED_PROCESS_STARTERS = ("start_api_server", "start_monitor", "start_log_monitor")
"""`ray.init` has no option to skip these three processes, which take seconds to start and stop. The first runs even
without a dashboard, to ask three clouds' metadata addresses who hosts it."""


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Apply the environment's `RAY_` variables, some of which Ray read when it was imported."""
    with patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        ray._raylet.Config.initialize("")  # type: ignore[attr-defined]
        yield


@contextmanager
def start_minimal_node() -> Iterator[None]:
    """Wrap a local `ray.init`. If that fails, end the processes that it started, which `ray.shutdown` would not."""
    nodes: list[Node] = []

    def initialize_node(node: Node, *arguments: Any, **options: Any) -> None:
        nodes.append(node)
        original_initializer(node, *arguments, **options)

    original_initializer = Node.__init__
    starters: dict[str, Any] = dict.fromkeys(UNNEEDED_PROCESS_STARTERS, lambda *_, **__: None)
    try:
        with patch.multiple(Node, __init__=initialize_node, **starters):
            yield
    except BaseException:
        for node in nodes:
            if getattr(node, "all_processes", None):
                node.kill_all_processes(check_alive=False)
        raise


def is_autoscaler_enabled() -> bool:
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    return is_autoscaler_v2(fetch_from_server=True)


def get_autoscaling_state() -> Any:
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
    from ray.experimental.internal_kv import internal_kv_get_gcs_client

    return GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status()).autoscaling_state


def is_worker_startup_timeout(error: Exception) -> bool:
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    return isinstance(error, WorkerGroupStartupTimeoutError)


def is_worker_health_failure(error: Exception) -> bool:
    from ray.train.v2._internal.exceptions import WorkerHealthCheckFailedError

    return isinstance(error, WorkerHealthCheckFailedError)
