"""Reads a window's masks, and joins a recording's windows into masks/."""

from collections.abc import Iterator

from rise_ray.formats.masks import ViewMasks, WindowMasks, read_masks, write_masks
from rise_ray.pipeline.recording_plan import RecordingPlan
from rise_ray.pipeline.stage import TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.segments import SegmentInput
from rise_ray.pipeline.tasks.import_masks import list_chunk_paths, read_imported_frames
from rise_ray.recordings.windows import Window
from rise_ray.segmentation.joining import Joined, join_windows
from rise_ray.storage import files


def read_window_masks(recording: RecordingPlan, window: Window) -> WindowMasks:
    """Of the calibrated views, which must have been segmented or imported."""
    views = {}
    for camera, view in recording.open_timeline().views.items():
        if not recording.intersection.camera(camera).calibrated:
            continue
        if camera in recording.import_keys:
            masks = read_imported_frames(recording, camera, window.frames)
        else:
            masks = read_masks(SegmentInput(recording, window, camera).get_path())
        views[camera] = ViewMasks(view.times(window.frames), list(masks))
    return WindowMasks(window, views)


def join_view_windows(recording: RecordingPlan, camera: str) -> Iterator[Joined]:
    """Yield each window of a segmented view, with ids that last the recording."""
    windows = recording.plan_windows()
    return join_windows((one, list(read_masks(SegmentInput(recording, one, camera).get_path()))) for one in windows)


def write_recording_masks(recording: RecordingPlan) -> TaskOutput[TaskMetadata]:
    paths = []
    for camera, view in recording.recording.views.items():
        path = recording.directory.masks(*recording.ids, camera)
        if view.masks is None:
            write_masks(path, (mask for window in join_view_windows(recording, camera) for mask in window.masks))
        elif files.is_same_path(path, view.masks):  # an input is never an output
            continue
        else:
            with files.create(path) as file:
                for chunk_path in list_chunk_paths(recording, camera):
                    file.write(files.read_bytes(chunk_path))  # concatenated gzip files are a gzip file
        paths.append(path)
    return TaskOutput(paths, TaskMetadata())
