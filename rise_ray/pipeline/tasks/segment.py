"""Runs the segmenter on one view of one window."""

import time
from collections.abc import Iterator

from rise_ray.formats.masks import write_masks
from rise_ray.pipeline.progress import frame_progress_callback
from rise_ray.pipeline.stage import TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.regions import get_region_path
from rise_ray.pipeline.stages.segments import SegmentInput
from rise_ray.pipeline.tasks.regions import read_region
from rise_ray.recordings.timeline import Picture
from rise_ray.segmentation.segmenter import Segmenter, load_segmenter

PROGRESS_INTERVAL_SECONDS = 1.0


class SegmentWorker:
    """Loads its models for the first task, and keeps them."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._segmenter: Segmenter | None = None

    def __call__(self, task_input: SegmentInput) -> TaskOutput[TaskMetadata]:
        recording = task_input.recording
        window = task_input.window
        settings = recording.settings
        self._segmenter = self._segmenter or load_segmenter(settings.segmentation, self._device, settings.revisions)
        start_time = time.monotonic()
        report_progress = frame_progress_callback.get()  # here, since the segmenter reads frames in another thread

        def read_frames() -> Iterator[Picture]:
            report_time = time.monotonic()
            for frame in task_input.open_view().pictures(window.frames):
                if time.monotonic() - report_time > PROGRESS_INTERVAL_SECONDS:
                    report_time = time.monotonic()
                    report_progress(frame.frame - window.frames.start)
                yield frame

        region = read_region(get_region_path(recording.directory, recording.intersection.id, task_input.camera))
        path = task_input.get_path()
        write_masks(path, self._segmenter.segment(region, read_frames, window.fps))
        return TaskOutput([path], TaskMetadata(seconds=time.monotonic() - start_time))
