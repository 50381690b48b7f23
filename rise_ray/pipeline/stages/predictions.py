"""predictions/: each evaluated model's responses to the test questions, in parts."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rise_ray.config import Settings
from rise_ray.formats.predictions import Contestant, Prediction, write_predictions
from rise_ray.formats.shards import SPLITS, Index
from rise_ray.inputs import InputError
from rise_ray.pipeline import publication
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.results import Summary
from rise_ray.pipeline.stage import ResourceSpec, Stage, StageOutcome, Task, TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.adapters import (
    ADAPTERS,
    NO_TEST_QUESTIONS,
    check_model_access,
    compute_adapter_key,
    compute_model_key,
    get_adapter_name,
)
from rise_ray.pipeline.stages.shards import SHARDS
from rise_ray.storage import files
from rise_ray.storage.cache_key import CacheKey
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.vlm.dataset import Stored, samples_of, scored
from rise_ray.vlm.job import Variant, folder_name
from rise_ray.vlm.settings import Hosted

VERSION = 1
MAX_PART_COUNT = 128  # of a large test set: enough to keep many actors busy, and few enough for quick markers
_ENDPOINT_SETTINGS_WITHOUT_EFFECT = {"api_key_env", "concurrency", "retries", "timeout"}


@dataclass(frozen=True)
class PredictionTarget[Model]:
    """An evaluated model, and how to query it."""

    name: str
    row: Contestant
    model: Model
    key: CacheKey
    """What its responses depend on, besides the questions."""
    adapter_path: str | None = None
    """The model's adapter, if that is up to date. A zero-shot target has it too, so both share one loaded model."""

    @property
    def is_ready(self) -> bool:
        return not self.row.tuned or self.adapter_path is not None


@dataclass(frozen=True)
class PredictionInput[Model]:
    directory: RunDirectory
    settings: Settings
    target: PredictionTarget[Model]
    samples: list[Stored]
    path: str


class PredictionMetadata(TaskMetadata):
    truncated_count: int = 0
    """How many responses reached their token limit."""


type PredictionWorker[Model] = Callable[[PredictionInput[Model]], TaskOutput[PredictionMetadata]]


class PredictionStage[Model](Stage[PredictionInput[Model], PredictionMetadata]):
    name = "predictions"
    label = "predict"
    title = "Predicting"
    metadata_type = PredictionMetadata
    output_patterns = (
        "predictions/*/zero-shot/*.jsonl",
        "predictions/*/tuned/*.jsonl",
        "predictions/*/hosted*/*.jsonl",
    )
    workload = "samples"
    command = "predict"

    @abstractmethod
    def list_targets(self, context: RunContext, index: Index) -> list[PredictionTarget[Model]]: ...

    def plan_tasks(self, context: RunContext) -> list[Task[PredictionInput[Model]]]:
        index = context.read_index()
        if not (index and (samples := samples_of(index, "test"))):
            return []
        part_size = math.ceil(len(samples) / MAX_PART_COUNT)
        parts = [samples[start : start + part_size] for start in range(0, len(samples), part_size)]
        tasks = []
        for target in self.list_targets(context, index):
            for number, part in enumerate(parts):
                name = f"{self.name}/{target.name}/{number:03d}"
                key = CacheKey.from_parts(version=VERSION, shards=[(one.shard.sha256, one.entry.key) for one in part])
                path = context.directory.path(f"{name}.jsonl")
                task_input = PredictionInput(context.directory, context.settings, target, part, path)
                batch_id = target.name.partition("/")[0], number
                tasks.append(
                    Task(name, key | target.key, task_input, batch_id=batch_id, is_blocked=not target.is_ready)
                )
        return tasks

    def validate_inputs(self, context: RunContext) -> None:
        if not context.reads_inputs and not context.count_questions("test"):
            raise InputError(f"{context.directory.shards}: has no test questions: give an intersection `split: test`")

    def get_skip_reason(self, context: RunContext) -> str | None:
        return None if context.count_questions("test") else NO_TEST_QUESTIONS

    def list_obsolete_tasks(self, context: RunContext) -> list[str]:
        """The parts of an earlier, larger test set."""
        current = {status.task.name for status in context.inspect_stage(self)}
        names = (name for parent in set(map(files.parent, current)) for name in context.markers.list_task_names(parent))
        return [name for name in names if name not in current]

    def write_failure_outputs(self, task_input: PredictionInput[Model], cause: str) -> Sequence[str]:
        """Questions without a response are written as failures, so that they are never scored as wrong."""
        questions = (
            question for one in task_input.samples for question in scored(one.read(task_input.directory.shards))
        )
        write_predictions(task_input.path, [Prediction(id=question.id, failure=cause) for question in questions])
        return [task_input.path]

    def summarize(self, context: RunContext, outcome: StageOutcome[PredictionMetadata], summary: Summary) -> None:
        super().summarize(context, outcome, summary)
        targets = {status.task.name: status.task.input.target for status in context.inspect_stage(self)}
        truncated_counts = Counter[str]()
        for name in outcome.executed:
            truncated_counts[targets[name].row.model] += outcome.metadata[name].truncated_count
        blocked = dict.fromkeys(target.row.name for target in targets.values() if not target.is_ready)
        notes = summary[self.label].notes
        notes += [f"{name}: left out, as its adapter is missing or stale: run `rise train`" for name in blocked]
        notes += [
            f"{name}: {count} replies ran on until their limit of tokens" for name, count in (+truncated_counts).items()
        ]

    def explain_upstream_change(self, context: RunContext, task: Task[PredictionInput[Model]]) -> str:
        return SHARDS.explain_change(context, *SPLITS if task.input.target.row.tuned else ["test"])

    def list_evaluated_models(self, context: RunContext) -> list[Contestant]:
        """Return those with a current response, or a recorded failure, for every test question."""
        paths: dict[str, list[str]] = {}
        rows = {}
        incomplete = set()
        for status in context.inspect_stage(self):
            task_input = status.task.input
            name = task_input.target.name
            rows[name] = task_input.target.row
            paths.setdefault(name, []).append(task_input.path)
            is_current = status.marker is not None and status.marker.key == status.task.key
            if not (status.state == "done" or (is_current and files.exists(task_input.path))):
                incomplete.add(name)
        return [row.model_copy(update={"paths": paths[name]}) for name, row in rows.items() if name not in incomplete]


