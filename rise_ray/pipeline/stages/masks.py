"""masks/: each view's masks, with ids that last the whole recording."""

from collections.abc import Callable

from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.recording_plan import RecordingPlan
from rise_ray.pipeline.stage import Stage, Task, TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.imports import IMPORTS, TRACKING_GROUP
from rise_ray.pipeline.stages.segments import SEGMENTS


class MaskStage(Stage[RecordingPlan, TaskMetadata]):
    name = "masks"
    label = "segment"
    title = "Joining masks"
    dependencies = (IMPORTS, SEGMENTS)
    output_patterns = ("masks/{recording}/*.jsonl.gz",)
    workload = "seconds"
    group = TRACKING_GROUP
    is_prunable = False

    def plan_tasks(self, context: RunContext) -> list[Task[RecordingPlan]]:
        return [
            Task(one.get_task_name(self.name), one.masks_key, one, one.name) for one in context.get_recordings(self)
        ]

    def validate_inputs(self, context: RunContext) -> None:
        if any(status.state != "done" and status.task.input.segment_hashes for status in context.inspect_stage(self)):
            from rise_ray.segmentation.segmenter import check_access

            check_access(context.settings.segmentation, context.settings.revisions)

    def create_worker(self, device: str) -> Callable[[RecordingPlan], TaskOutput[TaskMetadata]]:
        from rise_ray.pipeline.tasks.masks import write_recording_masks

        return write_recording_masks


MASKS = MaskStage()
