"""Stitches a recording's windows, and tracks its uncalibrated views in 2D."""

from collections.abc import Iterator

from rise_ray.editing.tracks.unedited import Unedited
from rise_ray.formats.masks import read_masks
from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.pipeline.recording_plan import RecordingPlan
from rise_ray.pipeline.stage import TaskOutput
from rise_ray.pipeline.stages.rigs import RIGS
from rise_ray.pipeline.stages.unedited_tracks import TrackMetadata
from rise_ray.pipeline.stages.windows import WindowInput
from rise_ray.pipeline.tasks.masks import join_view_windows
from rise_ray.tracking.stitching.track_stitching import stitch_windows
from rise_ray.tracking.tracks_2d import build_2d_tracks
from rise_ray.tracking.window_result import WindowResult


def write_unedited_tracks(recording: RecordingPlan) -> TaskOutput[TrackMetadata]:
    directory = recording.directory
    windows = recording.plan_windows() if recording.is_calibrated else []
    rig_marker = directory.markers.read(recording.get_task_name(RIGS.name)) if windows else None
    notes = dict.fromkeys(RIGS.read_metadata(rig_marker).notes if rig_marker else ())
    cameras = [recording.intersection.camera(camera) for camera in recording.recording.views]
    # By segmented camera and window, the id in masks/ of each of the window's own ids.
    mask_ids = {
        camera.id: [window.ids for window in join_view_windows(recording, camera.id)]
        for camera in cameras
        if camera.calibrated and camera.id in recording.segment_hashes
    }

    def read_windows() -> Iterator[WindowResult]:
        for index, window in enumerate(windows):
            tracks = WindowResult.read_npz(WindowInput(recording, window).get_path())
            notes.update(dict.fromkeys(tracks.warnings))
            yield tracks.remap_mask_ids({camera: ids[index] for camera, ids in mask_ids.items()})

    output = Unedited.at(directory, recording.ids, recording.unedited_key)
    track_count = 0
    with (
        Tracks.writer(output.tracks, *recording.ids) as write_tracks,
        Observations.writer(output.observations, *recording.ids) as write_observations,
    ):
        for tracks, observations in stitch_windows(read_windows):
            write_tracks(tracks)
            write_observations(observations)
            track_count = int(tracks.track_id.max(initial=track_count - 1)) + 1
        track_count_3d = track_count
        frames = recording.open_timeline().frames
        for camera in cameras:
            if not camera.calibrated:
                masks = (
                    mask for mask in read_masks(directory.masks(*recording.ids, camera.id)) if mask.frame in frames
                )
                observations = build_2d_tracks(camera.id, masks, track_count)
                write_observations(observations)
                track_count = int(observations.track_id.max(initial=track_count - 1)) + 1
    if not track_count:
        notes["no road user was tracked: look at the calibration with `rise check --pictures`"] = None
    paths = [output.tracks, output.observations]
    displaced_cameras = []
    if recording.is_calibrated:
        paths.append(directory.rig(*recording.ids))  # so that the tracks count as missing without their rig
        displaced_cameras = [name for name, camera in Rig.read(paths[-1]).cameras.items() if camera.knocked]
    metadata = TrackMetadata(
        track_count=track_count,
        track_count_2d=track_count - track_count_3d,
        notes=list(notes),
        displaced_cameras=displaced_cameras,
    )
    return TaskOutput(paths, metadata)