class LocalPredictionStage(PredictionStage[Variant]):
    dependencies = (SHARDS, ADAPTERS)
    resources = ResourceSpec("actors", uses_gpu=True)

    def list_targets(self, context: RunContext, index: Index) -> list[PredictionTarget[Variant]]:
        targets = []
        for variant in context.get_model_variants():
            settings = context.settings
            key = compute_model_key(variant, settings) | CacheKey.from_parts(max_tokens=settings.predict.max_tokens)
            row = _create_row(context, index, model=variant.title, frames=variant.frames)
            adapter_name = get_adapter_name(variant)
            adapter_key = compute_adapter_key(variant, index, settings)
            has_adapter = index.questions("train") and context.markers.read_if_done(adapter_name, adapter_key)
            adapter_path = context.directory.path(adapter_name) if has_adapter else None
            targets.append(PredictionTarget(f"{variant.name}/zero-shot", row, variant, key, adapter_path))
            if index.questions("train"):
                tuned_row = row.model_copy(update={"tuned": True})
                tuned_key = key | get_adapter_part(adapter_key)
                targets.append(PredictionTarget(f"{variant.name}/tuned", tuned_row, variant, tuned_key, adapter_path))
        return targets

    def validate_inputs(self, context: RunContext) -> None:
        super().validate_inputs(context)
        check_model_access(context)

    def create_worker(self, device: str) -> PredictionWorker[Variant]:
        from rise_ray.pipeline.tasks.local_prediction import LocalPredictionWorker

        return LocalPredictionWorker(device)

    def run_batch(
        self, worker: Any, inputs: Sequence[PredictionInput[Variant]]
    ) -> Iterable[TaskOutput[PredictionMetadata]]:
        """The zero-shot and the tuned model share each sample's vision features."""
        outputs: list[TaskOutput[PredictionMetadata]] = worker.predict_together(inputs)
        return outputs


class HostedPredictionStage(PredictionStage[Hosted]):
    dependencies = (SHARDS,)
    resources = ResourceSpec("actors", max_actors=1)  # so that an endpoint's `concurrency` bounds all calls to it

    def list_targets(self, context: RunContext, index: Index) -> list[PredictionTarget[Hosted]]:
        settings = context.settings
        targets = []
        for hosted in settings.predict.hosted:
            mode = {None: "hosted", False: "hosted, no thinking", True: "hosted, thinking"}[hosted.thinking]
            name = f"{folder_name(hosted.model)}/{mode.replace(',', '').replace(' ', '-')}"
            key = CacheKey.from_parts(
                model=hosted.model_dump(exclude=_ENDPOINT_SETTINGS_WITHOUT_EFFECT),
                inputs=settings.model.pixels,
                max_tokens=settings.predict.max_tokens,
            )
            targets.append(
                PredictionTarget(name, _create_row(context, index, model=hosted.model, variant=mode), hosted, key)
            )
        return targets

    def validate_inputs(self, context: RunContext) -> None:
        for endpoint in context.settings.predict.hosted:
            endpoint.api_key()
        if not context.reads_inputs:  # otherwise the shards are about to be rebuilt
            self.prepare(context)

    def prepare(self, context: RunContext) -> None:
        if any(status.state != "done" for status in context.inspect_stage(self)):
            publication.require_publishable_shards(context)

    def create_worker(self, device: str) -> PredictionWorker[Hosted]:
        from rise_ray.pipeline.tasks.hosted_prediction import predict_with_hosted_model

        return predict_with_hosted_model


def get_adapter_part(adapter_key: CacheKey) -> CacheKey:
    return CacheKey.from_parts(adapter=str(adapter_key))


def is_clip_random(index: Index) -> bool:
    return not set(index.intersections("train")).isdisjoint(index.intersections("test"))


def list_evaluated_models(context: RunContext) -> list[Contestant]:
    return [*LOCAL_PREDICTIONS.list_evaluated_models(context), *HOSTED_PREDICTIONS.list_evaluated_models(context)]


def _create_row(context: RunContext, index: Index, **fields: Any) -> Contestant:
    split: Any = "clip-random" if is_clip_random(index) else "held-out"
    return Contestant(split=split, shards=context.directory.shards, paths=[], **fields)


LOCAL_PREDICTIONS = LocalPredictionStage()
HOSTED_PREDICTIONS = HostedPredictionStage()
