"""The executor that runs functions as Ray tasks, in Ray Data's actor pools, or on Ray Train."""

import logging
import os
import pickle
import socket
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from rise_ray.config import ClusterSettings
from rise_ray.inputs import InputError
from rise_ray.pipeline.execution.autoscaling import ONE_CPU, ClusterResources, get_model_requirement, get_resources
from rise_ray.pipeline.execution.cluster import Cluster, redirect_ray_logger
from rise_ray.pipeline.execution.executor import ActorPoolSpec, Executor, PoolChain, TrainingCallback
from rise_ray.pipeline.failures import TaskFailure, call_capturing_errors
from rise_ray.vlm.job import Job

logger = logging.getLogger(__name__)

MAX_RETRIES = 2  # of a task whose process died: enough for lost spot nodes, and an end to one that kills every worker
QUEUED_TASKS_PER_CPU = 4  # keeps workers busy without holding every input in the object store
RESOURCE_POLL_SECONDS = 5.0
WORKER_DIED = "its worker died on every attempt: see the log for lack of memory, lost nodes or GPU faults"


@dataclass(frozen=True)
class ActorPoolSize:
    initial_actors: int
    """As many as the cluster has resources for."""
    max_actors: int
    """The pool grows towards this while all its actors are busy."""
    cpus: float
    gpus: float
    threads: int


type SizedPools = list[tuple[Sequence[ActorPoolSpec], ActorPoolSize]]


@dataclass(frozen=True)
class RayExecutor(Executor):
    cluster: Cluster
    shared_path: str | None = None
    """A local file that every worker must see before it works, so that no output lands on another disk."""

    def map_tasks[Input](
        self, function: Callable[[Input], Any], inputs: Sequence[Input]
    ) -> Iterator[tuple[Input, Any]]:
        with self.cluster.require_resources(ONE_CPU) as resources:
            import ray

            remote_function = ray.remote(num_cpus=1, max_retries=MAX_RETRIES)(_call_on_worker)
            pending = list(reversed(inputs))
            running: dict[Any, Input] = {}
            poll_time = time.monotonic()
            while pending or running:
                if time.monotonic() - poll_time > RESOURCE_POLL_SECONDS:  # queued tasks make an autoscaler add nodes
                    resources = get_resources()
                    poll_time = time.monotonic()
                while pending and len(running) < QUEUED_TASKS_PER_CPU * max(resources.cpus, 1):
                    value = pending.pop()
                    running[remote_function.remote(function, value, 1, self.shared_path)] = value
                for reference in ray.wait(list(running), timeout=RESOURCE_POLL_SECONDS)[0]:
                    try:
                        result = ray.get(reference)
                    except _get_worker_loss_errors():
                        result = TaskFailure(WORKER_DIED, traceback=traceback.format_exc())
                    yield running.pop(reference), result

    def map_actors[Input](
        self, pools: Sequence[ActorPoolSpec], inputs: Sequence[Input], settings: ClusterSettings
    ) -> Iterator[tuple[Input, Any]]:
        if len(inputs) == 1 and not pools[0].uses_gpu:
            # One input cannot be spread, and Ray Data's own start takes longer than a window's tracking.
            yield from self.map_tasks(PoolChain(pools, "cpu"), inputs)
            return
        requirement = get_model_requirement(settings) if pools[0].uses_gpu else ONE_CPU
        pending = dict(enumerate(inputs))
        resource_per_actor = 0.0

        def get_demand() -> float:
            return resource_per_actor * min(len(pending), settings.max_actors or len(pending))

        with self.cluster.require_resources(requirement, get_demand):
            # Only attempts that finish nothing count, so that a night of lost spot nodes fails no task.
            attempt_count = 0
            while pending and attempt_count <= MAX_RETRIES:
                attempt_count += 1
                sized_pools = size_pools(pools, len(pending), get_resources(), settings)
                first_size = sized_pools[0][1]
                resource_per_actor = first_size.gpus if requirement.resource_name == "GPU" else first_size.cpus
                for index, result in _stream_through_pools(pending, sized_pools, self.shared_path):
                    attempt_count = 1
                    yield pending.pop(index), result
        yield from ((value, TaskFailure(WORKER_DIED)) for value in pending.values())

    def run_training(self, job: Job, settings: ClusterSettings, callback: TrainingCallback) -> TaskFailure | None:
        from rise_ray.pipeline.execution.ray_train import train_with_restarts

        return train_with_restarts(self, job, settings, callback)

    @contextmanager
    def open_channel[Message](self, receive: Callable[[Message], None]) -> Iterator[Callable[[Message], None]]:
        self.cluster.start()
        import ray
        from ray.util.queue import Queue

        node_id = ray.get_runtime_context().get_node_id()
        queue = Queue(actor_options={"num_cpus": 0, "label_selector": {"ray.io/node-id": node_id}})

        def drain_queue() -> None:
            while (message := queue.get()) is not None:
                receive(message)

        thread = threading.Thread(target=drain_queue, daemon=True)
        thread.start()
        try:
            yield queue.put
        finally:
            queue.put(None)
            thread.join()
            queue.shutdown(force=True)


