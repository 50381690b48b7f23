"""A moment: the 3D tracks of one clip's 20 frames, which all views share."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from rise_ray.arrays import Bools, Floats, Ints, Texts
from rise_ray.formats.questions import CLIP_FRAMES, CLIP_RATE, OBSERVED_FRAMES
from rise_ray.formats.tracks import Tracks
from rise_ray.qa.geometry import SPEED, YAW, footprints
from rise_ray.qa.road import Road

NOW = OBSERVED_FRAMES - 1
"""The last frame that a model sees."""
END = CLIP_FRAMES - 1
PAST = slice(0, NOW + 1)
FUTURE = slice(NOW, END + 1)
STANDING = 0.6  # metres a second: half a walking pace
MIN_CONFIDENCE = 0.55  # a cuboid with less rests on under one whole mask

Signals = Callable[[str, Floats], Texts]
"""A signal group's state at times in seconds: red, yellow, green, or empty where it is unknown."""


def clip_frames(start: float, fps: float) -> Ints:
    """The recording's frames that make up the clip that starts at `start` seconds."""
    return (round(start * CLIP_RATE) + np.arange(CLIP_FRAMES)) * round(fps / CLIP_RATE)


@dataclass(frozen=True)
class Caution:
    """The rule for values near a class boundary. At scale 0 nothing is near one and no track is doubtful, which
    gives the answer to any question from true tracks."""

    scale: float = 1.0

    def above(self, value: float, edge: float, margin: float) -> bool:
        return bool(value > edge + margin * self.scale)

    def below(self, value: float, edge: float, margin: float) -> bool:
        return bool(value < edge - margin * self.scale)

    def band[Value](self, value: float, edges: Sequence[float], margin: float, labels: Sequence[Value]) -> Value | None:
        """The label of the band between rising `edges`. None for NaN, and within `margin` of an edge."""
        value, margin = float(value), margin * self.scale
        band = bisect_left(edges, value - margin)
        return labels[band] if band == bisect_left(edges, value + margin) and not math.isnan(value) else None


@dataclass(frozen=True, eq=False)
class RoadUser:
    """One track in one clip. Arrays have a row for each of the 20 frames, with NaN where there is no cuboid."""

    index: int
    """In `Moment.users`."""
    category: str
    footprints: Floats
    """(20, 6), as `geometry` lays them out."""
    firm: Bools
    """Where the cuboid can be trusted."""
    lanes: Ints
    """The lane under its centre: an index into `Road.lanes`, or `NO_LANE`."""

    @cached_property
    def position(self) -> list[list[float]]:
        """x and y. Like `speed`, it is a list, since single values are read from it all the time."""
        return cast(list[list[float]], self.footprints[:, :2].tolist())

    @cached_property
    def speed(self) -> list[float]:
        return cast(list[float], self.footprints[:, SPEED].tolist())

    @property
    def yaw(self) -> Floats:
        return self.footprints[:, YAW]

    @cached_property
    def firm_past(self) -> bool:
        return bool(self.firm[PAST].all())

    @cached_property
    def firm_throughout(self) -> bool:
        return bool(self.firm.all())


@dataclass(frozen=True, eq=False)
class Moment:
    start: float
    """Seconds: the time of frame 0."""
    frames: Ints
    users: dict[int, RoadUser]
    """By track id: those that have a cuboid in frame 0."""
    cuboids: Tracks
    """Those of frame 0, in the order of `users`."""
    onward: Floats
    """(users, 20, 6): their firm footprints in the 4 s after the clip, NaN elsewhere."""
    road: Road
    signals: Signals
    caution: Caution

    def signal(self, group: str) -> Texts:
        """(20,): the group's state in each frame."""
        return self.signals(group, self.start + np.arange(CLIP_FRAMES) / CLIP_RATE)

    @cached_property
    def footprints(self) -> Floats:
        """(users, 20, 6)."""
        return np.reshape([user.footprints for user in self.users.values()], (-1, CLIP_FRAMES, 6))


class MomentReader:
    def __init__(self, tracks: Tracks, fps: float, road: Road, signals: Signals, caution: Caution) -> None:
        self._tracks = tracks[np.lexsort((tracks.track_id, tracks.frame))]
        self._fps, self._road, self._signals, self._caution = fps, road, signals, caution

    def read(self, start: float) -> Moment:
        frames = np.r_[clip_frames(start, self._fps), clip_frames(start + CLIP_FRAMES / CLIP_RATE, self._fps)]
        rows = self._tracks[slice(*np.searchsorted(self._tracks.frame, [frames[0], frames[-1] + 1]))]
        first = rows[rows.frame == frames[0]]
        rows = rows[np.isin(rows.frame, frames) & np.isin(rows.track_id, first.track_id)]
        cells = np.searchsorted(first.track_id, rows.track_id), np.searchsorted(frames, rows.frame)
        prints, firm = np.full((len(first), len(frames), 6), np.nan), np.zeros((len(first), len(frames)), bool)
        prints[cells], firm[cells] = footprints(rows), rows.confidence >= MIN_CONFIDENCE * self._caution.scale
        onward = np.where(firm[..., None], prints, np.nan)[:, CLIP_FRAMES:]
        frames, prints, firm = frames[:CLIP_FRAMES], prints[:, :CLIP_FRAMES], firm[:, :CLIP_FRAMES]
        lanes = self._road.lanes_at(prints[..., :2])
        users = {
            int(track): RoadUser(index, str(first.category[index]), prints[index], firm[index], lanes[index])
            for index, track in enumerate(first.track_id)
        }
        return Moment(start, frames, users, first, onward, self._road, self._signals, self._caution)
