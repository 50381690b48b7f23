"""One recording with the cache keys of its masks and tracks. Planning one decodes no video."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from rise_ray import tracking
from rise_ray.config import Settings
from rise_ray.editing.tracks import edits
from rise_ray.formats.edit_log import log_keys
from rise_ray.formats.timelines import open_timeline
from rise_ray.pipeline.fingerprints import FingerprintStore
from rise_ray.pipeline.threads import THREAD_COUNT, map_in_threads
from rise_ray.recordings.manifest import Intersection, Manifest, Recording
from rise_ray.recordings.timeline import Timeline
from rise_ray.recordings.windows import Window, plan_windows
from rise_ray.storage.cache_key import CacheKey, compute_hash
from rise_ray.storage.run_directory import RunDirectory, encode_id_path

if TYPE_CHECKING:
    from rise_ray.pipeline.context import RunContext

MASKS_VERSION = 1  # raise it when the same frames and settings would give other masks


@dataclass(frozen=True, eq=False)
class RecordingContext:
    """One recording in one run directory: what the stages after tracking work on."""

    directory: RunDirectory
    settings: Settings
    intersection: Intersection
    """With this recording alone, so that it is small enough to send to workers."""
    tracks_key: CacheKey
    """Of tracks/ and observations/, which have the reviewers' edits applied."""

    @property
    def recording(self) -> Recording:
        return self.intersection.recordings[0]

    @property
    def ids(self) -> tuple[str, str]:
        return self.intersection.id, self.recording.id

    @property
    def name(self) -> str:
        """INTERSECTION/RECORDING, escaped for use in a path."""
        return encode_id_path(*self.ids)

    @property
    def is_calibrated(self) -> bool:
        return any(self.intersection.camera(camera).calibrated for camera in self.recording.views)

    def get_task_name(self, stage_name: str, *cameras: str) -> str:
        return f"{stage_name}/{encode_id_path(*self.ids, *cameras)}"

    def open_timeline(self) -> Timeline:
        """A view without frames must have been imported."""
        return _open_cached_timeline(
            self.directory, self.intersection.id, self.recording.model_dump_json(), self.tracks_key
        )

    def plan_windows(self) -> list[Window]:
        return plan_windows(self.open_timeline().frames, self.recording.fps, self.settings.windows)


@lru_cache(maxsize=THREAD_COUNT)
def _open_cached_timeline(directory: RunDirectory, intersection_id: str, recording_json: str, _: CacheKey) -> Timeline:
    """The recording gives the files' locations, and the key their content."""
    return open_timeline(directory, intersection_id, Recording.model_validate_json(recording_json))


@dataclass(frozen=True, eq=False)
class RecordingPlan(RecordingContext):
    unedited_key: CacheKey
    """Of the rig, the windows and the unedited tracks."""
    masks_key: CacheKey
    import_keys: dict[str, CacheKey]
    """By camera, for each view whose masks are imported."""
    segment_hashes: dict[str, str]
    """By camera, for each other view: what the keys of all its windows share."""

    @property
    def has_edits(self) -> bool:
        return self.tracks_key != self.unedited_key


def split_recordings(manifest: Manifest) -> dict[str, Intersection]:
    """By name, each recording in a copy of its intersection that has no other."""
    return {
        encode_id_path(intersection.id, recording.id): intersection.model_copy(update={"recordings": [recording]})
        for intersection, recording in manifest.recordings()
    }


def plan_recordings(context: RunContext, region_hashes: dict[tuple[str, str], str]) -> list[RecordingPlan]:
    """In the manifests' order, which groups them by intersection. `region_hashes` is by intersection and camera."""
    manifest = context.manifest
    weights = " ".join(context.get_segmenter_revisions()) if region_hashes else ""
    settings = context.settings
    segmentation = compute_hash(settings.segmentation)
    windows = compute_hash(settings.windows)
    tracker = compute_hash(settings.tracking)
    fingerprints = context.fingerprints
    calibrations = dict(map_in_threads(lambda site: _hash_calibration(site, fingerprints), manifest.intersections))
    edit_logs = log_keys(context.directory.root, edits.TOPIC)

    def plan_recording(intersection: Intersection) -> RecordingPlan:
        recording = intersection.recordings[0]
        frames, masks = fingerprints.fingerprint_views(intersection, recording)
        import_keys = {
            camera: CacheKey.from_parts(version=MASKS_VERSION)
            | CacheKey.from_hashes(masks=digest, size=compute_hash(intersection.camera(camera).image_size))
            for camera, digest in masks.items()
        }
        regions = {camera: region_hashes[intersection.id, camera] for camera in recording.views if camera not in masks}
        segment_hashes = {
            camera: compute_hash(MASKS_VERSION, frames[camera], segmentation, weights, region)
            for camera, region in regions.items()
        }
        masks_key = CacheKey.from_parts(
            version=MASKS_VERSION,
            video=frames,
            imported_masks={camera: str(key) for camera, key in import_keys.items()},
            timing=describe_timing(recording),
            windows=windows,
            segmentation=regions and segmentation,
            segmenter_weights=regions and weights,
            image_region=regions,
        )
        unedited_key = masks_key | CacheKey.from_parts(
            tracker_version=tracking.VERSION, calibration=calibrations[intersection.id], tracking=tracker
        )
        tracks_key = unedited_key | get_edits_key(edit_logs.get(encode_id_path(intersection.id, recording.id)))
        return RecordingPlan(
            context.directory, settings, intersection, tracks_key, unedited_key, masks_key, import_keys, segment_hashes
        )

    return map_in_threads(plan_recording, split_recordings(manifest).values())


def describe_timing(recording: Recording) -> object:
    """The `timing` part of a recording's keys, which names its views and its range of time."""
    offsets = {camera: view.offset for camera, view in recording.views.items()}
    return recording.fps, recording.start, recording.end, offsets


def get_edits_key(log_key: str | None) -> CacheKey:
    """The part that the key of tracks gains when the edit log `log_key` is applied to them."""
    return CacheKey.from_parts(track_edits=(edits.VERSION, log_key)) if log_key else CacheKey()


def _hash_calibration(intersection: Intersection, store: FingerprintStore) -> tuple[str, str]:
    optics = [camera.model_dump(exclude={"occluders", "private"}) for camera in intersection.cameras]
    occluders = [store.fingerprint_occluders(intersection, camera) for camera in intersection.cameras]
    return intersection.id, compute_hash(intersection.region, intersection.ground_z, optics, occluders)
