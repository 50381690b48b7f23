"""work/unedited/: a recording's windows, stitched into the tracker's own result."""

from collections.abc import Callable

from pydantic import Field

from rise_ray.editing.tracks.unedited import STAGE_NAME
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.recording_plan import RecordingPlan
from rise_ray.pipeline.stage import Stage, Task, TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.imports import TRACKING_GROUP
from rise_ray.pipeline.stages.masks import MASKS
from rise_ray.pipeline.stages.windows import WINDOWS


class TrackMetadata(TaskMetadata):
    track_count: int = Field(default=0, validation_alias="tracks", serialization_alias="tracks")
    track_count_2d: int = Field(default=0, validation_alias="flat", serialization_alias="flat")
    """How many of them are in uncalibrated views."""
    displaced_cameras: list[str] = Field(default=[], validation_alias="knocked", serialization_alias="knocked")
    edit_count: int = Field(default=0, validation_alias="edits", serialization_alias="edits")
    unapplied: list[str] = Field(default_factory=list)
    """A line for each edit that is in conflict or no longer applies."""


class UneditedTrackStage(Stage[RecordingPlan, TrackMetadata]):
    name = STAGE_NAME
    label = "track"
    title = "Stitching"
    dependencies = (WINDOWS, MASKS)
    metadata_type = TrackMetadata
    output_patterns = ("work/unedited/{recording}/*",)
    workload = "seconds"
    group = TRACKING_GROUP
    is_counted = False

    def plan_tasks(self, context: RunContext) -> list[Task[RecordingPlan]]:
        return [
            Task(one.get_task_name(self.name), one.unedited_key, one, one.name) for one in context.get_recordings(self)
        ]

    def create_worker(self, device: str) -> Callable[[RecordingPlan], TaskOutput[TrackMetadata]]:
        from rise_ray.pipeline.tasks.stitching import write_unedited_tracks

        return write_unedited_tracks


UNEDITED_TRACKS = UneditedTrackStage()
