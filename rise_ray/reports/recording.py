"""One recording's part of the report: its overlay, its bird's-eye plot and its summary."""

from collections.abc import Iterator, Sequence

import numpy as np

from rise_ray.arrays import Image
from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.recordings.manifest import Intersection, Recording
from rise_ray.recordings.timeline import Timeline
from rise_ray.reports import summary
from rise_ray.reports.settings import ReportSettings
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory

VERSION = 3


def report_recording(
    run: RunDirectory,
    intersection: Intersection,
    recording: Recording,
    timeline: Timeline,
    settings: ReportSettings,
    *,
    blur: bool,
    notes: Sequence[str] = (),
) -> list[str]:
    """Reads the recording's masks, rig, tracks and observations from `run`, and returns the paths that it wrote."""
    # Planning imports this module for its version, and must not wait for OpenCV and Matplotlib.
    from rise_ray.qa.footage import Footage, jpeg
    from rise_ray.reports.overlay import busiest_frames, encode_video, mosaics
    from rise_ray.reports.plans import birds_eye

    name, cameras = (intersection.id, recording.id), [intersection.camera(camera) for camera in recording.views]
    calibrated = [camera for camera in cameras if camera.calibrated]
    rig = Rig.read(run.rig(*name)) if calibrated else Rig.of(intersection)
    tracks = Tracks.read(run.tracks(*name)) if calibrated else Tracks.empty()
    observations = Observations.read(run.observations(*name))

    frames = busiest_frames(timeline, tracks, observations, settings.overlay_seconds)
    middle = frames[len(frames) // 2]
    footage = Footage(intersection, recording, timeline, {c.id: run.masks(*name, c.id) for c in cameras}, blur)
    pictures: dict[str, bytes] = {}

    def keeping_the_still() -> Iterator[Image]:
        for frame, mosaic in zip(frames, mosaics(footage, frames, rig, tracks, observations), strict=True):
            if frame == middle:
                pictures[summary.STILL] = jpeg(mosaic)
            yield mosaic

    if len(frames) > 1:
        pictures[summary.VIDEO] = encode_video(keeping_the_still(), timeline.fps / frames.step)
    else:
        next(keeping_the_still())
    if calibrated and intersection.region:
        poses = {camera.id: rig.calibration(camera) for camera in calibrated}
        pictures[summary.BIRDS_EYE] = birds_eye(intersection.region, poses, tracks, middle)

    facts = summary.RecordingSummary(
        intersection=intersection.id,
        recording=recording.id,
        seconds=len(timeline.frames) / timeline.fps,
        tracks=summary.count_tracks(tracks),
        flat_tracks=len(np.setdiff1d(observations.track_id, tracks.track_id)),
        support=np.bincount(np.minimum(tracks.views, 3), minlength=4).tolist(),
        agreement=summary.Agreement.of(observations),
        cameras=summary.summarise_cameras(cameras, rig, observations),
        notes=list(notes),
        overlay=(frames.start / timeline.fps, frames.stop / timeline.fps),
        still=middle / timeline.fps,
        pictures=sorted(pictures),
    )
    folder = files.join(run.reports, facts.folder)
    # One left from other settings could show what is now to be blurred.
    for stale in {summary.VIDEO, summary.BIRDS_EYE} - pictures.keys():
        files.remove(files.join(folder, stale))
    outputs = pictures | {summary.SUMMARY: facts.model_dump_json().encode()}
    for file, content in outputs.items():
        files.write_bytes(files.join(folder, file), content)
    return [files.join(folder, file) for file in outputs]
