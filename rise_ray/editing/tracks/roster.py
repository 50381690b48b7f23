"""A recording's tracks after some edits, and what each kind of edit does to them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from rise_ray.arrays import groups
from rise_ray.editing.tracks.anchors import NotFound, best_fit, check_extent, find
from rise_ray.editing.tracks.cameras import Cameras
from rise_ray.editing.tracks.edits import (
    Add,
    Anchor,
    Correction,
    Delete,
    Merge,
    Move,
    Observe,
    Placed,
    Relabel,
    Resize,
    Reverse,
    Split,
)
from rise_ray.editing.tracks.track import Track
from rise_ray.formats.tracks import Observations, Tracks

_TAKEN = 0.35  # IoU that a track must have gained at an added box for the tracker to have found that road user itself

Changes = dict[str, Track | None]
"""By name. None is a track that was merged into another."""


@dataclass(frozen=True, eq=False)
class Roster:
    cameras: Cameras
    unedited: Mapping[str, Track]
    next_number: int
    changes: Changes = field(default_factory=dict)
    named: tuple[str, ...] = ()
    """The tracks that the last edit concerned."""
    problem: str | None = None
    """Why the last edit did not apply."""
    _following: dict[str, Self] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, cameras: Cameras, cuboids: Tracks, observations: Observations) -> Self:
        """Both tables are `sorted`."""

        def spans(table: Tracks | Observations) -> dict[int, slice]:
            return {number: slice(rows[0], rows[-1] + 1) for number, rows in groups(table.track_id).items()}

        solid, seen, tracks = spans(cuboids), spans(observations), {}
        for number in sorted(solid.keys() | seen.keys()):
            base, masks = cuboids[solid.get(number, slice(0))], observations[seen.get(number, slice(0))]
            category = str((base if len(base) else masks).category[0])
            tracks[str(number)] = Track(str(number), number, base, masks, cameras.rig.ground, category)
        return cls(cameras, tracks, max(solid.keys() | seen.keys(), default=-1) + 1)

    def everyone(self) -> Iterator[Track]:
        """Deleted tracks too: an edit to one must find it, and not its neighbour."""
        return filter(None, {**self.unedited, **self.changes}.values())

    def living(self) -> Iterator[Track]:
        return (track for track in self.everyone() if not track.deleted)

    def get(self, name: str) -> Track | None:
        return self.changes.get(name, self.unedited.get(name))

    def after(self, identifier: str, change: Correction) -> Self:
        """It is remembered, so that a log is worked through again only from where it differs."""
        if identifier not in self._following:
            found: list[Track] = []
            try:
                changes = self._apply(identifier, change, found)
            except NotFound as error:
                result = replace(self, named=tuple(track.name for track in found), problem=str(error))
            else:
                number = self.next_number + (identifier in changes)
                idle = [] if isinstance(change, Merge | Split) else [track.name for track in found]
                result = type(self)(self.cameras, self.unedited, number, self.changes | changes, tuple(changes or idle))
            self._following[identifier] = result
        return self._following[identifier]

    def _apply(self, identifier: str, change: Correction, found: list[Track]) -> Changes:
        """Nothing, where the tracks are already as the edit asks. Appends the tracks that it names to `found`."""
        if isinstance(change, Add):
            return {identifier: self._added(identifier, change)}
        anchors: list[Anchor] = [change.track, *([change.other] if isinstance(change, Merge | Split) else [])]
        for anchor in anchors:
            found.append(find(self.cameras, anchor, self.everyone()))
        track, other = found[0], found[-1]
        if _is_done(change, track, other):
            return {}
        if track.deleted or other.deleted:
            raise NotFound("its track was deleted")
        if isinstance(change, Resize | Relabel | Reverse | Delete | Merge):
            for anchor, whole in zip(anchors, found, strict=True):
                check_extent(self.cameras, anchor, whole)
        if isinstance(change, Merge):
            if track.flat != other.flat or (track.flat and track.seen.camera[0] != other.seen.camera[0]):
                raise NotFound("a track in an uncalibrated camera merges only with others in that camera")
            return {track.name: track.merged(other), other.name: None}
        if isinstance(change, Split):
            frames, cut = track.frames, self.cameras.frame(change.time)
            if cut not in frames[1:]:
                raise NotFound("its track does not pass through that frame")
            later = replace(track.part(range(cut, frames.stop)), name=identifier, number=self.next_number)
            return {track.name: track.part(range(frames.start, cut)), identifier: later}
        corrected = self._corrected(track, change)
        return {} if corrected is track else {track.name: corrected}

    def _corrected(self, track: Track, change: Move | Resize | Relabel | Reverse | Observe | Delete) -> Track:
        if isinstance(change, Delete):
            return track.changed(deleted=True)
        if isinstance(change, Relabel):
            return track.changed(category=change.category)
        if track.flat:
            raise NotFound("its track has no cuboid, since its camera has no calibration")
        if isinstance(change, Resize):
            return track.changed(size=change.size)
        if isinstance(change, Observe):
            return track.changed(observable={**track.observable, self.cameras.frame(change.time): change.observable})
        to = self._row(change.to)
        if isinstance(change, Move):
            return track.moved(to, [self.cameras.frame(time) for time in change.holds])
        yaw = track.rows.yaw[np.clip(to.frame[0] - track.frames.start, 0, len(track.frames) - 1)]
        return track.reversed() if np.cos(yaw - change.to.yaw) < 0 else track

    def _added(self, identifier: str, change: Add) -> Track:
        row = self._row(change.to, change.category)
        if not change.to.sightings:
            raise NotFound("no camera shows that place")
        if best_fit(self.cameras, change.to.sightings, self.living()) > min(change.rival + _TAKEN, 0.95):
            raise NotFound("another track is now in that place")
        ground = self.cameras.rig.ground
        track = Track(identifier, self.next_number, row, Observations.empty(), ground, change.category)
        return track.moved(row, [])

    def _row(self, placed: Placed, category: str = "") -> Tracks:
        if not self.cameras.in_place([placed]):
            raise NotFound("the calibration has changed, and its coordinates now lie elsewhere in the images")
        return self.cameras.rows([placed], self.cameras.frame(placed.time), category)


def _is_done(change: Correction, track: Track, other: Track) -> bool:
    if isinstance(change, Merge | Split):
        return (track is other) == isinstance(change, Merge)
    if isinstance(change, Relabel):
        return track.category == change.category
    if isinstance(change, Resize):
        return track.size == change.size
    return isinstance(change, Delete) and track.deleted
