"""Corrected tracks as the rows of tracks/ and observations/."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace

import numpy as np

from rise_ray.arrays import Floats, Ints, groups
from rise_ray.editing.tracks.cameras import Cameras
from rise_ray.editing.tracks.track import Track
from rise_ray.formats.masks import Mask, boxes
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.qa.geometry import area, iou, shared_area
from rise_ray.scoring.tracks.matching import find_maximum_weight_matching

_CLAIM = 0.4  # IoU of boxes from which a cuboid takes a mask that has no track: its box is wider than its outline's
_KEEP = 0.3  # share of a mask's box that must stay within its corrected cuboid's

MaskSource = Callable[[str, Container[int]], Iterable[Mask]]
"""A camera's masks in some frames."""


def tables(
    cameras: Cameras, tracks: Sequence[Track], masks: MaskSource, frame: int | None = None
) -> tuple[Tracks, Observations]:
    """Of one frame or of all. A cuboid that was corrected lets go of masks that it has left, and takes free ones."""
    frames = None if frame is None else range(frame, frame + 1)
    cuboids, reshaped, seen = [Tracks.empty()], [Tracks.empty()], [Observations.empty()]
    for track in tracks:
        rows = slice(None) if frame is None else track.around(frame)
        cuboids.append(track.rows[rows])
        seen.append(track.observations(frames))
        if track.edited:
            reshaped.append(cuboids[-1][track.reshaped[rows]])
    changed, observations = Tracks.concat(reshaped).sorted(), Observations.concat(seen)
    for camera in cameras.calibrations if len(changed) else ():
        concerned = (observations.camera == camera) & np.isin(observations.frame, changed.frame)
        outlines = cameras.boxes(camera, changed)
        kept = _kept(changed, outlines, observations[concerned])
        claimed = _claimed(camera, changed, outlines, kept, masks(camera, set(changed.frame.tolist())))
        observations = Observations.concat([observations[~concerned], kept, claimed])
    edited = [track.number for track in tracks if track.edited]
    return _counted(Tracks.concat(cuboids).sorted(), observations, edited), observations.sorted()


def _keys(table: Tracks | Observations) -> Ints:
    return table.track_id << 32 | table.frame


def _kept(changed: Tracks, outlines: Floats, seen: Observations) -> Observations:
    row = np.searchsorted(_keys(changed), _keys(seen)).clip(0, len(changed) - 1)
    theirs, own = _keys(changed)[row] == _keys(seen), seen.boxes()
    agreement = np.where(theirs, np.maximum(seen.agreement, iou(own, outlines[row])), seen.agreement)
    return replace(seen, agreement=agreement)[~theirs | (shared_area(own, outlines[row]) >= _KEEP * area(own))]


def _claimed(camera: str, changed: Tracks, outlines: Floats, seen: Observations, masks: Iterable[Mask]) -> Observations:
    taken = set(zip(seen.frame.tolist(), seen.mask_id.tolist(), strict=True))
    free = [mask for mask in masks if (mask.frame, mask.id) not in taken]
    wanting = np.flatnonzero(~np.isin(_keys(changed), _keys(seen)))
    by_frame = groups(changed.frame[wanting])
    pairs = [(wanting[row], index) for index, mask in enumerate(free) for row in by_frame.get(mask.frame, ())]
    if not pairs:
        return Observations.empty()
    rows, indexes = np.array(pairs).T
    found = boxes(free)[indexes]
    overlap = iou(outlines[rows], found)
    close = np.flatnonzero(overlap >= _CLAIM)
    won = close[find_maximum_weight_matching(rows[close], indexes[close], overlap[close])]
    owners, (x1, y1, x2, y2) = changed[rows[won]], found[won].T
    return Observations(
        frame=owners.frame,
        track_id=owners.track_id,
        camera=np.full(len(won), camera),
        mask_id=np.array([free[index].id for index in indexes[won]], np.int64),
        category=owners.category,
        x1=x1,
        y1=y1,
        x2=x2,
        y2=y2,
        agreement=overlap[won],
    )


def _counted(cuboids: Tracks, observations: Observations, edited: list[int]) -> Tracks:
    """With the `views` of the edited tracks counted again."""
    seen, keys = observations[np.isin(observations.track_id, edited)], _keys(cuboids)
    views = np.zeros(len(cuboids), np.int64)
    for rows in groups(seen.camera).values():
        views += np.isin(keys, _keys(seen[rows]))
    return replace(cuboids, views=np.where(np.isin(cuboids.track_id, edited), views, cuboids.views))
