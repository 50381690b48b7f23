"""rigs/: each recording's refined poses, clock offsets, ground and occluders."""

from collections.abc import Callable

from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.recording_plan import RecordingPlan
from rise_ray.pipeline.stage import Stage, Task, TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.imports import IMPORTS, TRACKING_GROUP
from rise_ray.pipeline.stages.segments import RIG_SEGMENTS


class RigStage(Stage[RecordingPlan, TaskMetadata]):
    name = "rigs"
    label = "track"
    title = "Refining rigs"
    dependencies = (IMPORTS, RIG_SEGMENTS)
    output_patterns = ("rigs/{recording}.json",)
    workload = "recordings"
    group = TRACKING_GROUP
    is_counted = False

    def plan_tasks(self, context: RunContext) -> list[Task[RecordingPlan]]:
        return [
            Task(
                recording.get_task_name(self.name),
                recording.unedited_key,
                recording,
                recording.name,
                invalidates=(recording.get_task_name("tracks"), recording.get_task_name("unedited")),
            )
            for recording in context.get_recordings(self)
            if recording.is_calibrated
        ]

    def create_worker(self, device: str) -> Callable[[RecordingPlan], TaskOutput[TaskMetadata]]:
        from rise_ray.pipeline.tasks.rigs import write_refined_rig

        return write_refined_rig


RIGS = RigStage()
