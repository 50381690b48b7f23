"""The Ray cluster that a command uses: the one that the user names, or a local instance on loopback."""

import logging
import os
import secrets
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from rise_ray.inputs import InputError
from rise_ray.pipeline.execution.autoscaling import (
    AutoscalerRequest,
    ClusterResources,
    ResourceRequirement,
    get_resources,
    wait_for_resources,
)
from rise_ray.storage.watchdog import run_watchdog

logger = logging.getLogger(__name__)

LOCAL_ADDRESS = "local"
NODE_LOSS_TIMEOUT_SECONDS = 600.0  # for a cluster without an autoscaler that has lost every node that could do the work
WATCHDOG_INTERVAL_SECONDS = 5.0
START_ATTEMPT_COUNT = 2
_AUTH_TOKEN = secrets.token_hex(32)  # Ray reads its token once in a process
_WORKER_VARIABLES = {"OPENBLAS_NUM_THREADS": "1"}  # NumPy reads it on import, before a worker knows its thread count
_STORAGE_VARIABLE_NAMES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION")


def is_in_job() -> bool:
    """Whether the Jobs API started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def resolve_address(address: str | None) -> str:
    """The Jobs API sets RAY_ADDRESS for its drivers."""
    return address or os.environ.get("RAY_ADDRESS") or LOCAL_ADDRESS


class Cluster:
    """Starts or joins Ray only when `start` is first called, so that a run with nothing to do never waits for it.

    A process that is already connected to Ray stays on that cluster, and stays connected afterwards.
    """

    def __init__(self, address: str | None = None, cpus: int | None = None) -> None:
        """`cpus` limits a local instance, which otherwise takes the whole machine."""
        self.address = resolve_address(address)
        self._cpus = cpus
        self._exit_stack = ExitStack()
        self._requirement: ResourceRequirement | None = None
        self._satisfied_time = 0.0
        self._get_demand: Callable[[], float] = float
        self._autoscaler_request = AutoscalerRequest()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._exit_stack.__exit__(*error)

    def start(self) -> ClusterResources:
        import ray

        if not ray.is_initialized():
            if self.address == LOCAL_ADDRESS:
                self._exit_stack.enter_context(_start_local_ray(self._cpus))
            else:
                self._exit_stack.enter_context(_connect_to_ray(self.address))
                self._exit_stack.enter_context(run_watchdog(self._maintain_resources, WATCHDOG_INTERVAL_SECONDS))
        return get_resources()

    @contextmanager
    def require_resources(
        self, requirement: ResourceRequirement, get_demand: Callable[[], float] = float
    ) -> Iterator[ClusterResources]:
        """Wait until `requirement` is satisfied. If the cluster then loses those resources for good, the block raises.

        `get_demand` returns how much of the resource the remaining work could use.
        """
        self.start()
        if not wait_for_resources(requirement):
            raise InputError(requirement.error_message)
        self._satisfied_time = time.monotonic()
        self._requirement = requirement
        self._get_demand = get_demand
        try:
            yield get_resources()
        finally:
            self._requirement = None

    def wait_for_recovery(self) -> ClusterResources:
        """Within `require_resources`, wait until the requirement is satisfied again after a node was lost."""
        while self._requirement and not wait_for_resources(self._requirement):
            self.check_requirement()
            time.sleep(WATCHDOG_INTERVAL_SECONDS)
        return get_resources()

    def check_requirement(self) -> None:
        requirement = self._requirement
        waited_seconds = time.monotonic() - self._satisfied_time
        has_timed_out = waited_seconds > NODE_LOSS_TIMEOUT_SECONDS
        if requirement is None or requirement.is_satisfied() or (has_timed_out and wait_for_resources(requirement)):
            self._satisfied_time = time.monotonic()
        elif has_timed_out:
            raise ConnectionError(
                f"the cluster has lost the {requirement.resource_name}s that this stage needs, and none came back in "
                f"{NODE_LOSS_TIMEOUT_SECONDS:g} s: add a worker node, and run the same command again"
            )
        elif waited_seconds < 2 * WATCHDOG_INTERVAL_SECONDS:
            logger.info(
                "The cluster has lost the %ss that this stage needs: waiting for a node", requirement.resource_name
            )

    def _maintain_resources(self) -> None:
        if requirement := self._requirement:
            self._autoscaler_request.update_resource_request(requirement.resource_name, self._get_demand())
        else:
            self._autoscaler_request.update_resource_request("CPU", 0)
        self.check_requirement()


class _RayLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logger.debug("%s: %s", record.name, record.getMessage(), exc_info=record.exc_info)


def redirect_ray_logger(name: str) -> None:
    """Send the warnings and errors of Ray's logger `name` to the run's log file, in place of the terminal."""
    ray_logger = logging.getLogger(name)
    ray_logger.handlers = [_RayLogHandler()]
    ray_logger.propagate = False
    ray_logger.setLevel(logging.WARNING)


@contextmanager
def set_environment(variables: Mapping[str, str]) -> Iterator[None]:
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(previous)


@contextmanager
def _connect_to_ray(address: str) -> Iterator[None]:
    import ray

    if "://" in address:
        raise InputError(
            f"{address}: is the address of Ray's dashboard or of Ray Client, on which Ray Data cannot run: submit a "
            "job to it, give --address HOST:6379 on a node of the cluster, or --address local for a local instance"
        )
    # Secrets are left out, since Ray logs a runtime environment. A job has brought its own.
    variables = _WORKER_VARIABLES | {name: os.environ[name] for name in _STORAGE_VARIABLE_NAMES if name in os.environ}
    try:
        ray.init(address, logging_level=logging.WARNING, runtime_env=None if is_in_job() else {"env_vars": variables})
    except ConnectionError as error:
        raise InputError(f"--address {address}: cannot be joined (omit it for a local instance): {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _start_local_ray(cpus: int | None) -> Iterator[None]:
    """An instance that listens on loopback alone, rejects other users of the machine, and contacts no other host."""
    import ray

    from rise_ray.pipeline.execution import ray_internals

    # Ray Train asks the dashboard whether its job still runs. This instance has none, and another cluster's, at the
    # usual port, would say no. So it is sent to a port that is bound and refuses all connections.
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        variables = {
            "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{closed_port.getsockname()[1]}",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": _AUTH_TOKEN,
        }
        with set_environment(variables), ray_internals.restrict_to_loopback():
            try:
                _initialize_with_retries(cpus)
                yield
            finally:
                ray.shutdown()


def _initialize_with_retries(cpus: int | None) -> None:
    import ray

    from rise_ray.pipeline.execution import ray_internals

    for attempt in range(1, START_ATTEMPT_COUNT + 1):
        try:
            # Workers inherit their variables. With a runtime environment, Ray would start each of them twice.
            with ray_internals.start_minimal_node(), set_environment(_WORKER_VARIABLES):
                ray.init(
                    LOCAL_ADDRESS,
                    num_cpus=cpus,
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.WARNING,
                )
            return
        except Exception as error:  # Ray raises a bare Exception when its node times out
            logger.debug("ray.init failed", exc_info=True)
            cause = f"{str(error).strip().partition('\n')[0].partition('. ')[0]:.200}"
            ray.shutdown()
            if attempt == START_ATTEMPT_COUNT:
                raise ConnectionError(
                    f"Ray did not start in {attempt} attempts ({cause}): run the command again when this machine is "
                    "less busy, or use --address in-process"
                ) from None
            logger.info("Ray did not start (%s): trying again", cause)
