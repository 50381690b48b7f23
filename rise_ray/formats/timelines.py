"""A recording's timeline in a run folder, which knows how long each view without pictures lasts."""

from rise_ray.recordings.manifest import Recording
from rise_ray.recordings.timeline import Timeline
from rise_ray.storage.run_directory import RunDirectory, encode_id_path


def open_timeline(folder: RunDirectory | None, intersection: str, recording: Recording) -> Timeline:
    """A view without pictures has no frames until its masks are imported."""
    spans = {}
    for camera, view in recording.views.items():
        if not view.has_pictures:
            marker = folder and folder.markers.read(f"imports/{encode_id_path(intersection, recording.id, camera)}")
            spans[camera] = range(*marker.metadata.get("frames", [0]) if marker else [0])
    return Timeline.open(recording, spans)
