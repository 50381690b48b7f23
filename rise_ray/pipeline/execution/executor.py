"""The executor interface, and the executor that needs no Ray."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from rise_ray.config import ClusterSettings
from rise_ray.inputs import InputError
from rise_ray.pipeline.failures import TaskFailure, call_capturing_errors
from rise_ray.vlm.job import Job

IN_PROCESS_ADDRESS = "in-process"
"""The address that selects `InProcessExecutor`."""

type TrainingCallback = Callable[[int | str], None]
"""Takes the number of finished steps, or a message for the user."""


@dataclass(frozen=True)
class ActorPoolSpec:
    create_function: Callable[[str], Callable[[Any], Any]]
    """Called once in each actor with its device, `cpu` or `cuda`."""
    uses_gpu: bool = False
    """Its actors take GPUs where there are any."""


class Executor(ABC):
    """Runs functions. Each `map_` method yields every input with its result or `TaskFailure`, as they finish."""

    @abstractmethod
    def map_tasks[Input](
        self, function: Callable[[Input], Any], inputs: Sequence[Input]
    ) -> Iterator[tuple[Input, Any]]:
        """For work that takes one CPU and keeps no state."""

    @abstractmethod
    def map_actors[Input](
        self, pools: Sequence[ActorPoolSpec], inputs: Sequence[Input], settings: ClusterSettings
    ) -> Iterator[tuple[Input, Any]]:
        """Each pool takes the results of the pool before it. Only the first may use a GPU."""

    @abstractmethod
    def run_training(self, job: Job, settings: ClusterSettings, callback: TrainingCallback) -> TaskFailure | None:
        """Train one adapter. A worker's `InputError` is raised."""

    @abstractmethod
    def open_channel[Message](
        self, receive: Callable[[Message], None]
    ) -> AbstractContextManager[Callable[[Message], None]]:
        """Give a function that workers can call to pass a message to `receive` on the driver."""


class InProcessExecutor(Executor):
    """Runs one task at a time in the calling process, for tests, notebooks and debuggers."""

    def map_tasks[Input](
        self, function: Callable[[Input], Any], inputs: Sequence[Input]
    ) -> Iterator[tuple[Input, Any]]:
        return ((value, call_capturing_errors(function, value)) for value in inputs)

    def map_actors[Input](
        self, pools: Sequence[ActorPoolSpec], inputs: Sequence[Input], settings: ClusterSettings
    ) -> Iterator[tuple[Input, Any]]:
        device = _select_device(settings) if pools[0].uses_gpu else "cpu"
        return self.map_tasks(PoolChain(pools, device), inputs)

    def run_training(self, job: Job, settings: ClusterSettings, callback: TrainingCallback) -> TaskFailure | None:
        from rise_ray.vlm.training import Trainer

        if (job.train.workers or 1) > 1:
            raise InputError(
                f"train.workers: is {job.train.workers}, but --address {IN_PROCESS_ADDRESS} has one: set 1"
            )
        device = _select_device(settings)
        return call_capturing_errors(lambda job: Trainer(job, device, callback).run(), job)

    def open_channel[Message](
        self, receive: Callable[[Message], None]
    ) -> AbstractContextManager[Callable[[Message], None]]:
        return nullcontext(receive)


class PoolChain:
    """Applies several pools' functions in turn. They are created on the first call, so an error fails that input."""

    def __init__(self, pools: Sequence[ActorPoolSpec], device: str) -> None:
        self._pools = pools
        self._device = device
        self._functions: list[Callable[[Any], Any]] = []

    def __call__(self, value: Any) -> Any:
        self._functions = self._functions or [pool.create_function(self._device) for pool in self._pools]
        for function in self._functions:
            value = function(value)
        return value


def has_cuda() -> bool:
    """Ask the driver library, since importing torch takes seconds."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def _select_device(settings: ClusterSettings) -> str:
    if has_cuda():
        return "cuda"
    if settings.require_gpus:
        raise InputError(
            "cluster.require_gpus: this machine has no GPU: use --preset cpu, or --set cluster.require_gpus=false"
        )
    return "cpu"
