"""Checks of a recording that a manifest alone cannot settle. They decode one picture of a view at most."""

from collections.abc import Mapping
from typing import NamedTuple

from rise_ray.inputs import InputError
from rise_ray.recordings.likeness import check_ground_pictures
from rise_ray.recordings.manifest import Intersection, Recording
from rise_ray.recordings.occluders import read_occluders
from rise_ray.recordings.plausibility import check_rig
from rise_ray.recordings.reel import Reel
from rise_ray.recordings.timeline import PictureView, Timeline

_MIN_SHARED = 0.5  # share of the longest view's frames: a view that shares less has a wrong clock or file
_OVERRUN = 1.1  # times the pictures' length, and a second more: room for a decoder that finds a few frames fewer
_LONG_BREAK = 600.0  # seconds without a picture in any view: a window costs up to a second even if it is empty
_SHORT = 0.6  # share of the recording by which masks numbered at half its rate, or less, have ended


class MasksEnd(NamedTuple):
    """Where one view's imported masks end."""

    stop: int
    """The frame after their last."""
    masks: int
    """In their last frame. Several mean that they were cut off, and not that the road emptied."""


def check_mask_frames(recording: Recording, timeline: Timeline, ends: Mapping[str, MasksEnd]) -> None:
    """Refuses masks that are numbered at another rate than `fps`, which would belong to other pictures."""
    fps, frames = recording.fps, timeline.frames
    pictured = {camera: end for camera, end in ends.items() if isinstance(timeline.views[camera], PictureView)}
    fix = f"frame k of masks is the instant k / fps, so set fps ({fps:g}) to their rate, or renumber them"
    for camera, end in pictured.items():
        if end.stop > _OVERRUN * (stop := timeline.views[camera].frames.stop) + fps:
            raise InputError(
                f"{recording.views[camera].masks}: has masks at {end.stop / fps:g} s, but the pictures end at "
                f"{stop / fps:g} s: {fix}"
            )
    if pictured:
        camera, end = max(pictured.items(), key=lambda item: item[1])
        stop = min(frames.stop, timeline.views[camera].frames.stop)
        if end.masks > 1 and end.stop < frames.start + _SHORT * (stop - frames.start):
            raise InputError(
                f"{recording.views[camera].masks}: its masks break off at {end.stop / fps:g} s, but the pictures go "
                f"on to {stop / fps:g} s: {fix}. If only that much was segmented, set the recording's end."
            )


def check_recording(site: Intersection, recording: Recording, timeline: Timeline) -> list[str]:
    """Raises an InputError for what cannot work, and returns warnings of what may work badly."""
    name = f"intersection {site.id!r}, recording {recording.id!r}"
    cameras = [site.camera(camera) for camera in recording.views]
    pictured = {camera: view for camera, view in timeline.views.items() if isinstance(view, PictureView)}
    for camera in cameras:
        read_occluders(camera)
        if camera.id in pictured and (size := pictured[camera.id].source.size) != camera.image_size:
            raise InputError(
                f"{pictured[camera.id].source.path}: its pictures are {size[0]} x {size[1]}, but camera {camera.id!r} "
                f"has the image_size {list(camera.image_size)}: correct image_size, and scale the intrinsics with it"
            )
    if not timeline.frames:
        raise InputError(f"{name}: no frame lies between start and end: move them apart, or raise fps")
    notes = [note for view in pictured.values() if isinstance(view.source, Reel) for note in view.source.notes]
    warnings = [*_timing(pictured), *_breaks(timeline), *check_rig(site, cameras)]
    check_ground_pictures(site, pictured, name)
    return notes + [f"{name}: {warning}" for warning in warnings]


def _timing(views: dict[str, PictureView]) -> list[str]:
    def span(view: PictureView) -> str:
        return f"{view.frames.start / view.fps:g} s to {view.frames.stop / view.fps:g} s"

    if not views:
        return []
    name, longest = max(views.items(), key=lambda item: len(item[1].frames))
    whole = longest.frames
    return [
        f"{camera!r} runs from {span(view)}, and {name!r} from {span(longest)}: check their files and offsets"
        for camera, view in views.items()
        if min(view.frames.stop, whole.stop) - max(view.frames.start, whole.start) < _MIN_SHARED * len(whole)
    ]


def _breaks(timeline: Timeline) -> list[str]:
    """As between the files of a morning and of an evening that one pattern names."""
    spans = []
    for view in timeline.views.values():
        if not (isinstance(view, PictureView) and isinstance(reel := view.source, Reel)):
            return []
        starts = [start + view.shift for start in reel.starts]
        spans += [(start, start + video.last) for start, video in zip(starts, reel.videos, strict=True)]
    reached, stop = timeline.frames.start / timeline.fps, timeline.frames.stop / timeline.fps
    for first, last in sorted(spans):
        if min(first, stop) - reached > _LONG_BREAK:
            return [
                f"no view has pictures for {(first - reached) / 60:.0f} minutes, which still take time to track: make "
                f"two recordings of these views, with `end: {reached + 1:.0f}` and with `start: {first // 1:.0f}`"
            ]
        reached = max(reached, last)
    return []
