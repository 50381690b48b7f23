"""Each window's tracks. One actor segments a window and extracts its features, and a second fits the cuboids."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.recording_plan import RecordingPlan
from rise_ray.pipeline.stage import ChainedStage, Task, TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.imports import TRACKING_GROUP
from rise_ray.pipeline.stages.rigs import RIGS
from rise_ray.pipeline.stages.segments import SEGMENTS, plan_window_segments
from rise_ray.recordings.windows import Window

if TYPE_CHECKING:
    from rise_ray.tracking.features.window_features import WindowFeatures


@dataclass(frozen=True)
class WindowInput:
    recording: RecordingPlan
    window: Window
    features: WindowFeatures | None = None
    """Set by the preprocessor."""

    def get_task_name(self) -> str:
        return f"{self.recording.get_task_name(WindowStage.name)}/{self.window.name}"

    def get_path(self) -> str:
        return self.recording.directory.work(f"{self.get_task_name()}.npz")


class WindowStage(ChainedStage[WindowInput, TaskMetadata]):
    name = "windows"
    label = "track"
    title = "Tracking windows"
    dependencies = (RIGS,)
    prerequisite_stage = SEGMENTS
    workload = "windowed_seconds"
    group = TRACKING_GROUP
    is_intermediate = True
    is_counted = False
    is_prunable = False

    def plan_tasks(self, context: RunContext) -> list[Task[WindowInput]]:
        tasks = []
        for recording in context.get_recordings(self):
            for window, segments in plan_window_segments(context, recording).items() if recording.is_calibrated else ():
                task_input = WindowInput(recording, window)
                name = task_input.get_task_name()
                tasks.append(
                    Task(name, recording.unedited_key, task_input, recording.name, prerequisites=tuple(segments))
                )
        return tasks

    def create_preprocessor(self, device: str) -> Callable[[WindowInput], WindowInput]:
        from rise_ray.pipeline.tasks.windows import WindowFeatureWorker

        return WindowFeatureWorker(device)

    def create_worker(self, device: str) -> Callable[[WindowInput], TaskOutput[TaskMetadata]]:
        from rise_ray.pipeline.tasks.windows import write_window_tracks

        return write_window_tracks


WINDOWS = WindowStage()
