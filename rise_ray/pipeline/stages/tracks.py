"""tracks/ and observations/: the unedited tracks with the reviewers' edits applied."""

from collections.abc import Callable
from urllib.parse import unquote

from rise_ray.editing.tracks.edits import corrections_log
from rise_ray.editing.tracks.unedited import Unedited
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.recording_plan import RecordingPlan, split_recordings
from rise_ray.pipeline.results import Summary
from rise_ray.pipeline.stage import Stage, StageOutcome, Task, TaskOutput, TaskStatus
from rise_ray.pipeline.stages.imports import TRACKING_GROUP
from rise_ray.pipeline.stages.unedited_tracks import UNEDITED_TRACKS, TrackMetadata
from rise_ray.pipeline.threads import map_in_threads


class TrackStage(Stage[RecordingPlan, TrackMetadata]):
    name = "tracks"
    label = "track"
    title = "Writing tracks"
    dependencies = (UNEDITED_TRACKS,)
    metadata_type = TrackMetadata
    output_patterns = ("observations/{recording}.parquet", "tracks/{recording}.parquet")
    workload = "seconds"
    group = TRACKING_GROUP

    def plan_tasks(self, context: RunContext) -> list[Task[RecordingPlan]]:
        return [
            Task(one.get_task_name(self.name), one.tracks_key, one, one.name) for one in context.get_recordings(self)
        ]

    def validate_inputs(self, context: RunContext) -> None:
        """An edit that cannot be read stops the run before anything is replaced."""
        pending = [status.task.input for status in context.inspect_stage(self) if status.state != "done"]
        map_in_threads(
            lambda one: corrections_log(one.directory, one.ids).read(), [one for one in pending if one.has_edits]
        )

    def create_worker(self, device: str) -> Callable[[RecordingPlan], TaskOutput[TrackMetadata]]:
        from rise_ray.pipeline.tasks.track_edits import write_edited_tracks

        return write_edited_tracks

    def summarize(self, context: RunContext, outcome: StageOutcome[TrackMetadata], summary: Summary) -> None:
        super().summarize(context, outcome, summary)
        row = summary[self.label]
        if unapplied := self.list_unapplied_edits(context):
            row.notes += ["some track edits are not applied: `rise status` lists them all", *unapplied]
        row.notes += [
            f"{self._get_display_name(name)}: camera {camera!r} has moved since it was calibrated: its pose is "
            "corrected in rigs/"
            for name, metadata in outcome.metadata.items()
            for camera in metadata.displaced_cameras
        ]
        results = outcome.metadata.values()
        count_2d = sum(metadata.track_count_2d for metadata in results)
        row.result = f"{sum(metadata.track_count for metadata in results) - count_2d:,} tracks"
        if count_2d:
            row.result += f", and {count_2d:,} in uncalibrated views"
        if edit_count := sum(metadata.edit_count for metadata in results):
            row.result += f", with {edit_count:,} edits"

    def list_unapplied_edits(self, context: RunContext) -> list[str]:
        """Includes the edits that no run has met yet, unless the inputs are out of reach."""
        from rise_ray.editing.renaming import describe_orphaned_track_edits

        manifest = context.metadata.manifest
        orphans = describe_orphaned_track_edits(context.directory.root, split_recordings(manifest) if manifest else ())
        if not context.reads_inputs:
            markers = {name: context.markers.read(name) for name in context.markers.list_task_names(self.name)}
            lines = {name: self.read_metadata(marker).unapplied for name, marker in markers.items() if marker}
        else:
            edited = [status for status in context.inspect_stage(self) if status.task.input.has_edits]
            lines = dict(
                zip((one.task.name for one in edited), map_in_threads(self._find_unapplied, edited), strict=True)
            )
        return [f"{self._get_display_name(name)}: {line}" for name in lines for line in lines[name]] + orphans

    def _find_unapplied(self, status: TaskStatus[RecordingPlan]) -> list[str]:
        recording = status.task.input
        if status.state == "done" and status.marker:
            return self.read_metadata(status.marker).unapplied
        unedited = Unedited.find(recording.directory, recording.ids)
        if not (unedited and unedited.key == recording.unedited_key):
            return ["its track edits wait for it to be tracked"]
        from rise_ray.pipeline.tasks.track_edits import replay_edits

        return replay_edits(recording, unedited).unapplied

    def _get_display_name(self, task_name: str) -> str:
        return unquote(task_name.removeprefix(f"{self.name}/"))


TRACKS = TrackStage()
