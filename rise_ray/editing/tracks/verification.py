"""The frames on which tracks are evaluated: which to look at, and which a reviewer has verified."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rise_ray.arrays import Bools
from rise_ray.editing.tracks.cameras import Cameras
from rise_ray.editing.tracks.edits import Mark, TrueBox, Verify
from rise_ray.editing.tracks.roster import Roster
from rise_ray.editing.tracks.track import Track
from rise_ray.formats.edits import Edit, History
from rise_ray.formats.tracks import Tracks
from rise_ray.qa.geometry import wrapped
from rise_ray.storage.cache_key import CacheKey, compute_hash

CLIP_SECONDS, RATE = 10, 2  # the paper's clips, and their frames a second
_STRETCH = 300  # seconds of a recording from which one clip is drawn
_SAME = 0.005  # metres or radians within which two cuboids are one

State = Literal["verified", "earlier", "edited", "displaced", "conflict"]
PROBLEMS: dict[State, str] = {
    "edited": "edited since",
    "displaced": "verified under another calibration",
    "conflict": "verified differently by two people",
}
"""Why a frame with a mark does not count. One that is `earlier` does: it was verified before tracking was repeated."""


@dataclass(frozen=True)
class Verified:
    state: State
    author: str
    basis: str
    boxes: tuple[TrueBox, ...]


def sample(ids: tuple[str, str], frames: range, fps: float) -> list[list[int]]:
    """The frames of each clip. The ids are the seed, so everyone gets the same clips whatever the tracks."""
    clips, length, stretch = [], round(CLIP_SECONDS * fps), round(_STRETCH * fps)
    for start in range(frames.start // stretch * stretch, frames.stop, stretch):
        first, stop = max(start, frames.start), min(start + stretch, frames.stop)
        if stop - first >= min(length, len(frames) / 2):
            first += int(compute_hash(ids, start // stretch), 16) % (max(stop - first - length, 0) + 1)
            chosen = {first + int(step * fps / RATE) for step in range(CLIP_SECONDS * RATE)}
            clips.append(sorted(frame for frame in chosen if frame < stop))
    return clips


def true_boxes(roster: Roster, frame: int) -> tuple[TrueBox, ...]:
    tracks = _present(roster.living(), frame)
    return tuple(
        TrueBox(**dict(placed), name=track.name, category=track.category, observable=track.is_observable(frame))
        for track, placed in zip(tracks, roster.cameras.place(_cuboids(tracks, frame)), strict=True)
    )


class Verifier:
    """Compares marks with one tracking of a recording. Keep it: a frame is compared again only if its tracks change."""

    def __init__(self, cameras: Cameras, tracks_key: CacheKey) -> None:
        self.basis, self._cameras = compute_hash(str(tracks_key)), cameras
        self._known: dict[str, tuple[list[Track], Verified]] = {}

    def frames(self, roster: Roster, history: History[Mark]) -> dict[int, Verified]:
        """Those that have a mark, in order. `roster` has the corrections applied."""
        marks: defaultdict[int, list[Edit[Mark]]] = defaultdict(list)
        for edit in history.standing:
            if isinstance(edit.change, Verify):
                marks[self._cameras.frame(edit.change.time)].append(edit)
        found, living = {}, list(roster.living())
        for frame in sorted(marks):
            tracks = _present(living, frame)
            latest = [self._judged(edit, tracks, frame) for edit in history.latest(marks[frame])]
            if judged := [one for one in latest if one]:
                best = next((one for one in judged if one.state == "verified"), judged[-1])
                differ = best.state == "earlier" and any(one.boxes != best.boxes for one in judged)
                found[frame] = replace(best, state="conflict") if differ or None in latest else best
        return found

    def _judged(self, edit: Edit[Mark], tracks: list[Track], frame: int) -> Verified | None:
        mark = edit.change
        if not isinstance(mark, Verify) or mark.boxes is None:
            return None
        if edit.id not in self._known or self._known[edit.id][0] != tracks:
            state = self._state(mark.boxes, tracks, frame, same_basis=mark.basis == self.basis)
            self._known[edit.id] = tracks, Verified(state, edit.author, mark.basis, mark.boxes)
        return self._known[edit.id][1]

    def _state(self, boxes: Sequence[TrueBox], tracks: Sequence[Track], frame: int, same_basis: bool) -> State:
        same = same_cuboids(self._cameras.rows(boxes, frame), _cuboids(tracks, frame))
        alike = sum(
            (box.category, box.observable) == (track.category, track.is_observable(frame))
            and (box.name == track.name or not same_basis)
            for box, track in ((boxes[i], tracks[j]) for i, j in np.argwhere(same))
        )
        if alike == len(boxes) == len(tracks):
            return "verified"
        if same_basis:
            return "edited"
        return "earlier" if self._cameras.in_place(boxes) else "displaced"


def same_cuboids(first: Tracks, second: Tracks) -> Bools:
    """(first, second)."""
    same: Bools = np.abs(wrapped(first.yaw[:, None] - second.yaw)) < _SAME
    for name in ("x", "y", "length", "width", "height"):
        same &= np.abs(getattr(first, name)[:, None] - getattr(second, name)) < _SAME
    return same


def _present(tracks: Iterable[Track], frame: int) -> list[Track]:
    return [track for track in tracks if frame in track.frames and not track.flat]


def _cuboids(tracks: Sequence[Track], frame: int) -> Tracks:
    return Tracks.concat([Tracks.empty(), *(track.rows[track.around(frame)] for track in tracks)])
