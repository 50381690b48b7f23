"""How doubtful each of the tracker's tracks is, why, and where to look."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rise_ray.arrays import Bools, groups
from rise_ray.editing.tracks.track import Track
from rise_ray.formats.categories import VEHICLES
from rise_ray.formats.tracks import Tracks
from rise_ray.qa.geometry import iou, wrapped
from rise_ray.recordings.manifest import Region
from rise_ray.scoring.tracks.similarity import compute_footprint_ious

_SHORT = 3.0  # seconds: a road user needs longer to cross a junction
_BORDER = 5.0  # metres from the region's edge, within which road users come and go
_UNSURE = 0.5  # confidence: less than one whole mask gives
_OVERLAP = 0.1  # IoU of footprints: more than two neighbours' errors explain
_SLIDING = 0.45  # radians between a moving vehicle's heading and its path
_MOVING = 2.0  # metres a second
_FIT = 0.7  # median agreement of a sound track's masks
_JUMP = 0.2  # IoU of a 2D track's successive boxes


class Doubt(NamedTuple):
    weight: float
    """From 0 to 1."""
    reason: str
    frame: int


def doubts(tracks: Sequence[Track], region: Region | None, frames: range, fps: float) -> dict[str, Doubt]:
    """By name, the most doubtful first. Each has its weightiest reason, and the weight of all together."""
    overlaps, found = _overlaps(tracks, fps), {}
    for track in tracks:
        reasons = [*(_in_one_view(track, fps) if track.flat else _in_space(track, region, frames, fps))]
        reasons += [*overlaps.get(track.number, ()), Doubt(0.0, "no doubt", track.frames[len(track.frames) // 2])]
        weight = 1 - float(np.prod([1 - reason.weight for reason in reasons]))
        found[track.name] = max(reasons)._replace(weight=weight)
    return dict(sorted(found.items(), key=lambda item: -item[1].weight))


def _in_space(track: Track, region: Region | None, frames: range, fps: float) -> Iterator[Doubt]:
    assert region
    base, seconds = track.base, len(track.frames) / fps
    depth = np.min([base.x - region.x[0], region.x[1] - base.x, base.y - region.y[0], region.y[1] - base.y], 0)
    inside = depth > 0
    if not inside.any():
        return

    def lasting(rows: Bools, most: float, reason: str) -> Iterator[Doubt]:
        """It weighs half of `most` when it lasts a second."""
        if len(where := base.frame[rows & inside]):
            time = len(where) / fps
            yield Doubt(most * time / (time + 1), f"{reason} for {time:.1f} s", int(where[len(where) // 2]))

    ends = {0: track.frames.start > frames.start + fps, -1: track.frames.stop < frames.stop - fps}
    for row, word in ((0, "appears"), (-1, "vanishes")):
        if ends[row] and depth[row] > _BORDER:
            yield Doubt(0.5, f"{word} midway", track.frames[row])
    if seconds < _SHORT and all(ends.values()):
        yield Doubt(0.6 * (1 - seconds / _SHORT) + 0.2, f"lasts only {seconds:.1f} s", track.frames[len(base) // 2])
    yield from lasting((base.confidence < _UNSURE) & (base.views == 0), 0.6, "no mask")
    yield from lasting((base.confidence < _UNSURE) & (base.views > 0), 0.6, "unsure")
    yield from lasting(base.views == 1, 0.25, "in one view")
    if track.category in VEHICLES and len(base) > 1:
        path = np.arctan2(np.gradient(base.y), np.gradient(base.x))
        yield from lasting((np.abs(wrapped(path - base.yaw)) > _SLIDING) & (base.speed > _MOVING), 0.8, "slides")
    if len(track.seen) and (fit := float(np.median(track.seen.agreement))) < _FIT:
        yield Doubt(min(2 * (_FIT - fit), 0.9), "masks fit poorly", int(np.median(base.frame[inside])))


def _in_one_view(track: Track, fps: float) -> Iterator[Doubt]:
    boxes, seconds = track.seen.boxes(), len(track.frames) / fps
    if seconds < _SHORT:
        yield Doubt(0.5 * (1 - seconds / _SHORT), f"lasts only {seconds:.1f} s", track.frames.start)
    for row in np.flatnonzero(iou(boxes[1:], boxes[:-1]) < _JUMP)[:1]:
        yield Doubt(0.6, "jumps", int(track.seen.frame[row + 1]))


def _overlaps(tracks: Sequence[Track], fps: float) -> dict[int, list[Doubt]]:
    """By number. Once a second is often enough."""
    rows = Tracks.concat([Tracks.empty(), *(t.base[t.base.frame % max(round(fps), 1) == 0] for t in tracks)])
    rows = replace(rows, category=np.full(len(rows), ""))
    pairs = compute_footprint_ious(rows, rows)
    pairs = pairs[(pairs.truth_index != pairs.predicted_index) & (pairs.similarity > _OVERLAP)]
    found = {}
    for number, own in groups(rows.track_id[pairs.truth_index]).items():
        worst = own[pairs.similarity[own].argmax()]
        weight, other = min(0.3 + float(pairs.similarity[worst]), 0.9), pairs.predicted_index[worst]
        found[number] = [Doubt(weight, f"overlaps {rows.track_id[other]}", int(rows.frame[other]))]
    return found
