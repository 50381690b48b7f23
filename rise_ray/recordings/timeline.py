"""One clock for a recording's views. Frame k is the instant k / fps after the earliest view's first picture."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rise_ray.arrays import Floats, Image, Ints
from rise_ray.inputs import InputError
from rise_ray.recordings.manifest import MAX_SECONDS, Recording, View
from rise_ray.recordings.pictures import FrameFolder, Size
from rise_ray.recordings.reel import Reel

_REACH = 0.75  # frames from an instant to its picture: over a half, so that jitter alone leaves no frame unseen
_ROUNDING = 1e-6  # frames
_ENDLESS = range(2**31)  # stands for the frames of masks without pictures, which only reading them all would tell


@dataclass(frozen=True, eq=False)
class Picture:
    frame: int
    time: float
    """Seconds on the recording's clock: when it was really taken."""
    image: Image


def open_pictures(view: View) -> Reel | FrameFolder:
    """Of a view that has pictures."""
    if view.frames:
        return FrameFolder.open(view.frames, view.time_format, view.frame_rate)
    assert view.video
    return Reel.open(view.video, view.time_format)


@dataclass(frozen=True)
class PictureView:
    """One view's pictures on the recording's clock."""

    source: Reel | FrameFolder
    shift: float
    """Seconds from the source's clock to the recording's."""
    fps: float

    @property
    def frames(self) -> range:
        return range(round(self.shift * self.fps), round((self.source.last + self.shift) * self.fps) + 1)

    def times(self, frames: Sequence[int]) -> Floats:
        """The true time of each frame's picture, NaN for "not seen"."""
        return self._choose(np.asarray(frames)) + self.shift

    def pictures(self, frames: Sequence[int], size: Size | None = None) -> Iterator[Picture]:
        """The pictures of rising `frames`, decoded one at a time and scaled to `size`. Those not seen are left out."""
        times = self._choose(np.asarray(frames))
        seen = np.flatnonzero(~np.isnan(times))
        for index, image in zip(seen.tolist(), self.source.pictures(times[seen], size), strict=True):
            if image is not None:
                yield Picture(int(frames[index]), float(times[index] + self.shift), image)

    def _choose(self, frames: Ints) -> Floats:
        """Each frame's nearest picture, by its time in the source. One that two frames want goes to the nearer."""
        if not len(frames):
            return np.empty(0)
        times = self.source.times(*((k / self.fps - self.shift) for k in (frames.min() - 2, frames.max() + 2)))
        if not len(times):
            return np.full(len(frames), np.nan)
        places = (times + self.shift) * self.fps
        borders = (places[1:] + places[:-1]) / 2 + _ROUNDING
        nearest = np.searchsorted(borders, frames)
        rival = np.ceil(places[nearest] - 0.5 - _ROUNDING)
        taken = (rival != frames) & (np.searchsorted(borders, rival) == nearest)
        return np.where((np.abs(places[nearest] - frames) <= _REACH) & ~taken, times[nearest], np.nan)


@dataclass(frozen=True)
class MaskView:
    """A view with masks and no pictures. It counts as seen from its first mask to its last."""

    frames: range
    offset: float
    fps: float

    def times(self, frames: Sequence[int]) -> Floats:
        wanted = np.asarray(frames)
        seen = (wanted >= self.frames.start) & (wanted < self.frames.stop)
        return np.where(seen, wanted / self.fps + self.offset, np.nan)

    def pictures(self, frames: Sequence[int], size: Size | None = None) -> Iterator[Picture]:
        return iter(())


@dataclass(frozen=True)
class Timeline:
    """Small enough to send to a worker: it holds no open file and no picture."""

    fps: float
    frames: range
    """Those that any view covers, between the recording's `start` and `end`."""
    views: dict[str, PictureView | MaskView]
    """By camera id."""

    @classmethod
    def open(cls, recording: Recording, mask_frames: Mapping[str, range] | None = None) -> Self:
        """`mask_frames` gives, for each view without pictures, the frames from its first mask to its last.

        Views whose files are named by their times start then. The others start with the earliest of those.
        """
        sources = {camera: open_pictures(view) for camera, view in recording.views.items() if view.has_pictures}
        began = {camera: source.began for camera, source in sources.items() if source.began}
        shifts = {camera: recording.views[camera].offset for camera in sources}
        for camera, moment in began.items():
            shifts[camera] += (moment - min(began.values())).total_seconds()
        zero = min(shifts.values(), default=0.0)
        views: dict[str, PictureView | MaskView] = {
            camera: PictureView(sources[camera], shifts[camera] - zero, recording.fps)
            if camera in sources
            else MaskView((mask_frames or {})[camera], view.offset, recording.fps)
            for camera, view in recording.views.items()
        }
        first, stop = math.ceil(recording.start * recording.fps - _ROUNDING), max(v.frames.stop for v in views.values())
        if recording.start and first >= stop:
            raise InputError(
                f"recording {recording.id!r}: start is {recording.start:g} s, but the footage ends at "
                f"{stop / recording.fps:g} s: lower start"
            )
        if recording.end is not None:
            stop = min(stop, math.ceil(recording.end * recording.fps - _ROUNDING))
        for camera, source in sources.items():
            if (seconds := shifts[camera] - zero + source.last) > MAX_SECONDS:
                raise InputError(
                    f"recording {recording.id!r}: views.{camera} ends {seconds / 86_400:.0f} days after the earliest "
                    "view starts: check time_format and the files' times, or make several recordings"
                )
        return cls(recording.fps, range(first, stop), views)


def picture_timeline(recording: Recording) -> Timeline:
    """Right for the views with pictures. Those without count as endless."""
    return Timeline.open(recording, dict.fromkeys(recording.views, _ENDLESS))
