"""Checks of the recordings that take seconds and need no Ray."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice

import numpy as np

from rise_ray.formats.masks import Mask, boxes
from rise_ray.formats.runs import spot_check_masks
from rise_ray.inputs import InputError
from rise_ray.pipeline.failures import TaskFailure, call_capturing_errors
from rise_ray.pipeline.threads import map_in_threads
from rise_ray.recordings.agreement import SAMPLE_SECONDS, Sightings, check_views
from rise_ray.recordings.checks import MasksEnd, check_mask_frames, check_recording
from rise_ray.recordings.manifest import Intersection, Manifest, Recording
from rise_ray.recordings.timeline import Timeline, picture_timeline
from rise_ray.segmentation.imported import read_imported

_SAMPLE_MASK_COUNT = 10  # of each imported view: enough to show a wrong format or size. Importing checks them all.
_MIN_IDS_FOR_FRAME_ORDER = 3  # a file that is sorted by id is in order of frames too, for its first id or two


def check_recordings(manifest: Manifest) -> list[str]:
    """`rise check`. Raises one InputError with the problems of every recording, and returns the warnings."""
    results = map_in_threads(partial(call_capturing_errors, _check_with_traffic), manifest.recordings())
    if problems := dict.fromkeys(result.cause for result in results if isinstance(result, TaskFailure)):
        raise InputError("\n".join(problems))
    return [warning for result in results if not isinstance(result, TaskFailure) for warning in result]


def check_recording_files(intersection: Intersection, recording: Recording) -> list[str]:
    """What a run checks before Ray starts."""
    return _check_files(intersection, recording, picture_timeline(recording))


def _check_with_traffic(entry: tuple[Intersection, Recording]) -> list[str]:
    intersection, recording = entry
    timeline = picture_timeline(recording)
    warnings = _check_files(intersection, recording, timeline)
    return warnings + (
        _check_traffic(intersection, recording, timeline) if recording is intersection.recordings[0] else []
    )


def _check_files(intersection: Intersection, recording: Recording, timeline: Timeline) -> list[str]:
    warnings = []
    for camera, view in recording.views.items():
        if view.masks:
            masks = list(islice(read_imported(view.masks), _SAMPLE_MASK_COUNT))
            spot_check_masks(masks, intersection.camera(camera).image_size, view.masks)
            warnings += [] if masks else [f"{view.masks}: holds no masks, so camera {camera!r} sees no road user"]
    return warnings + check_recording(intersection, recording, timeline)


def compare_views(intersection: Intersection, recording: Recording, masks: Mapping[str, Sequence[Mask]]) -> list[str]:
    """Finds swapped views and wrong clocks, from each camera's masks of the same seconds."""
    seen = {name: Sightings(np.array([mask.frame for mask in own]), boxes(own)) for name, own in masks.items() if own}
    return check_views(intersection, recording, seen)


def _check_traffic(intersection: Intersection, recording: Recording, timeline: Timeline) -> list[str]:
    """On the first seconds of imported masks. A run does the same for every recording, as it refines the rig."""
    paths = {name: view.masks for name, view in recording.views.items() if view.masks}
    short = timeline.frames.stop < SAMPLE_SECONDS * recording.fps  # then the masks that are read reach past its end
    if not short and sum(intersection.camera(name).calibrated for name in paths) < 2:
        return []
    masks = {
        name: _read_first_masks(path, intersection.camera(name).image_size, recording.fps)
        for name, path in paths.items()
    }
    if short:
        frames = {camera: [mask.frame for mask in own] for camera, own in masks.items() if own}
        ends = {camera: MasksEnd(max(own) + 1, own.count(max(own))) for camera, own in frames.items()}
        check_mask_frames(recording, timeline, ends)
    name = f"intersection {intersection.id!r}, recording {recording.id!r}"
    return [f"{name}: {warning}" for warning in compare_views(intersection, recording, masks)]


def _read_first_masks(path: str, image_size: tuple[int, int], fps: float) -> list[Mask]:
    """Those of its first `SAMPLE_SECONDS`. A file that is not in order of frames is read to its end."""
    masks, ids, stop, latest, in_order = list[Mask](), set(), np.inf, 0, True
    for mask in read_imported(path):
        stop = min(stop, mask.frame + SAMPLE_SECONDS * fps)
        in_order, latest = in_order and mask.frame >= latest, mask.frame
        if mask.frame < stop:
            masks.append(mask)
            ids.add(mask.id)
        elif in_order and len(ids) > _MIN_IDS_FOR_FRAME_ORDER:
            break
    masks = [mask for mask in masks if mask.frame < stop]
    spot_check_masks(masks, image_size, path)
    return masks
