"""The one check before a frame leaves a run directory: in an export, in a report, or to a hosted model.

It compares the manifests on disk with what was built, opens no media, and refuses when it cannot tell.
"""

import copy
from dataclasses import dataclass
from enum import Enum, auto
from urllib.parse import unquote

from rise_ray.inputs import InputError
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.pilot_sample import sample_manifest
from rise_ray.pipeline.recording_plan import RecordingContext, describe_timing, split_recordings
from rise_ray.pipeline.stage import AnyStage, TaskStatus, collect_dependencies
from rise_ray.pipeline.stages.questions import QUESTIONS, get_redaction_key
from rise_ray.pipeline.stages.shards import SHARDS, match_samples
from rise_ray.pipeline.stages.tracks import TRACKS
from rise_ray.pipeline.threads import map_in_threads
from rise_ray.recordings.manifest import Intersection, Manifest, read_manifests
from rise_ray.reports.settings import Omission
from rise_ray.storage.cache_key import CacheKey

_REBUILD_ADVICE = "run `rise qa` again first"


class ProblemKind(Enum):
    UNREADABLE_MANIFEST = auto()
    WITHDRAWN_FOOTAGE = auto()
    CHANGED_REDACTION = auto()
    UNKNOWN_REDACTION = auto()


@dataclass(frozen=True)
class PublicationProblem:
    kind: ProblemKind
    message: str


def read_current_manifest(context: RunContext) -> Manifest:
    """Read the run's manifests as they are now. The files that they name need not exist."""
    metadata = context.metadata
    try:
        if not metadata.manifests:
            raise InputError("run.json names none")
        manifest = context.cache_output("manifest", lambda: read_manifests(metadata.manifests, must_exist=False))
    except InputError as error:
        raise InputError(
            f"{context.directory.root}: its manifests cannot be read, so what is private is unknown ({error}): restore "
            "them, or run `rise qa` or `rise track` with their new paths"
        ) from None
    return sample_manifest(manifest) if metadata.is_pilot else manifest


def find_privacy_problem(context: RunContext) -> PublicationProblem | None:
    """Check that the shards hold only footage that the manifests still name, redacted as they now require."""
    if context.metadata.manifest is None:  # the directory was given its shards, and has no manifest to differ from
        return None
    try:
        manifest = read_current_manifest(context)
    except InputError as error:
        return PublicationProblem(ProblemKind.UNREADABLE_MANIFEST, str(error))
    shards = context.directory.shards
    samples = dict(match_samples(context, manifest))
    intersections = split_recordings(manifest)
    names = sorted(set(filter(None, samples.values())))
    markers = map_in_threads(lambda name: context.markers.read(f"{QUESTIONS.name}/{name}"), names)
    for name, marker in zip(names, markers, strict=True):
        if marker and marker.key and not marker.key.includes(get_redaction_key(intersections[name], context.settings)):
            message = f"{shards}: is stale ({unquote(name)}: changed: private or qa.blur): {_REBUILD_ADVICE}"
            return PublicationProblem(ProblemKind.CHANGED_REDACTION, message)
    if key := next((key for key, name in samples.items() if name is None), None):
        message = f"{shards}: has footage that the manifests no longer name (the sample {key}): {_REBUILD_ADVICE}"
        return PublicationProblem(ProblemKind.WITHDRAWN_FOOTAGE, message)
    # Any question task invalidates the shards' marker, so with that marker the others describe what the shards hold.
    if samples and not all(marker and marker.is_committed for marker in (*markers, context.markers.read(SHARDS.name))):
        message = f"{shards}: work/ does not record how its frames were redacted: {_REBUILD_ADVICE}"
        return PublicationProblem(ProblemKind.UNKNOWN_REDACTION, message)
    return None


def require_publishable_shards(context: RunContext) -> None:
    """For exports and hosted models: the shards must have no privacy problem, and be up to date."""
    context.clear_output_cache()
    if problem := find_privacy_problem(context):
        raise InputError(problem.message)
    if context.metadata.manifest is None:
        return
    try:
        stale = list_stale_tasks(context, SHARDS)
    except InputError as error:
        raise InputError(f"{context.directory.shards}: may be stale ({error}): {_REBUILD_ADVICE}") from None
    if stale:
        raise InputError(
            f"{context.directory.shards}: is stale ({stale[0].task.name}: {stale[0].reason}): {_REBUILD_ADVICE}"
        )


def require_current_redaction(context: RunContext, *kinds: ProblemKind) -> None:
    """Raise if the shards' redaction is out of date, or if they have a problem of one of `kinds`."""
    problem = find_privacy_problem(context)
    if problem and problem.kind in (ProblemKind.CHANGED_REDACTION, *kinds):
        raise InputError(problem.message)


def get_report_omission(context: RunContext) -> Omission | None:
    """Return what a report must leave out, or None if it may show every frame."""
    problem = find_privacy_problem(context)
    if problem is None:
        return None
    if problem.kind is ProblemKind.WITHDRAWN_FOOTAGE:
        return Omission(f"The dataset and its scores are left out. {problem.message}", omits_dataset=True)
    omits_overlays = problem.kind is not ProblemKind.UNKNOWN_REDACTION
    return Omission(f"Frames are left out. {problem.message}", omits_overlays=omits_overlays)


def list_publishable_recordings(context: RunContext) -> list[RecordingContext]:
    """Return the tracked recordings whose footage the manifests still name in full, with today's `private` polygons."""
    if context.metadata.manifest is None:
        return []
    current = split_recordings(read_current_manifest(context))
    recordings = []
    for recording in context.read_stored_recordings(TRACKS, context.metadata.manifest):
        intersection = current.get(recording.name)
        # After an interrupted command, run.json has a newer manifest than the tracks were made from.
        is_as_recorded = recording.tracks_key.includes(CacheKey.from_parts(timing=describe_timing(recording.recording)))
        if intersection and is_as_recorded and _covers_footage(intersection, recording.intersection):
            polygons = {camera.id: camera.private for camera in intersection.cameras}
            cameras = [
                one.model_copy(update={"private": polygons.get(one.id, [])}) for one in recording.intersection.cameras
            ]
            updated = recording.intersection.model_copy(update={"cameras": cameras})
            recordings.append(copy.replace(recording, intersection=updated))
    return recordings


def list_stale_tasks(context: RunContext, stage: AnyStage) -> list[TaskStatus[object]]:
    """Plan `stage` from the manifests on disk, without opening media. If it has stale tasks, return all that are stale.

    Those of earlier stages come first, since they name the cause.
    """
    current = RunContext(
        context.directory,
        context.metadata.model_copy(update={"manifest": read_current_manifest(context)}),
        context.fingerprints.copy_without_hashing(),
        reads_inputs=True,
        marker_overrides=context.marker_overrides,
    )
    stale = {
        member: [status for status in current.inspect_stored_failures(member) if status.state == "stale"]
        for member in collect_dependencies(stage)
        if member.is_counted
    }
    return [status for statuses in stale.values() for status in statuses] if stale[stage] else []


def _covers_footage(current: Intersection, built: Intersection) -> bool:
    """Whether the one recording of `current` has every view and moment that the one of `built` has."""
    new = current.recordings[0]
    old = built.recordings[0]
    has_views = all(
        camera in new.views
        and (new.views[camera].has_pictures or not view.has_pictures)
        and current.camera(camera).image_size == built.camera(camera).image_size
        for camera, view in old.views.items()
    )
    return has_views and new.start <= old.start and (new.end is None or (old.end is not None and new.end >= old.end))
