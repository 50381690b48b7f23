"""adapters/: one LoRA adapter for each model."""

import json
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from rise_ray.config import ClusterSettings, Settings
from rise_ray.formats.shards import Index
from rise_ray.inputs import InputError
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.execution.executor import Executor
from rise_ray.pipeline.results import Summary
from rise_ray.pipeline.stage import ResourceSpec, Stage, StageOutcome, Task, TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.shards import SHARDS
from rise_ray.storage import files
from rise_ray.storage.cache_key import CacheKey, compute_hash
from rise_ray.vlm.dataset import ENOUGH_INTERSECTIONS, validation_intersections
from rise_ray.vlm.job import RECORD_NAME, Job, Variant
from rise_ray.vlm.settings import TrainSettings

VERSION = 1
_SETTINGS_WITHOUT_EFFECT = {"workers", "cache_gib", "checkpoint_seconds"}


@dataclass(frozen=True)
class TrainingInput:
    job: Job
    executor: Executor
    cluster_settings: ClusterSettings


class AdapterStage(Stage[TrainingInput, TaskMetadata]):
    name = "adapters"
    label = "train"
    dependencies = (SHARDS,)
    resources = ResourceSpec("driver")  # which hands each job to `Executor.run_training`
    output_patterns = (
        "adapters/*/adapter_config.json",
        "adapters/*/adapter_model.safetensors",
        "adapters/*/training.json",
    )
    command = "train"

    def plan_tasks(self, context: RunContext) -> list[Task[TrainingInput]]:
        index = context.read_index()
        if not (index and index.questions("train")):
            return []
        tasks = []
        directory = context.directory
        for variant in context.get_model_variants():
            settings = context.settings
            name = get_adapter_name(variant)
            key = compute_adapter_key(variant, index, settings)
            job = Job(
                variant=variant,
                model=settings.model,
                train=settings.train,
                shards=directory.shards,
                adapter=directory.path(name),
                scratch=directory.work("training", variant.name),
                key=compute_hash(str(key)),
            )
            tasks.append(Task(name, key, TrainingInput(job, context.executor, settings.cluster)))
        return tasks

    def validate_inputs(self, context: RunContext) -> None:
        if not context.reads_inputs and not context.count_questions("train"):
            raise InputError(
                f"{context.directory.shards}: has no training questions: give an intersection `split: train`"
            )
        check_model_access(context)

    def get_skip_reason(self, context: RunContext) -> str | None:
        if not context.reads_inputs:  # `rise train` needs no test split
            return None
        if not context.count_questions("test"):
            return NO_TEST_QUESTIONS
        return (
            None
            if context.count_questions("train")
            else "no model was tuned, since no training intersection has questions"
        )

    def create_worker(self, device: str) -> Callable[[TrainingInput], TaskOutput[TaskMetadata]]:
        from rise_ray.pipeline.tasks.training import train_adapter

        return train_adapter

    def summarize(self, context: RunContext, outcome: StageOutcome[TaskMetadata], summary: Summary) -> None:
        super().summarize(context, outcome, summary)
        index = context.read_index()
        could_validate = index and 2 < len(index.intersections("train")) < ENOUGH_INTERSECTIONS
        if outcome.executed and could_validate and context.settings.train.validation is None:
            note = "all training intersections were trained on: for a validation loss, set train.validation"
            summary[self.label].notes.append(note)

    def explain_upstream_change(self, context: RunContext, task: Task[TrainingInput]) -> str:
        return SHARDS.explain_change(context, "train")

    def project_seconds(self, context: RunContext, full_settings: Settings, scales: Mapping[str, float]) -> float:
        """At the rate of the pilot's steps, which find no vision feature in the cache as later epochs do."""
        settings = full_settings.train
        step_count = context.count_questions("train") * scales["samples"] * settings.epochs / settings.batch_questions
        seconds = 0.0
        for status in context.inspect_stage(self):
            if status.state == "done":
                record = json.loads(files.read_bytes(files.join(status.task.input.job.adapter, RECORD_NAME)))
                step_seconds = statistics.median(record["step_seconds"]) * record["workers"]
                seconds += step_seconds * min(step_count, settings.max_steps or step_count)
        return seconds


NO_TEST_QUESTIONS = "no model was tuned or scored, since no held-out intersection has questions"


def check_model_access(context: RunContext) -> None:
    """Resolve and pin the local models, unless the manifests show that there will be no questions."""
    manifest = context.metadata.manifest
    views = (view for _, recording in manifest.recordings() for view in recording.views.values()) if manifest else ()
    if manifest is None or any(view.has_pictures for view in views):
        context.get_model_variants()


def get_adapter_name(variant: Variant) -> str:
    """The task's name, which is also the adapter's path in the run directory."""
    return f"{AdapterStage.name}/{variant.name}"


def compute_model_key(variant: Variant, settings: Settings) -> CacheKey:
    """What any result of a local model depends on."""
    inputs = settings.model.model_dump(include={"pixels", "precision"})
    return CacheKey.from_parts(model=variant.source, frames=variant.frames, inputs=inputs)


def describe_recipe(settings: TrainSettings, validation: list[str]) -> dict[str, object]:
    """`validation` names the intersections that are kept out of training."""
    return settings.model_dump(exclude=_SETTINGS_WITHOUT_EFFECT) | {"validation": validation}


def compute_adapter_key(variant: Variant, index: Index, settings: Settings) -> CacheKey:
    recipe = describe_recipe(settings.train, validation_intersections(index, settings.train))
    key = CacheKey.from_parts(version=VERSION, settings=recipe, shards=index.checksum("train"))
    return key | compute_model_key(variant, settings)


ADAPTERS = AdapterStage()
