"""The interface that every stage implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict

from rise_ray.config import Settings
from rise_ray.storage.cache_key import CacheKey
from rise_ray.storage.completion_markers import CompletionMarker, State

if TYPE_CHECKING:
    from rise_ray.pipeline.context import RunContext
    from rise_ray.pipeline.results import Summary

type Workload = Literal["constant", "recordings", "seconds", "windowed_seconds", "segmented_seconds", "samples"]
"""What a stage's time and storage are proportional to."""


@dataclass(frozen=True)
class ResourceSpec:
    placement: Literal["driver", "tasks", "actors"] = "tasks"
    """`tasks` take one CPU and keep no state. `actors` keep their worker, and so a model, between tasks."""
    uses_gpu: bool = False
    max_actors: int | None = None


@dataclass(frozen=True)
class Task[Input]:
    name: str
    """The completion marker's path, which starts with the stage's name."""
    key: CacheKey
    input: Input
    recording: str | None = None
    """The recording that fails if this task does, as INTERSECTION/RECORDING. Without one, an `InputError` stops the
    command, and the worker must raise it before it replaces any output."""
    invalidates: tuple[str, ...] = ()
    """The names of tasks whose outputs no longer hold once this one runs, even where their keys are unchanged."""
    prerequisites: tuple[Task[Any], ...] = ()
    """Tasks of the stage's `prerequisite_stage`."""
    batch_id: Hashable = None
    """Tasks with the same id, other than None, go to `Stage.run_batch` together."""
    frame_count: int = 0
    """For a worker that reports its progress in frames."""
    is_blocked: bool = False
    """It cannot run, since a task that it needs has failed or was not part of this command."""


class TaskMetadata(BaseModel):
    """What a completion marker keeps of a task's result. Field names, or their aliases, are stored data."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    seconds: float | None = None
    """The worker's time. The runner measures it, unless the worker does so to leave out loading a model."""
    notes: list[str] = []
    """Messages for the user."""


@dataclass(frozen=True)
class TaskOutput[Metadata: TaskMetadata]:
    paths: Sequence[str]
    metadata: Metadata
    failure: str | None = None
    """Why the task must run again, although it may have written `paths`."""


@dataclass(frozen=True)
class TaskStatus[Input]:
    task: Task[Input]
    state: State
    reason: str
    marker: CompletionMarker | None


@dataclass(frozen=True)
class StageOutcome[Metadata: TaskMetadata]:
    """A stage's tasks after the runner has finished with them."""

    metadata: Mapping[str, Metadata]
    """By name, of each task that is done."""
    executed: Sequence[str]
    """The names of those that this command ran."""
    failures: Mapping[str, str]
    """The cause, by task name."""


