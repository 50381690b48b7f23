"""The runner's half on each worker: skip a finished task, invalidate, execute, commit."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rise_ray.inputs import InputError
from rise_ray.pipeline.progress import frame_progress_callback
from rise_ray.pipeline.runner.marker_writer import MarkerWriter
from rise_ray.pipeline.stage import AnyStage, ChainedStage, Task, TaskOutput
from rise_ray.storage.completion_markers import CompletionMarker

type FrameProgress = tuple[str, int]
"""A task's name, and the number of frames that it has finished."""


@dataclass(frozen=True)
class TaskBatch:
    """The tasks that go to a worker together."""

    tasks: list[Task[Any]]
    preprocessing_seconds: float = 0.0
    finished: dict[str, CompletionMarker] = field(default_factory=dict)
    """By name, the tasks that the preprocessing pool found to be done."""


class TaskRunner:
    def __init__(
        self, stage: AnyStage, writer: MarkerWriter, send_progress: Callable[[FrameProgress], None] | None, device: str
    ) -> None:
        self._stage = stage
        self._writer = writer
        self._send_progress = send_progress
        self._device = device
        self._worker: Callable[[Any], TaskOutput[Any]] | None = None

    def __call__(self, batch: TaskBatch) -> dict[str, CompletionMarker]:
        """Return each task's marker, by name. A task may be done already, when Ray retries it after losing a node."""
        markers = batch.finished | _read_finished(self._writer, batch.tasks)
        pending = [task for task in batch.tasks if task.name not in markers]
        if not pending:
            return markers
        self._worker = self._worker or self._stage.create_worker(self._device)
        invalidated = {
            name: self._writer.invalidate(name) for task in pending for name in (*task.invalidates, task.name)
        }
        start_time = time.monotonic()
        try:
            with frame_progress_callback.set(partial(self._report_frames, pending[0])):
                outputs = list(self._stage.run_batch(self._worker, [task.input for task in pending]))
        except InputError:
            # Such a task refuses the whole command, and does so before it replaces any output.
            for name, marker in invalidated.items() if pending[0].recording is None else ():
                if marker:
                    self._writer.write(name, marker)
            raise
        seconds = (batch.preprocessing_seconds + time.monotonic() - start_time) / len(pending)
        for task, output in zip(pending, outputs, strict=True):
            metadata = output.metadata.model_dump(mode="json", exclude_none=True)
            if self._stage.resources.placement != "driver":
                metadata.setdefault("seconds", seconds)
            markers[task.name] = self._writer.commit(task.name, task.key, output.paths, metadata, output.failure)
            self._report_frames(task, task.frame_count)
        return markers

    def _report_frames(self, task: Task[Any], frame_count: int) -> None:
        if self._send_progress and task.frame_count:
            self._send_progress((task.name, frame_count))


class PreprocessingRunner:
    """The first pool of a `ChainedStage`."""

    def __init__(
        self,
        stage: ChainedStage[Any, Any],
        writer: MarkerWriter,
        send_progress: Callable[[FrameProgress], None] | None,
        device: str,
    ) -> None:
        self._writer = writer
        self._prerequisite_runner = TaskRunner(stage.prerequisite_stage, writer, send_progress, device)
        self._preprocess = stage.create_preprocessor(device)

    def __call__(self, batch: TaskBatch) -> TaskBatch:
        for task in batch.tasks:
            for prerequisite in task.prerequisites:
                self._prerequisite_runner(TaskBatch([prerequisite]))
        finished = _read_finished(self._writer, batch.tasks)
        start_time = time.monotonic()
        tasks = [
            copy.replace(task, input=self._preprocess(task.input), prerequisites=())
            for task in batch.tasks
            if task.name not in finished
        ]
        return TaskBatch(tasks, time.monotonic() - start_time, finished)


def _read_finished(writer: MarkerWriter, tasks: list[Task[Any]]) -> dict[str, CompletionMarker]:
    return {task.name: marker for task in tasks if (marker := writer.store.read_if_done(task.name, task.key))}
