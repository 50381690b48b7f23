"""The paper's second ablation: the run's own samples, split by clip, in the nested run directory clip-random/.

That directory's index points into the run's shards. So both splits have the same questions, with the reviewers' edits,
and no frame is copied.
"""

from collections.abc import Callable
from typing import Any

from rise_ray.config import change
from rise_ray.formats.predictions import Contestant
from rise_ray.formats.shards import SPLITS, Index
from rise_ray.inputs import InputError
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.results import Summary
from rise_ray.pipeline.stage import ResourceSpec, Stage, StageOutcome, Task, TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.adapters import AdapterStage
from rise_ray.pipeline.stages.predictions import (
    LOCAL_PREDICTIONS,
    LocalPredictionStage,
    PredictionTarget,
    is_clip_random,
)
from rise_ray.pipeline.stages.shards import SHARDS
from rise_ray.storage.cache_key import CacheKey
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.vlm.dataset import validation_intersections
from rise_ray.vlm.job import Variant

VERSION = 1
DIRECTORY_NAME = "clip-random"


class _AblationStage(Stage[Any, Any]):
    label = "ablation"
    command = "benchmark"
    is_optional = True


class ClipSplitStage(_AblationStage):
    name = DIRECTORY_NAME
    dependencies = (SHARDS,)
    resources = ResourceSpec("driver")

    def plan_tasks(self, context: RunContext) -> list[Task[RunDirectory]]:
        index = context.read_index()
        if index is None:
            return []
        key = CacheKey.from_parts(version=VERSION, shards=[index.checksum(split) for split in SPLITS])
        return [Task(self.name, key, context.directory)]

    def validate_inputs(self, context: RunContext) -> None:
        if (index := context.read_index()) and is_clip_random(index):
            raise InputError(
                f"{context.directory.shards}: holds no intersection out: make it with qa.split.by=intersection"
            )

    def create_worker(self, device: str) -> Callable[[RunDirectory], TaskOutput[TaskMetadata]]:
        from rise_ray.pipeline.tasks.clip_split import write_clip_split_index

        return write_clip_split_index

    def summarize(self, context: RunContext, outcome: StageOutcome[TaskMetadata], summary: Summary) -> None:
        row = summary.add_result(self.label)
        if _create_ablation_context(context) is None:
            row.notes.append(
                "there is no clip-random table: the held-out intersections have too few moments to lie on both sides"
            )

    def explain_upstream_change(self, context: RunContext, task: Task[RunDirectory]) -> str:
        return SHARDS.explain_change(context, *SPLITS)


class _NestedStage(_AblationStage):
    """Runs another stage in clip-random/. It has no tasks until that directory's index is up to date."""

    def get_context(self, context: RunContext) -> RunContext:
        return _create_ablation_context(context) or context

    def plan_tasks(self, context: RunContext) -> list[Task[Any]]:
        return super().plan_tasks(context) if context.name_prefix else []  # type: ignore[safe-super]

    def validate_inputs(self, context: RunContext) -> None:
        """The stages on the run's own split validate the same inputs."""


class AblationAdapterStage(_NestedStage, AdapterStage):
    pass


class AblationPredictionStage(_NestedStage, LocalPredictionStage):
    def list_targets(self, context: RunContext, index: Index) -> list[PredictionTarget[Variant]]:
        return [target for target in super().list_targets(context, index) if target.row.tuned]


def list_ablation_models(context: RunContext) -> list[Contestant]:
    """Return the tuned models of the clip split, as far as they and their held-out counterparts are up to date."""
    held_out = {(row.model, row.frames) for row in LOCAL_PREDICTIONS.list_evaluated_models(context) if row.tuned}
    return [row for row in ABLATION_PREDICTIONS.list_evaluated_models(context) if (row.model, row.frames) in held_out]


def _create_ablation_context(context: RunContext) -> RunContext | None:
    """It has five frames alone, no hosted model, and the same intersections for validation."""

    def create() -> RunContext | None:
        index = context.read_index()
        if index is None or context.inspect_stage(CLIP_SPLIT)[0].state != "done":
            return None
        clip_index = Index.read(RunDirectory(context.directory.path(DIRECTORY_NAME)).shards)
        if not is_clip_random(clip_index):
            return None
        context.get_model_variants()  # pins their revisions
        settings = context.settings
        available = clip_index.intersections("train")
        validation = [name for name in validation_intersections(index, settings.train) if name in available]
        changes = {"model": {"one_frame": False}, "train": {"validation": validation}, "predict": {"hosted": []}}
        return context.create_nested_context(DIRECTORY_NAME, change(settings, changes, DIRECTORY_NAME))

    return context if context.name_prefix else context.cache_output("ablation_context", create)


CLIP_SPLIT = ClipSplitStage()
ABLATION_ADAPTERS = AblationAdapterStage()
ABLATION_PREDICTIONS = AblationPredictionStage()
