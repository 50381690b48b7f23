"""Applies the reviewers' edits to a recording's unedited tracks."""

from typing import TYPE_CHECKING

from rise_ray.editing.tracks.edits import corrections_log
from rise_ray.editing.tracks.unedited import Unedited
from rise_ray.formats.masks import read_masks
from rise_ray.pipeline.recording_plan import RecordingPlan
from rise_ray.pipeline.stage import TaskOutput
from rise_ray.pipeline.stages.unedited_tracks import UNEDITED_TRACKS, TrackMetadata
from rise_ray.storage import files

if TYPE_CHECKING:
    from rise_ray.editing.tracks.replay import Corrected


def write_edited_tracks(recording: RecordingPlan) -> TaskOutput[TrackMetadata]:
    directory = recording.directory
    source = Unedited.at(directory, recording.ids, recording.unedited_key)
    marker = directory.markers.read(recording.get_task_name(UNEDITED_TRACKS.name))
    assert marker
    changes: dict[str, object] = {"seconds": None}
    tracks_path = directory.tracks(*recording.ids)
    observations_path = directory.observations(*recording.ids)
    if recording.has_edits:
        from rise_ray.editing.tracks.tables import tables

        result = replay_edits(recording, source)
        active_tracks = list(result.roster.living())
        tracks, observations = tables(
            result.roster.cameras,
            active_tracks,
            lambda camera, frames: read_masks(directory.masks(*recording.ids, camera), frames),
        )
        tracks.write(tracks_path, *recording.ids)
        observations.write(observations_path, *recording.ids)
        changes |= {
            "track_count": len(active_tracks),
            "track_count_2d": len(active_tracks) - len(set(tracks.track_id.tolist())),
            "edit_count": sum(outcome.problem is None for outcome in result.outcomes),
            "unapplied": result.unapplied,
        }
    else:
        files.copy(source.tracks, tracks_path)
        files.copy(source.observations, observations_path)
    metadata = UNEDITED_TRACKS.read_metadata(marker).model_copy(update=changes)
    return TaskOutput([tracks_path, observations_path, *marker.outputs], metadata)


def replay_edits(recording: RecordingPlan, source: Unedited) -> Corrected:
    from rise_ray.editing.tracks.replay import (  # most recordings have no edits, and need not load it
        read_roster,
        replay,
    )

    tracks = read_roster(recording.directory, recording.intersection, recording.recording, source)
    return replay(tracks, corrections_log(recording.directory, recording.ids).read())
