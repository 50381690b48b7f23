"""What stages plan from: one run directory, with the manifests and settings of one command."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from rise_ray.config import Settings
from rise_ray.editing.drawings import Drawings
from rise_ray.formats.predictions import Contestant
from rise_ray.formats.shards import INDEX_NAME, Index, Split
from rise_ray.inputs import InputError
from rise_ray.pipeline.execution.executor import Executor, InProcessExecutor
from rise_ray.pipeline.fingerprints import FingerprintStore
from rise_ray.pipeline.recording_plan import RecordingContext, RecordingPlan, plan_recordings, split_recordings
from rise_ray.pipeline.stage import AnyStage, Stage, Task, TaskStatus, collect_dependencies
from rise_ray.pipeline.stages.regions import REGIONS
from rise_ray.pipeline.threads import map_in_threads
from rise_ray.recordings.manifest import Manifest
from rise_ray.run_metadata import RunMetadata
from rise_ray.storage import files
from rise_ray.storage.completion_markers import CompletionMarker, MarkerStore
from rise_ray.storage.model_hub import is_commit, is_local_model
from rise_ray.storage.run_directory import RunDirectory, encode_id_path
from rise_ray.vlm.job import Variant, variants


@dataclass
class RunContext:
    directory: RunDirectory
    metadata: RunMetadata
    fingerprints: FingerprintStore
    reads_inputs: bool
    """Whether `metadata.manifest` was just read from the manifests. If not, the inputs may be out of reach."""
    executor: Executor = field(default_factory=InProcessExecutor)
    comparison: Sequence[Contestant] = ()
    """The evaluated models of another run, for the report."""
    name_prefix: str = ""
    """Precedes task names in messages, for a nested run directory."""
    failures: dict[str, str] = field(default_factory=dict)
    """The cause, by task name, of each failure so far."""
    failed_recordings: dict[str, AnyStage] = field(default_factory=dict)
    """By recording name, the stage in which it failed."""
    marker_overrides: dict[str, dict[str, CompletionMarker]] = field(default_factory=dict)
    """By run directory and task name, the markers of a migration that has not been written yet."""
    _selection: Sequence[RecordingPlan] | None = None
    _input_cache: dict[Hashable, Any] = field(default_factory=dict)
    _output_cache: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return self.metadata.settings

    @property
    def markers(self) -> MarkerStore:
        return MarkerStore(self.directory.root, self.marker_overrides.get(self.directory.root, {}))

    @property
    def drawings(self) -> Drawings:
        metadata = self.metadata
        if not (self.reads_inputs and metadata.manifest):
            raise InputError(f"{self.directory.root}: its inputs were not read: run `rise run` with its manifests")
        manifest = metadata.manifest
        # A pilot takes the drawings of the run directory that it lies in.
        owner = RunDirectory(files.parent(self.directory.root)) if metadata.is_pilot else self.directory
        return self.cache_input(
            "drawings",
            lambda: Drawings.plan(owner, metadata.manifests, manifest, self.fingerprints.fingerprint_occluders),
        )

    @property
    def manifest(self) -> Manifest:
        """With the priors and occluders that reviewers have drawn."""
        return self.drawings.manifest

    @property
    def all_recordings(self) -> Sequence[RecordingPlan]:
        return self.cache_input("recordings", lambda: plan_recordings(self, REGIONS.get_region_hashes(self)))

    def get_recordings(self, stage: AnyStage) -> list[RecordingPlan]:
        """Return the recordings that `stage` works on: those that have failed neither upstream nor in its group."""
        upstream = collect_dependencies(stage)[:-1]

        def is_blocked(recording: RecordingPlan) -> bool:
            failed_stage = self.failed_recordings.get(recording.name)
            return failed_stage is not None and (failed_stage in upstream or failed_stage.shares_group_with(stage))

        return [one for one in (self._selection or self.all_recordings) if not is_blocked(one)]

    def create_nested_context(self, name: str, settings: Settings) -> RunContext:
        """Return the context of the run directory `name` inside this one."""
        return copy.replace(
            self,
            directory=RunDirectory(self.directory.path(name)),
            metadata=RunMetadata(settings=settings),
            reads_inputs=False,
            name_prefix=f"{name}/",
            _input_cache={},
        )

    def select_recordings(self, recordings: Sequence[RecordingPlan], cache: dict[Hashable, Any]) -> Self:
        """Return a view of this context that plans only `recordings`, and keeps their plans in `cache`."""
        selected = copy.copy(self)
        selected._selection = recordings
        selected._input_cache = cache
        selected._output_cache = {}
        return selected

    def cache_input[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute a value that depends on the inputs alone, once for the command."""
        return _get_or_compute(self._input_cache, key, compute)

    def cache_output[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute a value that depends on stages' outputs, once until `clear_output_cache`."""
        return _get_or_compute(self._output_cache, key, compute)

    def clear_output_cache(self) -> None:
        self._output_cache.clear()

    def inspect_stage[Input](self, stage: Stage[Input, Any]) -> list[TaskStatus[Input]]:
        """Plan `stage`, and compare each task with its marker."""
        context = stage.get_context(self)
        return self.cache_output(stage, lambda: map_in_threads(context.inspect_task, stage.plan_tasks(context)))

    def inspect_task[Input](self, task: Task[Input]) -> TaskStatus[Input]:
        status = TaskStatus(task, *self.markers.get_state(task.name, task.key))
        if status.state == "done" and any(self.inspect_task(other).state != "done" for other in task.prerequisites):
            return TaskStatus(task, "stale", "a prerequisite is not done", status.marker)
        return status

    def inspect_stored_failures[Input](self, stage: Stage[Input, Any]) -> list[TaskStatus[Input]]:
        """Like `inspect_stage`, where nothing runs: later stages are planned as if the failed tasks failed again."""
        statuses = self.inspect_stage(stage)
        for status in statuses:
            if status.state == "failed":
                stage.get_context(self).record_failure(stage, status.task, status.reason)
        return statuses

    def record_failure(self, stage: AnyStage, task: Task[Any], cause: str) -> None:
        self.failures[self.name_prefix + task.name] = cause
        if task.recording:
            self.failed_recordings[task.recording] = stage

    def read_stored_recordings(self, stage: AnyStage, manifest: Manifest) -> list[RecordingContext]:
        """Return the recordings of `manifest` that `stage` has committed, with its keys. It reads markers alone."""
        intersections = split_recordings(manifest)
        markers = map_in_threads(lambda name: self.markers.read(f"{stage.name}/{name}"), intersections)
        return [
            RecordingContext(self.directory, self.settings, intersection, marker.key)
            for intersection, marker in zip(intersections.values(), markers, strict=True)
            if marker and marker.is_committed
        ]

    def read_index(self) -> Index | None:
        """Return the dataset's index, or None if there is no dataset."""
        path = files.join(self.directory.shards, INDEX_NAME)
        return self.cache_output(path, lambda: Index.read(self.directory.shards) if files.exists(path) else None)

    def count_questions(self, split: Split) -> int:
        index = self.read_index()
        return index.questions(split) if index else 0

    def get_revisions(self, model_names: Sequence[str]) -> dict[str, str]:
        """Return the fingerprints of the local models, and the pinned or requested revisions of the hub's."""
        revisions = dict(self.settings.revisions)
        for name in filter(is_local_model, model_names):
            path = files.resolve(name)
            revisions[name] = self.fingerprints.fingerprint_model(f"models/{encode_id_path(path)}", path)
        return revisions

    def get_segmenter_revisions(self) -> list[str]:
        """Return the revision of each of the segmenter's models. The hub is asked only about one that is not pinned."""
        names = self.settings.segmentation.model_names
        revisions = self.get_revisions(names)
        if not all(is_local_model(name) or is_commit(revisions.get(name, "")) for name in names):
            from rise_ray.segmentation.segmenter import check_access

            revisions = check_access(self.settings.segmentation, revisions)
            self._pin_revisions(revisions)
        return [revisions[name] for name in names]

    def get_model_variants(self) -> list[Variant]:
        model = self.settings.model
        found = self.cache_input("variants", lambda: variants(model, self.get_revisions(model.names)))
        self._pin_revisions({variant.source.name: variant.source.revision for variant in found})
        return found

    def _pin_revisions(self, revisions: dict[str, str]) -> None:
        commits = {name: commit for name, commit in revisions.items() if not is_local_model(name)}
        settings = self.settings.model_copy(update={"revisions": self.settings.revisions | commits})
        self.metadata = self.metadata.model_copy(update={"settings": settings})


def _get_or_compute[Value](cache: dict[Hashable, Any], key: Hashable, compute: Callable[[], Value]) -> Value:
    if key not in cache:
        cache[key] = compute()
    value: Value = cache[key]
    return value
