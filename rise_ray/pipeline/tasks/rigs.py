"""Refines one recording's rig."""

from itertools import chain

from rise_ray.pipeline.preflight import compare_views
from rise_ray.pipeline.recording_plan import RecordingPlan
from rise_ray.pipeline.stage import TaskMetadata, TaskOutput
from rise_ray.pipeline.tasks.masks import read_window_masks
from rise_ray.tracking.calibration.extrinsic_refinement import refine_rig, select_calibration_windows


def write_refined_rig(recording: RecordingPlan) -> TaskOutput[TaskMetadata]:
    windows = (read_window_masks(recording, window) for window in select_calibration_windows(recording.plan_windows()))
    first_window = next(windows)
    masks = {camera: view.masks for camera, view in first_window.views.items()}
    notes = compare_views(recording.intersection, recording.recording, masks)
    path = recording.directory.rig(*recording.ids)
    refine_rig(recording.intersection, chain([first_window], windows), recording.settings.tracking).write(path)
    return TaskOutput([path], TaskMetadata(notes=notes))
