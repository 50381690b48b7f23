"""The resources that a cluster has, and requests to its autoscaler for more. Ray must be connected.

Ray does not tell a driver how far a cluster may grow. So a requirement is submitted to the autoscaler, which either
satisfies it or reports it as infeasible.
"""

import logging
import math
import time
from dataclasses import dataclass
from typing import Any, Literal

from rise_ray.config import ClusterSettings
from rise_ray.pipeline.progress import LOG_INTERVAL_SECONDS

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
AUTOSCALER_TIMEOUT_SECONDS = 300.0  # without a report, after which it counts as dead: it reports every five seconds


@dataclass(frozen=True)
class ClusterResources:
    cpus: int
    gpus: int
    node_cpus: int
    """Of the largest node."""


@dataclass(frozen=True)
class ResourceRequirement:
    """The minimum that some work can start with."""

    resource_name: Literal["CPU", "GPU"]
    count: int
    error_message: str
    """For a cluster that cannot satisfy it."""

    def is_satisfied(self) -> bool:
        import ray

        return bool(ray.cluster_resources().get(self.resource_name, 0) >= self.count)


ONE_CPU = ResourceRequirement(
    "CPU", 1, "the cluster has no CPU for work, and no autoscaler can add one: add a worker node"
)
ONE_GPU = ResourceRequirement(
    "GPU",
    1,
    "cluster.require_gpus: the cluster has no GPU, and no autoscaler can add one: add a GPU node, "
    "use --preset cpu, or --set cluster.require_gpus=false",
)


def get_model_requirement(settings: ClusterSettings) -> ResourceRequirement:
    return ONE_GPU if settings.require_gpus else ONE_CPU


def get_resources() -> ClusterResources:
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus = [int(node.get("CPU", 0)) for node in nodes]
    return ClusterResources(sum(cpus), sum(int(node.get("GPU", 0)) for node in nodes), max(cpus))


def wait_for_resources(requirement: ResourceRequirement) -> bool:
    """Wait for as long as the autoscaler tries, as when no spot machine is free. False if it cannot, or is absent."""
    if requirement.is_satisfied():
        return True
    import ray

    from rise_ray.pipeline.execution import ray_internals

    if not ray_internals.is_autoscaler_enabled():
        return False
    group = ray.util.placement_group([{requirement.resource_name: 1}] * requirement.count)
    start_time = report_time = next_log_time = time.monotonic()
    version = 0
    try:
        while not requirement.is_satisfied():
            state = ray_internals.get_autoscaling_state()
            now = time.monotonic()
            if state.last_seen_cluster_resource_state_version != version:
                report_time = now
                version = state.last_seen_cluster_resource_state_version
            is_infeasible = any(
                group.id.hex() in request.details for request in state.infeasible_gang_resource_requests
            )
            if is_infeasible or now - report_time > AUTOSCALER_TIMEOUT_SECONDS:
                return False
            if now >= next_log_time:
                next_log_time = now + LOG_INTERVAL_SECONDS
                amount = f"{requirement.count} {requirement.resource_name}"
                logger.info(
                    "Waiting for the autoscaler to give the cluster %s: %.0f s so far", amount, now - start_time
                )
            time.sleep(POLL_SECONDS)
        return True
    finally:
        ray.util.remove_placement_group(group)


class AutoscalerRequest:
    """Empty tasks that wait for resources, so that an autoscaler adds as many as it can.

    Ray Data requests twice what it has, all or nothing. So on its own, a cluster at over half its limit never grows.
    """

    def __init__(self) -> None:
        self._tasks: list[Any] = []

    def update_resource_request(self, resource_name: str, target_count: float) -> None:
        """Request `target_count` units of `resource_name`, at most doubling the cluster's current total."""
        import ray

        from rise_ray.pipeline.execution import ray_internals

        current_count = int(ray.cluster_resources().get(resource_name, 0))
        missing_count = max(0, math.ceil(target_count) - current_count)
        request_count = min(missing_count, current_count) if ray_internals.is_autoscaler_enabled() else 0
        pending = ray.wait(self._tasks, num_returns=len(self._tasks), timeout=0)[1] if self._tasks else []
        for task in pending[request_count:]:
            ray.cancel(task)
        probe = ray.remote(num_cpus=int(resource_name == "CPU"), num_gpus=int(resource_name == "GPU"))(lambda: None)
        self._tasks = pending[:request_count] + [probe.remote() for _ in range(request_count - len(pending))]
