"""Tracks one recording in this process, from masks in memory: for notebooks and short recordings."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import NamedTuple

from rise_ray.formats.masks import Mask, ViewMasks, WindowMasks
from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.inputs import InputError
from rise_ray.recordings.manifest import Intersection, Recording
from rise_ray.recordings.timeline import Timeline
from rise_ray.recordings.windows import Window, WindowSettings, plan_windows
from rise_ray.tracking.calibration.extrinsic_refinement import refine_rig, select_calibration_windows
from rise_ray.tracking.features.window_features import FeatureExtractor
from rise_ray.tracking.settings import TrackingSettings
from rise_ray.tracking.stitching.track_stitching import stitch_windows
from rise_ray.tracking.window import solve_window

_DEFAULT_TRACKING_SETTINGS = TrackingSettings()
_DEFAULT_WINDOW_SETTINGS = WindowSettings()


class TrackingResult(NamedTuple):
    rig: Rig
    tracks: Tracks
    observations: Observations
    notes: list[str]
    """Warnings for the user."""


def track_recording(
    intersection: Intersection,
    recording: Recording,
    masks: Mapping[str, Iterable[Mask]],
    settings: TrackingSettings = _DEFAULT_TRACKING_SETTINGS,
    windows: WindowSettings = _DEFAULT_WINDOW_SETTINGS,
) -> TrackingResult:
    """Return the rig, tracks and observations that `rise track` writes for the calibrated cameras of `recording`.

    `masks` maps the camera id of each view to its masks, in any order. `windows` sets the length and overlap of the
    windows. Raises `InputError` if the keys of `masks` differ from the views, or if no camera is calibrated.
    """
    if masks.keys() != recording.views.keys():
        raise InputError(
            f"masks: are given for {list(masks)}, but recording {recording.id!r} has the views "
            f"{list(recording.views)}: pass one entry for each view"
        )
    if not any(intersection.camera(camera_id).calibrated for camera_id in masks):
        raise InputError(
            f"recording {recording.id!r}: none of its cameras is calibrated: set world_to_camera for at least one"
        )
    get_frame = attrgetter("frame")
    sorted_masks = {camera_id: sorted(view_masks, key=get_frame) for camera_id, view_masks in masks.items()}
    frame_ranges = {
        camera_id: range(view_masks[0].frame, view_masks[-1].frame + 1) if view_masks else range(0)
        for camera_id, view_masks in sorted_masks.items()
    }
    timeline = Timeline.open(recording, frame_ranges)

    def get_window_masks(window: Window) -> WindowMasks:
        views = {}
        for camera_id, view_masks in sorted_masks.items():
            start = bisect_left(view_masks, window.frames.start, key=get_frame)
            stop = bisect_left(view_masks, window.frames.stop, key=get_frame)
            views[camera_id] = ViewMasks(timeline.views[camera_id].times(window.frames), view_masks[start:stop])
        return WindowMasks(window, views)

    planned_windows = plan_windows(timeline.frames, recording.fps, windows)
    rig = refine_rig(intersection, map(get_window_masks, select_calibration_windows(planned_windows)), settings)
    extractor = FeatureExtractor(intersection, rig, settings)
    results = [
        solve_window(extractor.extract_features(get_window_masks(window)), settings) for window in planned_windows
    ]
    track_tables = [Tracks.empty()]
    observation_tables = [Observations.empty()]
    for tracks, observations in stitch_windows(lambda: results):
        track_tables.append(tracks)
        observation_tables.append(observations)
    warnings = [warning for result in results for warning in result.warnings]
    return TrackingResult(
        rig, Tracks.concat(track_tables).sorted(), Observations.concat(observation_tables).sorted(), warnings
    )