class Stage[Input, Metadata: TaskMetadata](ABC):
    """A stateless description of some work. A subclass gives `name`, `plan_tasks` and `create_worker`."""

    name: str
    """The first part of its tasks' names."""
    label: str = ""
    """Its row in summaries, in `rise status` and in a pilot's table. By default, `name`."""
    title: str = ""
    """Its progress line. By default, `name`."""
    dependencies: tuple[AnyStage, ...] = ()
    resources = ResourceSpec()
    metadata_type: type[TaskMetadata] = TaskMetadata
    output_patterns: tuple[str, ...] = ()
    """Its files in the run directory. `{recording}` matches INTERSECTION/RECORDING, and `*` any text."""
    workload: Workload = "constant"
    command: str | None = None
    """The subcommand that runs it from a run directory alone. None if it needs the manifests."""

    group: str | None = None
    """Consecutive stages of one group run together, a batch of recordings at a time, and share their failures."""
    is_intermediate = False
    """Its outputs are caches: it is planned only for the recordings that a stage which reads such caches needs."""
    is_counted = True
    """Whether summaries and `rise status` list its tasks."""
    is_optional = False
    """Whether `rise run` leaves it out."""
    is_prunable = True
    """Whether the outputs of a recording are deleted when it is withdrawn, or fails."""
    shows_frames = False
    """Whether its outputs are deleted as soon as they are stale, since they may show what is now private."""

    def __init__(self) -> None:
        self.label = self.label or self.name
        self.title = self.title or self.name

    @abstractmethod
    def plan_tasks(self, context: RunContext) -> list[Task[Input]]:
        """Return every task, finished or not. Planning writes nothing."""

    @abstractmethod
    def create_worker(self, device: str) -> Callable[[Input], TaskOutput[Metadata]]:
        """Return the function that writes one task's outputs atomically, on the device `cpu` or `cuda`."""

    def get_context(self, context: RunContext) -> RunContext:
        """Return the context that its other methods get, for a stage that works in a nested run directory."""
        return context

    def get_skip_reason(self, context: RunContext) -> str | None:
        """Return why there is nothing to run it on, given the earlier stages' results."""
        return None

    def validate_inputs(self, context: RunContext) -> None:  # noqa: B027
        """Raise `InputError` for what would stop it later. This is called before any stage of the command runs."""

    def prepare(self, context: RunContext) -> None:  # noqa: B027
        """Called on the driver after the earlier stages have run, and before this one is planned."""

    def list_obsolete_tasks(self, context: RunContext) -> list[str]:
        """Return the names of earlier tasks whose outputs are deleted once the pending tasks have run."""
        return []

    def run_batch(
        self, worker: Callable[[Input], TaskOutput[Metadata]], inputs: Sequence[Input]
    ) -> Iterable[TaskOutput[Metadata]]:
        return map(worker, inputs)

    def write_failure_outputs(self, task_input: Input, cause: str) -> Sequence[str]:
        """Write, on the driver, whatever must stand in for a failed task's outputs, and return its paths."""
        return ()

    def summarize(self, context: RunContext, outcome: StageOutcome[Metadata], summary: Summary) -> None:
        if self.is_counted:
            result = summary.add_result(self.label)
            result.done += len(outcome.executed)
            result.kept += len(outcome.metadata) - len(outcome.executed)
            result.failures |= outcome.failures
            for task_name, metadata in outcome.metadata.items():
                result.notes += [f"{unquote(task_name.removeprefix(f'{self.name}/'))}: {n}" for n in metadata.notes]

    def explain_upstream_change(self, context: RunContext, task: Task[Input]) -> str:
        """Return why `task`, which is done, may become stale once earlier stages have run. Empty if it will not."""
        return ""

    def list_unapplied_edits(self, context: RunContext) -> list[str]:
        """Return a line for each reviewer's edit that is in conflict or no longer applies."""
        return []

    def has_withdrawn_content(self, context: RunContext) -> bool:
        """Whether outputs that combine many recordings may hold one that the manifests no longer name."""
        return False

    def project_seconds(self, context: RunContext, full_settings: Settings, scales: Mapping[str, float]) -> float:
        """Project its time in a full run from the pilot `context`. `scales` has the ratio of each `Workload`."""
        markers = (status.marker for status in context.inspect_stage(self) if status.marker)
        return sum(self.read_metadata(marker).seconds or 0 for marker in markers) * scales[self.workload]

    def shares_group_with(self, other: AnyStage) -> bool:
        return self.group is not None and self.group == other.group

    def read_metadata(self, marker: CompletionMarker) -> Metadata:
        metadata: Any = self.metadata_type.model_validate(marker.metadata)
        return metadata  # type: ignore[no-any-return]


class ChainedStage[Input, Metadata: TaskMetadata](Stage[Input, Metadata]):
    """A stage with two actor pools, so that a GPU works on one task while a CPU finishes another.

    The first pool runs a task's prerequisites and then the preprocessor. The second runs the worker.
    """

    prerequisite_stage: AnyStage
    resources = ResourceSpec("actors")

    @abstractmethod
    def create_preprocessor(self, device: str) -> Callable[[Input], Input]: ...


type AnyStage = Stage[Any, Any]


def collect_dependencies(stage: AnyStage) -> list[AnyStage]:
    """Return all that `stage` depends on, directly or not, and then `stage`. Each comes after its own dependencies."""
    upstream = (member for dependency in stage.dependencies for member in collect_dependencies(dependency))
    return list(dict.fromkeys([*upstream, stage]))
