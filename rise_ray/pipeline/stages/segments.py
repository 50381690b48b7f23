"""The segmenter's masks for one view of one window, under work/segments/."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rise_ray.config import Settings
from rise_ray.inputs import InputError
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.recording_plan import RecordingPlan
from rise_ray.pipeline.stage import ResourceSpec, Stage, Task, TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.imports import IMPORTS, TRACKING_GROUP
from rise_ray.pipeline.stages.regions import REGIONS
from rise_ray.recordings.checks import MasksEnd, check_mask_frames
from rise_ray.recordings.timeline import PictureView
from rise_ray.recordings.windows import Window
from rise_ray.storage.cache_key import CacheKey, compute_hash


@dataclass(frozen=True)
class SegmentInput:
    """One view of one window, which is what a segmenter's ids last for."""

    recording: RecordingPlan
    window: Window
    camera: str

    def open_view(self) -> PictureView:
        view = self.recording.open_timeline().views[self.camera]
        assert isinstance(view, PictureView)
        return view

    def compute_key(self) -> CacheKey:
        view = self.open_view()
        frames = self.window.frames.start, self.window.frames.stop
        return CacheKey.from_parts(
            view=self.recording.segment_hashes[self.camera], frames=frames, clock=(view.shift, view.fps)
        )

    def get_task_name(self) -> str:
        """It holds the key, so that a run with other settings, even by mistake, overwrites no GPU's work."""
        parent = self.recording.get_task_name(SegmentStage.name, self.camera)
        return f"{parent}/{self.window.name}-{compute_hash(str(self.compute_key()))[:12]}"

    def get_path(self) -> str:
        return self.recording.directory.work(f"{self.get_task_name()}.jsonl.gz")


class SegmentStage(Stage[SegmentInput, TaskMetadata]):
    name = "segments"
    label = "segment"
    title = "Segmenting"
    dependencies = (REGIONS, IMPORTS)
    resources = ResourceSpec("actors", uses_gpu=True)
    output_patterns = ("work/segments/{recording}/*",)
    workload = "segmented_seconds"
    group = TRACKING_GROUP
    is_intermediate = True
    is_counted = False
    is_prunable = False

    def plan_tasks(self, context: RunContext) -> list[Task[SegmentInput]]:
        tasks = []
        for recording in context.get_recordings(self):
            by_window = plan_window_segments(context, recording)
            tasks += [task for window in self.select_windows(recording, list(by_window)) for task in by_window[window]]
        return tasks

    def select_windows(self, recording: RecordingPlan, windows: list[Window]) -> Sequence[Window]:
        return windows

    def create_worker(self, device: str) -> Callable[[SegmentInput], TaskOutput[TaskMetadata]]:
        from rise_ray.pipeline.tasks.segment import SegmentWorker

        return SegmentWorker(device)


class RigSegmentStage(SegmentStage):
    """The windows that rig refinement reads. The others are segmented as they are tracked, after the rig is known."""

    def project_seconds(self, context: RunContext, full_settings: Settings, scales: Mapping[str, float]) -> float:
        return 0.0  # `SEGMENTS` counts these tasks

    def select_windows(self, recording: RecordingPlan, windows: list[Window]) -> Sequence[Window]:
        if not (recording.is_calibrated and recording.segment_hashes):
            return []
        from rise_ray.tracking.calibration.extrinsic_refinement import select_calibration_windows

        return select_calibration_windows(windows)


def plan_window_segments(context: RunContext, recording: RecordingPlan) -> dict[Window, list[Task[SegmentInput]]]:
    """Return the segmentation tasks of each of the recording's windows. Its masks must have been imported."""

    def plan_segment(window: Window, camera: str) -> Task[SegmentInput]:
        task_input = SegmentInput(recording, window, camera)
        # A GPU need not give the masks that it gave before, so all that was made from those is invalid.
        derived = [
            f"windows/{recording.name}/{window.name}",
            *map(recording.get_task_name, ("masks", "unedited", "tracks")),
        ]
        return Task(
            task_input.get_task_name(),
            task_input.compute_key(),
            task_input,
            recording.name,
            invalidates=tuple(derived),
            frame_count=len(window.frames),
        )

    def plan_all() -> dict[Window, list[Task[SegmentInput]]]:
        windows = _plan_validated_windows(context, recording)
        return {window: [plan_segment(window, camera) for camera in recording.segment_hashes] for window in windows}

    return context.cache_input((SegmentStage.name, recording.name), plan_all)


def _plan_validated_windows(context: RunContext, recording: RecordingPlan) -> list[Window]:
    mask_ends = {}
    for camera in recording.import_keys:
        if marker := context.markers.read(recording.get_task_name(IMPORTS.name, camera)):
            metadata = IMPORTS.read_metadata(marker)
            mask_ends[camera] = MasksEnd(metadata.frames[1], metadata.last_frame_mask_count)
    check_mask_frames(recording.recording, recording.open_timeline(), mask_ends)
    if windows := recording.plan_windows():
        return windows
    paths = ", ".join(filter(None, (view.masks for view in recording.recording.views.values())))
    raise InputError(f"{paths}: no mask lies between the recording's start and end: name other files")


SEGMENTS = SegmentStage()
RIG_SEGMENTS = RigSegmentStage()
