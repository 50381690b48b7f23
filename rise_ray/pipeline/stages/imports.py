"""Imported masks: validated once, and split into chunks so that a window reads only its own."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import Field

from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.recording_plan import RecordingPlan
from rise_ray.pipeline.stage import Stage, Task, TaskMetadata, TaskOutput

logger = logging.getLogger(__name__)

TRACKING_GROUP = "tracking"


@dataclass(frozen=True)
class ImportInput:
    recording: RecordingPlan
    camera: str


class ImportMetadata(TaskMetadata):
    frames: tuple[int, int]
    """The first frame with a mask, and the frame after the last."""
    last_frame_mask_count: int = Field(validation_alias="last", serialization_alias="last")


class ImportStage(Stage[ImportInput, ImportMetadata]):
    name = "imports"
    label = "segment"
    title = "Importing masks"
    metadata_type = ImportMetadata
    workload = "seconds"
    group = TRACKING_GROUP
    is_intermediate = True
    is_counted = False
    is_prunable = False

    def plan_tasks(self, context: RunContext) -> list[Task[ImportInput]]:
        """This is the first stage to open a recording's files, so it checks them all, before Ray starts."""
        from rise_ray.pipeline.preflight import check_recording_files

        tasks = []
        for recording in context.get_recordings(self):
            for warning in check_recording_files(recording.intersection, recording.recording):
                logger.warning(warning)
            tasks += [
                Task(recording.get_task_name(self.name, camera), key, ImportInput(recording, camera), recording.name)
                for camera, key in recording.import_keys.items()
            ]
        return tasks

    def create_worker(self, device: str) -> Callable[[ImportInput], TaskOutput[ImportMetadata]]:
        from rise_ray.pipeline.tasks.import_masks import import_view

        return import_view


IMPORTS = ImportStage()
