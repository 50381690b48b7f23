"""The runner's half on the driver: plan each stage, dispatch its pending tasks, and record the results."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import batched, groupby
from typing import Any
from urllib.parse import unquote

from rise_ray.inputs import InputError
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.execution.executor import ActorPoolSpec
from rise_ray.pipeline.failures import TaskFailure, call_capturing_errors
from rise_ray.pipeline.progress import ProgressDisplay
from rise_ray.pipeline.recording_plan import RecordingPlan
from rise_ray.pipeline.results import Summary
from rise_ray.pipeline.runner.cleanup import create_writer, delete_recording_outputs
from rise_ray.pipeline.runner.task_runner import FrameProgress, PreprocessingRunner, TaskBatch, TaskRunner
from rise_ray.pipeline.stage import AnyStage, ChainedStage, StageOutcome, Task, TaskStatus
from rise_ray.pipeline.threads import map_in_threads
from rise_ray.storage.completion_markers import CompletionMarker

logger = logging.getLogger(__name__)

RECORDING_BATCH_SIZE = 100  # bounds the windows that the driver holds, so its memory does not grow with the manifest


def group_stages(stages: Sequence[AnyStage]) -> list[list[AnyStage]]:
    """Split `stages` into the units that `StageRunner.run_group` takes."""
    return [list(members) for _, members in groupby(stages, lambda stage: stage.group or stage)]


class StageRunner:
    def __init__(self, context: RunContext, before_first_write: Callable[[], None]) -> None:
        self.summary = Summary(context.directory.root)
        self.has_committed_outputs = False
        """Whether any task has finished whose stage declares outputs, and so is more than a cheap cache."""
        self._context = context
        self._before_first_write = before_first_write
        self._executed: defaultdict[AnyStage, dict[str, CompletionMarker]] = defaultdict(dict)
        self._recording_failures: dict[str, TaskFailure] = {}

    def run_group(self, stages: Sequence[AnyStage]) -> None:
        """Run the pending tasks of `stages`. A recording that fails in any of them is reported under the last."""
        context = self._context
        for stage in stages:
            stage.prepare(stage.get_context(context))
        statuses = {stage: context.inspect_stage(stage) for stage in stages if not stage.is_intermediate}
        self._recording_failures = {}
        if len(stages) == 1:
            self._execute(stages[0], _select_pending(statuses[stages[0]]))
        else:
            self._execute_in_batches(stages, statuses)
            self._raise_if_all_inputs_are_bad()
        self._record_recording_failures(stages[-1], statuses[stages[-1]])
        for stage, stage_statuses in statuses.items():
            stage_context = stage.get_context(context)
            for task_name in stage.list_obsolete_tasks(stage_context):
                self._before_first_write()
                create_writer(stage_context).delete(task_name)
            self._summarize(stage, stage_statuses)

    def _execute_in_batches(self, stages: Sequence[AnyStage], statuses: dict[AnyStage, list[TaskStatus[Any]]]) -> None:
        pending = {stage: {task.recording for task in _select_pending(found)} for stage, found in statuses.items()}
        cache_readers = [stage for stage in statuses if any(other.is_intermediate for other in stage.dependencies)]
        needing_caches = {name for stage in cache_readers for name in pending[stage]}
        with_work = {name for names in pending.values() for name in names}
        recordings = [recording for recording in self._context.all_recordings if recording.name in with_work]
        for batch in batched(recordings, RECORDING_BATCH_SIZE, strict=False):
            plan_cache: dict[Hashable, Any] = {}
            for stage in stages:
                selected = [one for one in batch if one.name in needing_caches or not stage.is_intermediate]
                self._execute(stage, self._plan_pending(stage, selected, plan_cache))

    def _plan_pending(
        self, stage: AnyStage, recordings: Sequence[RecordingPlan], plan_cache: dict[Hashable, Any]
    ) -> list[Task[Any]]:
        """Plan each recording separately, since planning may open its files and so fail for it alone."""

        def plan_recording(recording: RecordingPlan) -> list[Task[Any]]:
            return _select_pending(self._context.select_recordings([recording], plan_cache).inspect_stage(stage))

        tasks = []
        results = map_in_threads(partial(call_capturing_errors, plan_recording), recordings)
        for recording, result in zip(recordings, results, strict=True):
            if isinstance(result, TaskFailure):
                self._fail_recording(stage, recording.name, result)
            else:
                tasks += result
        return tasks

    def _execute(self, stage: AnyStage, tasks: Sequence[Task[Any]]) -> None:
        if not tasks:
            return
        self._before_first_write()
        context = stage.get_context(self._context)
        batches: defaultdict[Hashable, list[Task[Any]]] = defaultdict(list)
        for task in tasks:
            batches[task.name if task.batch_id is None else task.batch_id].append(task)
        for batch, result in _dispatch(stage, context, [TaskBatch(members) for members in batches.values()]):
            for task in batch.tasks:
                if isinstance(result, TaskFailure):
                    self._handle_failure(stage, context, task, result)
                elif (cause := result[task.name].failure) is not None:
                    logger.info("%s failed: %s", unquote(task.name), cause)
                    context.record_failure(stage, task, cause)
                else:
                    logger.debug("%s is done", task.name)
                    self.has_committed_outputs |= bool(stage.output_patterns)
                    if not stage.is_intermediate:
                        self._executed[stage][task.name] = result[task.name]
        context.clear_output_cache()

    def _handle_failure(self, stage: AnyStage, context: RunContext, task: Task[Any], failure: TaskFailure) -> None:
        if task.recording:
            self._fail_recording(stage, task.recording, failure)
            return
        if failure.is_input_error:
            raise InputError(failure.cause)
        _log_failure(task.name, failure)
        context.record_failure(stage, task, failure.cause)
        paths = stage.write_failure_outputs(task.input, failure.cause)
        create_writer(context).commit(task.name, task.key, paths, failure=failure.cause)

    def _fail_recording(self, stage: AnyStage, name: str, failure: TaskFailure) -> None:
        if name not in self._recording_failures:
            _log_failure(name, failure)
            self._recording_failures[name] = failure
            self._context.failed_recordings[name] = stage

    def _raise_if_all_inputs_are_bad(self) -> None:
        """Bad input fails its own recording. When that leaves none, it is the command's input that is bad."""
        failures = self._recording_failures.values()
        if len(failures) == len(self._context.all_recordings) and all(failure.is_input_error for failure in failures):
            raise InputError("\n".join(dict.fromkeys(failure.cause for failure in failures)))

    def _record_recording_failures(self, stage: AnyStage, statuses: Sequence[TaskStatus[Any]]) -> None:
        writer = create_writer(self._context)
        failed_tasks = [status.task for status in statuses if status.task.recording in self._recording_failures]
        if not failed_tasks:
            return
        self._before_first_write()
        # What failed a recording may fail these writes too, which must not stop the others' work.
        if stage.is_prunable:
            call_capturing_errors(partial(delete_recording_outputs, self._context, stage), self._recording_failures)
        for task in failed_tasks:
            cause = self._recording_failures[str(task.recording)].cause
            self._context.record_failure(stage, task, cause)
            call_capturing_errors(partial(writer.commit, task.name, task.key, (), None), cause)
        self._context.clear_output_cache()

    def _summarize(self, stage: AnyStage, statuses: Sequence[TaskStatus[Any]]) -> None:
        context = stage.get_context(self._context)
        executed = self._executed.pop(stage, {})
        markers = {}
        failures = {}
        for status in statuses:
            name = status.task.name
            if (cause := context.failures.get(context.name_prefix + name)) is not None:
                failures[context.name_prefix + name] = cause
            elif marker := executed.get(name, status.marker if status.state == "done" else None):
                markers[name] = marker
        if any(status.task.recording for status in statuses):
            create_writer(context).write_bundle(stage.name, markers.values())
        metadata = {name: stage.read_metadata(marker) for name, marker in markers.items()}
        stage.summarize(
            context, StageOutcome(metadata, [name for name in executed if name in markers], failures), self.summary
        )


