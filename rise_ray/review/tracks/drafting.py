"""The edit that is stored for what the page asks, with anchors in place of names."""

from dataclasses import replace

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.editing.tracks import edits
from rise_ray.editing.tracks.anchors import NotFound, best_fit, make_anchor
from rise_ray.editing.tracks.edits import Anchor, Correction, Cuboid, Placed
from rise_ray.editing.tracks.roster import Roster
from rise_ray.editing.tracks.track import Track
from rise_ray.formats.categories import CATEGORIES
from rise_ray.formats.tracks import Tracks
from rise_ray.qa.geometry import wrapped
from rise_ray.review.tracks.requests import Add, Correct, Merge, Move, Observe, Relabel, Resize
from rise_ray.tracking.fitting.shape_model import MEAN, SHAPE_PRIORS


def correction(roster: Roster, request: Correct, verified: list[int]) -> Correction:
    """`verified` are frames, in order."""
    cameras, frame = roster.cameras, request.frame
    time = frame / cameras.fps
    if isinstance(request, Add):
        size = SHAPE_PRIORS[CATEGORIES.index(request.category), MEAN, :3]
        to = _placed(roster, frame, (request.x, request.y, _usual_heading(roster, request.x, request.y)), size)
        rival = best_fit(cameras, to.sightings, roster.living()) if to.sightings else 0
        return edits.Add(category=request.category, to=to, rival=rival)
    track = named(roster, request.track)
    if isinstance(request, Relabel):
        return edits.Relabel(track=anchor(roster, track), category=request.category)
    if isinstance(request, Merge):
        return edits.Merge(track=anchor(roster, track), other=anchor(roster, named(roster, request.other)))
    if request.kind == "delete":
        return edits.Delete(track=anchor(roster, track))
    if request.kind == "split":
        if frame not in track.frames[1:]:
            raise NotFound("a track is split before one of its frames, other than the first")
        before, after = track.part(range(frame)), track.part(range(frame, track.frames.stop))
        return edits.Split(track=anchor(roster, before, frame), other=anchor(roster, after, frame), time=time)
    if track.flat:
        raise NotFound("this track has no cuboid, since its camera has no calibration")
    if isinstance(request, Resize):
        return edits.Resize(track=anchor(roster, track), size=request.size)
    if isinstance(request, Observe):
        return edits.Observe(track=anchor(roster, track, frame), time=time, observable=request.observable)
    row = nearest_row(track, frame)
    size = np.r_[row.length, row.width, row.height]
    if isinstance(request, Move):
        holds = [*[f for f in verified if f < frame][-1:], *[f for f in verified if f > frame][:1]]
        to = _placed(roster, frame, (request.x, request.y, request.yaw), size)
        if not to.sightings and frame not in track.frames:
            raise NotFound("no camera shows that place")
        return edits.Move(track=anchor(roster, track, frame), to=to, holds=[held / cameras.fps for held in holds])
    turned = replace(row, yaw=wrapped(row.yaw + np.pi))
    return edits.Reverse(track=anchor(roster, track), to=cameras.place(turned)[0])


def named(roster: Roster, name: str) -> Track:
    track = roster.get(name)
    if track is None or track.deleted:
        raise NotFound("that track is no longer there")
    return track


def anchor(roster: Roster, track: Track, near: int | None = None) -> Anchor:
    return make_anchor(roster.cameras, track, roster.everyone(), near)


def nearest_row(track: Track, frame: int) -> Tracks:
    return track.rows[track.around(min(max(frame, track.frames.start), track.frames[-1]))]


def standing(roster: Roster, frame: int, pose: tuple[float, float, float], size: Floats) -> Tracks:
    """One cuboid on the ground."""
    (x, y, yaw), (length, width, height) = pose, size.clip(edits.SHORTEST, edits.LONGEST)
    z = roster.cameras.rig.ground.height(np.array(x), np.array(y)) + height / 2
    yaw = float(wrapped(np.array(yaw)))
    return roster.cameras.rows([Cuboid(x=x, y=y, z=z, length=length, width=width, height=height, yaw=yaw)], frame)


def _placed(roster: Roster, frame: int, pose: tuple[float, float, float], size: Floats) -> Placed:
    return roster.cameras.place(standing(roster, frame, pose, size))[0]


def _usual_heading(roster: Roster, x: float, y: float) -> float:
    """That of whoever came nearest to the place, at any time."""
    paths = [track.base for track in roster.unedited.values() if not track.flat]
    rows = [int(np.hypot(path.x - x, path.y - y).argmin()) for path in paths]
    nearest = ((np.hypot(p.x[row] - x, p.y[row] - y), p.yaw[row]) for p, row in zip(paths, rows, strict=True))
    return float(min(nearest, default=(0, 0))[1])
