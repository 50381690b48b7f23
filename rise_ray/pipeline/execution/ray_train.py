"""One training job on Ray Train: its workers, their rendezvous and their restarts."""

import ipaddress
import logging
import os
import signal
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import ray
import ray.train
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.config import FailureConfig, LoggingConfig, RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from rise_ray.config import ClusterSettings
from rise_ray.inputs import InputError
from rise_ray.pipeline.execution import ray_internals
from rise_ray.pipeline.execution.autoscaling import ResourceRequirement, get_model_requirement
from rise_ray.pipeline.execution.cluster import Cluster, set_environment
from rise_ray.pipeline.execution.executor import TrainingCallback
from rise_ray.pipeline.execution.ray_executor import MAX_RETRIES, RayExecutor, check_shared_path
from rise_ray.pipeline.failures import TaskFailure
from rise_ray.storage import files
from rise_ray.vlm.job import Job

logger = logging.getLogger(__name__)

# For a worker that is behind, as while its node downloads the weights. NCCL would give it 5 or 10 minutes.
COLLECTIVE_TIMEOUT = timedelta(hours=1)
# The end is detected sooner, and no process starts to send workers preemption notices that they do not read.
_DEFAULT_VARIABLES = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5", "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0"}


class _SharedGpuBackend(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see the node's other GPUs to copy between them


class _LoopbackBackendConfig(BackendConfig):
    """`TorchTrainer` would open its rendezvous port on every interface, even for a single worker."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpuBackend


def train_with_restarts(
    executor: RayExecutor, job: Job, settings: ClusterSettings, callback: TrainingCallback
) -> TaskFailure | None:
    """Restart failed workers for as long as they write new checkpoints. An `InputError` is raised at once."""
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    cluster = executor.cluster
    # `ray.train.report` would block each step until the controller's next poll, so progress has its own channel.
    with cluster.require_resources(_get_requirement(job, cluster, settings)), executor.open_channel(callback) as send:
        failure_count = 0
        checkpoints = _list_checkpoint_stamps(job)
        are_resources_in_use = False
        while True:
            resources = cluster.wait_for_recovery()  # for each start, so that training uses the GPUs that remain
            gpus = int(ray.available_resources().get("GPU", 0)) if are_resources_in_use else resources.gpus
            worker_count = job.train.workers or max(1, min(gpus, job.train.clips_per_step))
            threads = max(1, min(resources.cpus // worker_count, resources.node_cpus))
            config = {"job": job, "callback": send, "threads": threads, "shared_path": executor.shared_path}
            errors = _fit_once(config, ScalingConfig(num_workers=worker_count, use_gpu=resources.gpus > 0), job.scratch)
            if not errors:
                return None
            if are_resources_in_use := ray_internals.is_worker_startup_timeout(errors[0]):
                callback(f"waiting for {'GPUs' if resources.gpus else 'CPUs'} that other work holds")
                continue
            if input_error := next((error for error in errors if isinstance(error, InputError)), None):
                raise InputError(str(input_error))
            cause = f"{type(errors[0]).__name__}: {' '.join(str(errors[0]).split()):.300}"
            if ray_internals.is_worker_health_failure(errors[0]):
                cause = "a worker died: see the log for lack of memory or lost nodes"
            current_checkpoints = _list_checkpoint_stamps(job)
            failure_count = failure_count + 1 if current_checkpoints == checkpoints else 1
            checkpoints = current_checkpoints
            if failure_count > MAX_RETRIES:
                return TaskFailure(cause)
            callback(f"starting again after {cause}")


def _get_requirement(job: Job, cluster: Cluster, settings: ClusterSettings) -> ResourceRequirement:
    if not (worker_count := job.train.workers):
        return get_model_requirement(settings)
    name: Any = "GPU" if settings.require_gpus or cluster.start().gpus else "CPU"
    message = f"train.workers: is {worker_count}, but the cluster can have only fewer {name}s than that: lower it"
    return ResourceRequirement(name, worker_count, message)


def _fit_once(config: dict[str, Any], scaling: ScalingConfig, storage_path: str) -> list[Exception]:
    """Return the errors that ended the attempt early."""
    is_remote = files.is_remote(storage_path)
    run_config: Any = RunConfig(
        name=uuid.uuid4().hex,  # Ray Train would resume whatever it finds under an earlier name
        storage_path=storage_path.removeprefix("s3://"),
        storage_filesystem=PyFileSystem(FSSpecHandler(files.filesystem(storage_path))) if is_remote else None,
        failure_config=FailureConfig(controller_failure_limit=0),
        logging_config=LoggingConfig("CRITICAL"),
    )
    trainer = DataParallelTrainer(
        _train_on_worker,
        train_loop_config=config,
        backend_config=_LoopbackBackendConfig(),
        scaling_config=scaling,
        run_config=run_config,
    )
    variables = {name: os.environ.get(name, value) for name, value in _DEFAULT_VARIABLES.items()}
    try:
        with set_environment(variables), _preserve_interrupt_handler():
            trainer.fit()
    except ray.train.TrainingFailedError as error:
        logger.debug("Ray Train failed", exc_info=True)
        if isinstance(error, ray.train.WorkerGroupError):
            return [*error.worker_failures.values()] or [error]
        return [getattr(error, "controller_failure", error)]
    return []


@contextmanager
def _preserve_interrupt_handler() -> Iterator[None]:
    """Ray Train answers Ctrl-C with an exit status of 0. It also leaves its handler in place, to swallow later ones."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        if signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)


def _list_checkpoint_stamps(job: Job) -> list[str]:
    return [stamp for name, stamp in files.listing(job.scratch).items() if name.endswith(".pt")]


def _train_on_worker(config: dict[str, Any]) -> None:
    check_shared_path(config["shared_path"])
    logging.getLogger().setLevel(logging.WARNING)  # Ray Train would copy every library's INFO into the job's log
    import torch
    from ray.train.torch import get_device

    from rise_ray.vlm.training import Trainer

    torch.set_num_threads(config["threads"])
    device = get_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    context = ray.train.get_context()
    rank = context.get_world_rank()
    world_size = context.get_world_size()
    if world_size > 1:
        _init_distributed(rank, world_size, "nccl" if device.type == "cuda" else "gloo")
    Trainer(config["job"], device, config["callback"] if rank == 0 else lambda message: None).run()
    if world_size > 1:
        torch.distributed.destroy_process_group()


def _init_distributed(rank: int, world_size: int, backend: str) -> None:
    """Listen only on the node's own address in the cluster, which for a local instance is loopback."""
    from torch.distributed import TCPStore, init_process_group  # type: ignore[attr-defined]

    address = ray.util.get_node_ip_address()
    parsed = ipaddress.ip_address(address)
    if parsed.is_loopback:
        os.environ.update(dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), socket.if_indextoname(1)))
    endpoint = listener = None
    if rank == 0:
        server = socket.create_server((address, 0), family=socket.AF_INET6 if parsed.version == 6 else socket.AF_INET)
        endpoint = server.getsockname()[:2]
        listener = server.detach()
    host, port = broadcast_from_rank_zero(endpoint)
    store = TCPStore(host, port, world_size, is_master=rank == 0, timeout=COLLECTIVE_TIMEOUT, master_listen_fd=listener)
    init_process_group(backend, store=store, rank=rank, world_size=world_size, timeout=COLLECTIVE_TIMEOUT)
