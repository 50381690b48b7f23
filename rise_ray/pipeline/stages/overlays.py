"""reports/recordings/: each recording's tracks, drawn over its redacted frames."""

from collections.abc import Callable

from rise_ray.pipeline import publication
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.recording_plan import RecordingContext
from rise_ray.pipeline.stage import Stage, Task, TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.tracks import TRACKS
from rise_ray.reports import summary
from rise_ray.reports.recording import VERSION
from rise_ray.storage.cache_key import CacheKey


class OverlayStage(Stage[RecordingContext, TaskMetadata]):
    name = "overlays"
    title = "Drawing overlays"
    dependencies = (TRACKS,)
    output_patterns = tuple(
        f"reports/recordings/{{recording}}/{name}"
        for name in (summary.VIDEO, summary.STILL, summary.BIRDS_EYE, summary.SUMMARY)
    )
    workload = "recordings"
    command = "report"
    shows_frames = True

    def plan_tasks(self, context: RunContext) -> list[Task[RecordingContext]]:
        settings = context.settings
        recordings = (
            context.get_recordings(self) if context.reads_inputs else publication.list_publishable_recordings(context)
        )
        tasks: list[Task[RecordingContext]] = []
        for recording in recordings:
            key = CacheKey.from_parts(
                version=VERSION,
                tracks=str(recording.tracks_key),
                overlay_seconds=settings.report.overlay_seconds,
                privacy=(settings.qa.blur, [camera.private for camera in recording.intersection.cameras]),
            )
            tasks.append(Task(recording.get_task_name(self.name), key, recording, recording.name))
        return tasks

    def get_skip_reason(self, context: RunContext) -> str | None:
        omission = publication.get_report_omission(context)
        return f"no overlay was drawn. {omission.reason}" if omission and omission.omits_overlays else None

    def create_worker(self, device: str) -> Callable[[RecordingContext], TaskOutput[TaskMetadata]]:
        from rise_ray.pipeline.tasks.reports import write_overlay

        return write_overlay


OVERLAYS = OverlayStage()
