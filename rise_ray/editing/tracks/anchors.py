"""Names a track by where the cameras show it, and finds it again after tracking has been repeated."""

from collections.abc import Iterable, Sequence

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.editing.tracks.cameras import Cameras
from rise_ray.editing.tracks.edits import Anchor, Sighting
from rise_ray.editing.tracks.track import Track
from rise_ray.formats.tracks import Tracks
from rise_ray.qa.geometry import iou

_MATCH = 0.6  # mean IoU of image boxes: neighbours in a queue stay well below it
_SOMEONE_ELSE = 0.25  # IoU at any one moment, below which the track follows another road user there
_ABSENT = 0.3  # counted at a moment that the track does not reach: neither for it nor against
_NEARBY = 0.5  # seconds on either side of an edited frame that name its track
_MOMENTS = 12  # that name a whole track
_SLACK = 1.5  # seconds by which a whole track may have grown at either end


class NotFound(Exception):
    """Why an edit does not apply."""


def make_anchor(cameras: Cameras, track: Track, others: Iterable[Track], near: int | None = None) -> Anchor:
    """Names the stretch of the track `near` a frame, or all of it."""
    frames = np.unique(track.seen.frame) if track.flat else track.base.frame[cameras.in_sight(track.base)]
    if not len(frames):
        raise NotFound("no camera shows its track")
    if near is not None:
        distance = np.abs(frames - near)
        frames = frames[distance <= distance.min() + _NEARBY * cameras.fps]
    frames = frames[np.unique(np.linspace(0, len(frames) - 1, _MOMENTS if near is None else 3).round().astype(int))]
    if track.flat:
        seen = track.seen[np.searchsorted(track.seen.frame, frames)]
        boxes = zip(seen.camera.tolist(), frames / cameras.fps, seen.boxes().tolist(), strict=True)
        sightings = [Sighting(camera=camera, time=time, box=box) for camera, time, box in boxes]
    else:
        sightings = [one for row in cameras.sightings(track.base[frames - track.frames.start]) for one in row]
    rival = best_fit(cameras, sightings, (other for other in others if other.name != track.name))
    return Anchor(
        sightings=sightings, rival=rival, span=(track.frames[0] / cameras.fps, track.frames[-1] / cameras.fps)
    )


def find(cameras: Cameras, anchor: Anchor, tracks: Iterable[Track]) -> Track:
    """The one track that fits, and fits far better than any other did when the anchor was made."""
    candidates, scores = _fits(cameras, anchor.sightings, tracks)
    matches = np.flatnonzero(scores >= max(_MATCH, (1 + anchor.rival) / 2))
    if len(matches) != 1:
        raise NotFound("several tracks fit it equally" if len(matches) else "no track is where its track was")
    return candidates[int(matches[0])]


def check_extent(cameras: Cameras, anchor: Anchor, track: Track) -> None:
    """An edit to a whole track must not reach a stretch that its author never saw as part of it."""
    start, end = anchor.span
    grown = max(start - track.frames[0] / cameras.fps, track.frames[-1] / cameras.fps - end)
    if grown > _SLACK:
        raise NotFound(f"its track now goes on for {grown:.1f} s more")


def best_fit(cameras: Cameras, sightings: Sequence[Sighting], tracks: Iterable[Track]) -> float:
    return round(float(_fits(cameras, sightings, tracks)[1].max(initial=0)), 4)


def _fits(cameras: Cameras, sightings: Sequence[Sighting], tracks: Iterable[Track]) -> tuple[list[Track], Floats]:
    """The tracks that last through half of the sightings or more, and how well each fits them."""
    frames, names = (
        np.array([cameras.frame(one.time) for one in sightings]),
        np.array([one.camera for one in sightings]),
    )
    moments, moment = np.unique(frames, return_inverse=True)
    middles = moments[[(len(moments) - 1) // 2, len(moments) // 2]].tolist()
    tracks = [track for track in tracks if middles[0] in track.frames or middles[1] in track.frames]
    boxes = np.zeros((len(tracks), len(sightings), 4))
    present = np.zeros(boxes.shape[:2], bool)
    solid = [index for index, track in enumerate(tracks) if not track.flat]
    rows = [frames - tracks[index].frames.start for index in solid]
    cuboids = [
        tracks[index].base[row.clip(0, len(tracks[index].base) - 1)] for index, row in zip(solid, rows, strict=True)
    ]
    together = Tracks.concat([Tracks.empty(), *cuboids])
    present[solid] = together.frame.reshape(len(solid), len(frames)) == frames
    for camera in set(names.tolist()) & cameras.calibrations.keys():
        columns = np.flatnonzero(names == camera)
        found = cameras.boxes(camera, together[np.tile(names == camera, len(solid))])
        boxes[np.ix_(np.array(solid, int), columns)] = found.reshape(len(solid), len(columns), 4)
    for index, track in enumerate(tracks):
        if track.flat:
            seen = track.seen[np.searchsorted(track.seen.frame, frames).clip(0, len(track.seen) - 1)]
            present[index], boxes[index] = seen.frame == frames, seen.boxes() * (seen.camera == names)[:, None]
    overlaps = np.where(present, iou(boxes, np.array([one.box for one in sightings])), _ABSENT)
    members = moment[:, None] == np.arange(len(moments))
    by_moment = overlaps @ members / members.sum(0)
    return tracks, np.where(by_moment.min(1) < _SOMEONE_ELSE, 0, by_moment.mean(1))
