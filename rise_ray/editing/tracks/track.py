"""One track with its corrections. It never changes: each correction gives a new one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from rise_ray.arrays import Bools, Floats, Ints
from rise_ray.formats.rigs import Ground
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.qa.geometry import wrapped

Pose = tuple[float, float, float]
"""x, y and yaw."""

_FADE = 2.0  # of its own lengths that a road user travels while a correction dies away: about a second in traffic
_STANDING = 0.3  # metres a second: a fit's jitter, which is no travel
_VOUCHED = 3.0  # seconds between edited frames, within which the reviewer answers for the frames between


@dataclass(frozen=True, eq=False)
class Track:
    name: str
    """Lasts while edits come and go: the tracker's number, or the id of the edit that made it."""
    number: int
    base: Tracks
    """Its rows before poses and size are corrected, with straight stretches where it was lengthened or bridged.

    Empty in an uncalibrated camera.
    """
    seen: Observations
    """By frame."""
    ground: Ground
    category: str
    size: tuple[float, float, float] | None = None
    """None leaves that of `base`."""
    poses: Mapping[int, Pose] = field(default_factory=dict)
    """By edited frame."""
    observable: Mapping[int, bool] = field(default_factory=dict)
    """By the frame from which it holds."""
    edited: bool = False
    deleted: bool = False

    @cached_property
    def frames(self) -> range:
        frames = (self.base if len(self.base) else self.seen).frame
        return range(frames[0], frames[-1] + 1)

    @property
    def flat(self) -> bool:
        return not len(self.base)

    @cached_property
    def rows(self) -> Tracks:
        """As corrected. `views` is still the tracker's count."""
        base = self.base
        if not self.edited or self.flat:
            return base
        shift, size = self._shift, np.tile(self.size or self._base_size, (len(base), 1))
        x, y = base.x + shift[:, 0], base.y + shift[:, 1]
        rise = self.ground.height(x, y) - self.ground.height(base.x, base.y)
        speed = np.hypot(*np.gradient([x, y], base.time, axis=1)) if len(base) > 1 else base.speed
        steered = shift[:, :2].any(1) | self._vouched
        return replace(
            base,
            track_id=np.full(len(base), self.number),
            category=np.full(len(base), self.category),
            x=x,
            y=y,
            z=base.z + rise + (size[:, 2] - base.height) / 2,
            length=size[:, 0],
            width=size[:, 1],
            height=size[:, 2],
            yaw=np.where(shift[:, 2], wrapped(base.yaw + shift[:, 2]), base.yaw),
            speed=np.where(steered, speed, base.speed),
            confidence=np.where(self._vouched, 1.0, base.confidence),
        )

    @cached_property
    def reshaped(self) -> Bools:
        """The rows whose masks must be found again: those that were moved, resized or made by an edit."""
        rows, base = self.rows, self.base
        changes = [
            getattr(rows, name) != getattr(base, name) for name in ("x", "y", "yaw", "length", "width", "height")
        ]
        found: Bools = np.any([*changes, base.views < 0], 0)
        return found

    def around(self, frame: int, reach: int = 0) -> slice:
        """Its rows within `reach` frames of one."""
        row = frame - self.frames.start
        return slice(max(row - reach, 0), max(row + reach + 1, 0))

    def observations(self, frames: range | None = None) -> Observations:
        seen = self.seen
        if frames is not None:
            seen = seen[slice(*np.searchsorted(seen.frame, (frames.start, frames.stop)))]
        if not self.edited:
            return seen
        return replace(seen, track_id=np.full(len(seen), self.number), category=np.full(len(seen), self.category))

    def is_observable(self, frame: int) -> bool:
        return self.observable.get(max((start for start in self.observable if start <= frame), default=-1), True)

    def changed(self, **changes: object) -> Self:
        return replace(self, edited=True, **changes)  # type: ignore[arg-type]

    def moved(self, to: Tracks, holds: list[int]) -> Self:
        """Through the one row `to`, and as before in the frames `holds`."""
        frame, base = int(to.frame[0]), self.base
        if frame not in self.frames:
            end = base[:1] if frame < self.frames.start else base[-1:]
            there = replace(end, frame=to.frame, time=to.time, x=to.x, y=to.y, yaw=to.yaw)
            there = replace(there, z=end.z + self.ground.height(to.x, to.y) - self.ground.height(end.x, end.y))
            base = _in_order(base, _line(end, there, confidence=1.0))
        moved = self.changed(base=base, poses={**self.poses, frame: _pose(to)})
        for held in holds:
            if held != frame and held in self.frames:
                before = _pose(self.rows[self.around(held)])
                if not np.allclose(before, _pose(moved.rows[moved.around(held)]), rtol=0, atol=1e-6):
                    moved = moved.changed(poses={**moved.poses, held: before})
        return moved

    def reversed(self) -> Self:
        poses = {frame: (x, y, yaw + np.pi) for frame, (x, y, yaw) in self.poses.items()}
        return self.changed(base=replace(self.base, yaw=wrapped(self.base.yaw + np.pi)), poses=poses)

    def merged(self, other: Self) -> Self:
        def own(frame: int) -> bool:
            return frame in self.frames

        base = _in_order(self.base, other.base[~np.isin(other.base.frame, self.base.frame)])
        for gap in np.flatnonzero(np.diff(base.frame) > 1):
            base = _in_order(base, _line(base[gap : gap + 1], base[gap + 1 : gap + 2], confidence=0.0)[:-1])
        starts = {max(self.frames.start, other.frames.start), self.frames.stop, *self.observable, *other.observable}
        observable = {start: (self if own(start) else other).is_observable(start) for start in starts}
        seen = Observations.concat([self.seen, other.seen])
        return self.changed(
            base=base,
            seen=seen[np.argsort(seen.frame, kind="stable")],
            size=None if self.flat else self.size or self._base_size,
            poses={**{frame: pose for frame, pose in other.poses.items() if not own(frame)}, **self.poses},
            observable={} if all(observable.values()) else observable,
        )

    def part(self, frames: range) -> Self:
        def within(frame: Ints) -> slice:
            return slice(*np.searchsorted(frame, (frames.start, frames.stop)))

        observable = {frame: value for frame, value in self.observable.items() if frame in frames}
        return self.changed(
            base=self.base[within(self.base.frame)],
            seen=self.seen[within(self.seen.frame)],
            poses={frame: pose for frame, pose in self.poses.items() if frame in frames},
            observable=observable if self.is_observable(frames.start) else {frames.start: False, **observable},
        )

    @property
    def _base_size(self) -> tuple[float, float, float]:
        return float(self.base.length[0]), float(self.base.width[0]), float(self.base.height[0])

    @cached_property
    def _keys(self) -> Ints:
        return np.array([frame - self.frames.start for frame in sorted(self.poses)], int)

    @cached_property
    def _shift(self) -> Floats:
        """(rows, 3), added to x, y and yaw.

        It is the correction that is interpolated, so a bend between two edited frames stays a bend. Outside them it
        fades with travel, not with time, so that correcting a road user that stands does not set it moving.
        """
        base, keys = self.base, self._keys
        if not len(keys):
            return np.zeros((len(base), 3))
        known = [self.poses[frame] for frame in sorted(self.poses)] - np.c_[base.x, base.y, base.yaw][keys]
        known[:, 2] = np.unwrap(wrapped(known[:, 2]))
        shift = np.column_stack([np.interp(np.arange(len(base)), keys, column) for column in known.T])
        shift[:, 2] = wrapped(shift[:, 2])
        travel = np.cumsum(np.diff(base.time, prepend=base.time[0]) * base.speed * (base.speed > _STANDING))
        beyond = np.abs(travel - travel.clip(travel[keys[0]], travel[keys[-1]]))
        faded: Floats = shift * np.maximum(1 - beyond / (_FADE * base.length), 0)[:, None]
        return np.where(np.abs(faded) < 1e-9, 0.0, faded)

    @cached_property
    def _vouched(self) -> Bools:
        vouched, time = np.zeros(len(self.base), bool), self.base.time
        vouched[self._keys] = True
        for first, last in zip(self._keys[:-1], self._keys[1:], strict=True):
            vouched[first:last] |= time[last] - time[first] <= _VOUCHED
        return vouched


def _pose(row: Tracks) -> Pose:
    return float(row.x[0]), float(row.y[0]), float(row.yaw[0])


def _in_order(*parts: Tracks) -> Tracks:
    rows = Tracks.concat(parts)
    return rows[np.argsort(rows.frame)]


def _line(start: Tracks, end: Tracks, confidence: float) -> Tracks:
    """The rows that lead from one row to another, either way in time, without the first. Their `views` is -1."""
    steps = int(end.frame[0] - start.frame[0])
    taken = np.arange(1, abs(steps) + 1)
    share = taken / abs(steps)
    time, x, y, z = (getattr(start, c) * (1 - share) + getattr(end, c) * share for c in ("time", "x", "y", "z"))
    speed = np.hypot(end.x - start.x, end.y - start.y) / np.abs(end.time - start.time)
    rows = replace(start, speed=speed, views=np.array([-1]), confidence=np.array([confidence]))[0 * taken]
    yaw = wrapped(start.yaw + share * wrapped(end.yaw - start.yaw))
    return replace(rows, frame=start.frame + np.sign(steps) * taken, time=time, x=x, y=y, z=z, yaw=yaw)