def _select_pending(statuses: Sequence[TaskStatus[Any]]) -> list[Task[Any]]:
    return [status.task for status in statuses if status.state != "done" and not status.task.is_blocked]


def _log_failure(name: str, failure: TaskFailure) -> None:
    logger.info("%s failed: %s", unquote(name), failure.cause)
    if failure.traceback:
        logger.debug("The worker's traceback:\n%s", failure.traceback)


def _dispatch(stage: AnyStage, context: RunContext, batches: Sequence[TaskBatch]) -> Iterator[tuple[TaskBatch, Any]]:
    """Yield each batch with its markers or its `TaskFailure`. An error on the driver is raised."""
    writer = create_writer(context)
    resources = stage.resources
    if resources.placement == "driver":
        runner = TaskRunner(stage, writer, None, "cpu")
        yield from ((batch, runner(batch)) for batch in batches)
        return
    tasks = [task for batch in batches for task in batch.tasks]
    prerequisites = _select_pending(
        map_in_threads(context.inspect_task, (p for task in tasks for p in task.prerequisites))
    )
    frame_counts = {task.name: task.frame_count for task in (*tasks, *prerequisites) if task.frame_count}
    executor = context.executor
    with ProgressDisplay(stage.title, len(tasks), frame_counts) as display:

        def receive_progress(progress: FrameProgress) -> None:
            display.set_finished_frames(*progress)

        with executor.open_channel(receive_progress) if frame_counts else nullcontext() as send_progress:
            if resources.placement == "tasks":
                results = executor.map_tasks(TaskRunner(stage, writer, send_progress, "cpu"), batches)
            else:
                pools = [ActorPoolSpec(partial(TaskRunner, stage, writer, send_progress), resources.uses_gpu)]
                if isinstance(stage, ChainedStage):
                    uses_gpu = bool(prerequisites) and stage.prerequisite_stage.resources.uses_gpu
                    pools.insert(0, ActorPoolSpec(partial(PreprocessingRunner, stage, writer, send_progress), uses_gpu))
                settings = context.settings.cluster
                settings = settings.model_copy(update={"max_actors": resources.max_actors or settings.max_actors})
                results = executor.map_actors(pools, batches, settings)
            for batch, result in results:
                display.advance(len(batch.tasks))
                yield batch, result