def size_pools(
    pools: Sequence[ActorPoolSpec], input_count: int, resources: ClusterResources, settings: ClusterSettings
) -> SizedPools:
    """Return each kind of actor, with the pools that it serves.

    Pools on CPUs share their actors. With actors of their own, the first could take every CPU and starve the next.
    """
    max_actors = min(input_count, settings.max_actors or input_count)
    is_on_gpus = pools[0].uses_gpu and (settings.require_gpus or resources.gpus > 0)
    capacity = resources.gpus * int(1 / settings.gpus_per_actor) if is_on_gpus else resources.cpus
    actor_count = max(1, min(max_actors, capacity))
    threads = max(1, min(resources.cpus // actor_count, resources.node_cpus))
    if not is_on_gpus:
        return [(pools, ActorPoolSize(actor_count, max_actors, 1, 0, threads))]
    # An actor on a GPU requests no CPU, since other actors may have taken those of its node.
    sized_pools: SizedPools = [(pools[:1], ActorPoolSize(actor_count, max_actors, 0, settings.gpus_per_actor, threads))]
    if pools[1:]:
        sized_pools.append((pools[1:], ActorPoolSize(1, max_actors, 1, 0, 1)))
    return sized_pools


def check_shared_path(shared_path: str | None) -> None:
    """Call it on a worker."""
    if shared_path and not os.path.exists(shared_path):
        raise InputError(
            f"{os.path.dirname(shared_path)}: the node {socket.gethostname()} cannot see this directory: "
            "use s3:// or a disk that all nodes share"
        )


def _stream_through_pools(
    inputs: Mapping[int, Any], sized_pools: SizedPools, shared_path: str | None
) -> Iterator[tuple[int, Any]]:
    """Omits each input whose actor died, for the caller to retry.

    Ray Data replaces an actor that dies at work. One that dies while it starts ends the whole stream.
    """
    import ray.data

    redirect_ray_logger("ray.data")
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    rows = [{"index": index, "value": pickle.dumps(value)} for index, value in inputs.items()]
    dataset: Any = ray.data.from_items(rows, override_num_blocks=len(rows))
    dataset.context.enable_progress_bars = False
    dataset.context.print_on_execution_start = False
    dataset.context.execution_no_progress_timeout_s = -1  # one window can take hours on a CPU
    dataset.context.max_errored_blocks = -1
    # By default a pool grows only once inputs queue in its actors, which here they never do.
    dataset.context.autoscaling_config.actor_pool_util_upscaling_threshold = 1.0
    for pools, size in sized_pools:
        dataset = dataset.map(
            _PoolActor,
            fn_constructor_args=(pools, size, shared_path),
            compute=ray.data.ActorPoolStrategy(
                min_size=1, initial_size=size.initial_actors, max_size=size.max_actors, max_tasks_in_flight_per_actor=1
            ),
            num_cpus=size.cpus,
            num_gpus=size.gpus,
            max_restarts=0,  # by default Ray retries for ever an input that kills its actor
        )
    try:
        for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            yield from ((row["index"], pickle.loads(row["value"])) for row in batch.to_pylist())
    except _get_worker_loss_errors():
        logger.debug("Ray Data stopped after losing a worker", exc_info=True)


def _get_worker_loss_errors() -> tuple[type[Exception], ...]:
    from ray import exceptions

    return (
        exceptions.RayActorError,
        exceptions.WorkerCrashedError,
        exceptions.NodeDiedError,
        exceptions.LocalRayletDiedError,
        exceptions.OutOfMemoryError,
        exceptions.ObjectLostError,
    )


class _PoolActor:
    def __init__(self, pools: Sequence[ActorPoolSpec], size: ActorPoolSize, shared_path: str | None) -> None:
        function = partial(_exit_on_gpu_fault, PoolChain(pools, "cuda" if size.gpus else "cpu"))
        self._call = partial(_call_on_worker, function, threads=size.threads, shared_path=shared_path)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        value = pickle.loads(row["value"])
        result = value if isinstance(value, TaskFailure) else self._call(value)
        return {"index": row["index"], "value": pickle.dumps(result)}


def _exit_on_gpu_fault(function: Callable[[Any], Any], value: Any) -> Any:
    """A CUDA error persists in its process, which would then take every other input and fail each at once."""
    try:
        return function(value)
    except Exception as error:
        if "torch" in sys.modules and isinstance(error, sys.modules["torch"].AcceleratorError):
            traceback.print_exc()
            os._exit(1)
        raise


def _call_on_worker(function: Callable[[Any], Any], value: Any, threads: int, shared_path: str | None) -> Any:
    if failure := call_capturing_errors(check_shared_path, shared_path):
        return failure
    os.environ.update(OMP_NUM_THREADS=str(threads), OPENCV_FOR_THREADS_NUM=str(threads))
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch's tensors save page faults on a CPU
    if "torch" in sys.modules:  # then it has read the variable already
        sys.modules["torch"].set_num_threads(threads)
    return call_capturing_errors(function, value)
