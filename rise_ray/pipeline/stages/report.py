"""reports/index.html and reports/scores.json, from whatever the run directory holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rise_ray.formats.predictions import Contestant
from rise_ray.formats.shards import INDEX_NAME
from rise_ray.pipeline import publication
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.recording_plan import split_recordings
from rise_ray.pipeline.results import Summary
from rise_ray.pipeline.stage import AnyStage, ResourceSpec, Stage, StageOutcome, Task, TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.clip_split_ablation import list_ablation_models
from rise_ray.pipeline.stages.overlays import OVERLAYS
from rise_ray.pipeline.stages.predictions import HOSTED_PREDICTIONS, LOCAL_PREDICTIONS, list_evaluated_models
from rise_ray.pipeline.stages.tracks import TRACKS
from rise_ray.pipeline.threads import map_in_threads
from rise_ray.recordings.manifest import Manifest
from rise_ray.reports.settings import Omission, ReportSettings
from rise_ray.storage import files
from rise_ray.storage.cache_key import CacheKey
from rise_ray.storage.run_directory import RunDirectory

VERSION = 3


@dataclass(frozen=True)
class ReportInput:
    directory: RunDirectory
    manifest: Manifest | None
    settings: ReportSettings
    models: Sequence[Contestant]
    comparison: Sequence[Contestant]
    failures: dict[str, str]
    omission: Omission | None


class ReportMetadata(TaskMetadata):
    text: str = ""
    """The score tables, for a terminal."""


class ReportStage(Stage[ReportInput, ReportMetadata]):
    name = "report"
    label = "score"
    dependencies = (OVERLAYS, LOCAL_PREDICTIONS, HOSTED_PREDICTIONS)
    resources = ResourceSpec("driver")
    metadata_type = ReportMetadata
    output_patterns = ("reports/index.html", "reports/scores.json")
    command = "report"

    def plan_tasks(self, context: RunContext) -> list[Task[ReportInput]]:
        omission = publication.get_report_omission(context)
        models = list_evaluated_models(context)
        comparison = context.comparison or (list_ablation_models(context) if models else [])
        overlays = [] if omission and omission.omits_overlays else context.inspect_stage(OVERLAYS)
        failures = _read_tracking_failures(context) | context.failures
        index_path = files.join(context.directory.shards, INDEX_NAME)
        key = CacheKey.from_parts(
            version=VERSION,
            overlays={one.task.input.name: str(one.task.key) for one in overlays if one.task.name not in failures},
            shards=files.exists(index_path) and files.stamp(index_path),
            predictions=[(row.name, map_in_threads(files.stamp, row.paths)) for row in (*models, *comparison)],
            failures=failures,
            report=context.settings.report,
        )
        if omission:
            key |= CacheKey.from_parts(omission=omission)
        manifest = context.metadata.manifest
        task_input = ReportInput(
            context.directory, manifest, context.settings.report, models, comparison, failures, omission
        )
        return [Task(self.name, key, task_input)]

    def validate_inputs(self, context: RunContext) -> None:
        if not context.reads_inputs:  # otherwise the shards are about to be rebuilt
            publication.require_current_redaction(context)

    def create_worker(self, device: str) -> Callable[[ReportInput], TaskOutput[ReportMetadata]]:
        from rise_ray.pipeline.tasks.reports import write_report_page

        return write_report_page

    def summarize(self, context: RunContext, outcome: StageOutcome[ReportMetadata], summary: Summary) -> None:
        super().summarize(context, outcome, summary)
        summary.report = files.join(context.directory.reports, "index.html")
        summary.tables = outcome.metadata[self.name].text

    def explain_upstream_change(self, context: RunContext, task: Task[ReportInput]) -> str:
        dependencies: tuple[AnyStage, ...] = self.dependencies
        has_pending_work = any(
            status.state in ("stale", "missing") or stage.explain_upstream_change(context, status.task)
            for stage in dependencies
            for status in context.inspect_stage(stage)
        )
        return "it is written again if what it shows changes" if has_pending_work else ""


def _read_tracking_failures(context: RunContext) -> dict[str, str]:
    manifest = context.metadata.manifest
    names = [f"{TRACKS.name}/{name}" for name in split_recordings(manifest)] if manifest else []
    markers = map_in_threads(context.markers.read, names)
    return {name: marker.failure for name, marker in zip(names, markers, strict=True) if marker and marker.failure}


REPORT = ReportStage()
