"""A whole recording's conflicts: pairs of road users with a short time to collision or post-encroachment time."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from rise_ray.arrays import Floats, Ints
from rise_ray.formats.tracks import Tracks
from rise_ray.qa.encounters import CROSSING, RISKY
from rise_ray.qa.geometry import direction, footprints, separation, time_to_collision, wrapped
from rise_ray.qa.moments import MIN_CONFIDENCE

_CHUNK = 30.0  # seconds searched at a time, which bounds the memory
_TTC_RANGE = 60.0  # metres: 3 s at a closing speed of 72 km/h
_PET_RANGE = 8.0  # metres between the centres of crossing footprints that touch: half a bus and half a car
_CLOSING = 1.0  # metres a second: slower than this, an approach is noise or creeping


class Conflict(NamedTuple):
    time: float
    """Seconds: when the measure was lowest. For `pet`, when the second road user arrived."""
    measure: Literal["ttc", "pet"]
    seconds: float
    first: int
    """Track ids. For `pet`, in the order of passing."""
    second: int
    x: float
    y: float


def find_conflicts(tracks: Tracks, step: int) -> list[Conflict]:
    """The lowest value under 3 s of each measure for each pair, from every `step`th frame's firm cuboids."""
    rows = tracks[(tracks.frame % step == 0) & (tracks.confidence >= MIN_CONFIDENCE)]
    rows = rows[np.lexsort((rows.track_id, rows.frame))]
    lowest: dict[tuple[str, frozenset[int]], Conflict] = {}
    for start in np.unique(rows.time // _CHUNK) * _CHUNK:
        chunk = rows[slice(*np.searchsorted(rows.time, [start, start + _CHUNK + RISKY]))]
        for found in (*_collision_courses(chunk), *_encroachments(chunk[chunk.speed > 0.5])):
            key = found.measure, frozenset((found.first, found.second))
            lowest[key] = min(lowest.get(key, found), found, key=lambda conflict: conflict.seconds)
    return sorted(lowest.values())


def _neighbours(rows: Tracks, metres: float, seconds: float) -> tuple[Ints, Ints]:
    """Rows of two road users, not both on foot, the earlier row first."""
    points = np.column_stack([rows.x / metres, rows.y / metres, rows.time / seconds])
    i, j = KDTree(points).query_pairs(1, p=np.inf, output_type="ndarray").T
    on_foot = rows.category == "pedestrian"
    keep = (rows.track_id[i] != rows.track_id[j]) & ~(on_foot[i] & on_foot[j])
    return i[keep], j[keep]


def _collision_courses(rows: Tracks) -> Iterator[Conflict]:
    i, j = _neighbours(rows, _TTC_RANGE, 1e-3)
    prints, velocities = footprints(rows), direction(rows.yaw) * rows.speed[:, None]
    offsets = prints[j, :2] - prints[i, :2]
    distances = np.hypot(*offsets.T)
    closing = (offsets * (velocities[i] - velocities[j])).sum(1) / np.maximum(distances, 1e-6)
    reach = np.hypot(rows.length, rows.width) / 2
    could = (closing > _CLOSING) & (distances - reach[i] - reach[j] < closing * RISKY)
    i, j = i[could], j[could]
    return _lowest(rows, "ttc", i, j, time_to_collision(prints[i], prints[j]))


def _encroachments(rows: Tracks) -> Iterator[Conflict]:
    i, j = _neighbours(rows, _PET_RANGE, RISKY)
    cross = np.abs(wrapped(rows.yaw[i] - rows.yaw[j])) > CROSSING
    i, j, prints = i[cross], j[cross], footprints(rows)
    overlap = separation(prints[i], prints[j]) < 0
    i, j = i[overlap], j[overlap]
    return _lowest(rows, "pet", i, j, rows.time[j] - rows.time[i])


def _lowest(rows: Tracks, measure: Literal["ttc", "pet"], i: Ints, j: Ints, seconds: Floats) -> Iterator[Conflict]:
    order = np.lexsort((j, i, seconds))[: np.count_nonzero(seconds < RISKY)]
    pairs = np.column_stack([rows.track_id[i[order]], rows.track_id[j[order]]])
    for index in order[np.unique(pairs, axis=0, return_index=True)[1]]:
        a, b = i[index], j[index]
        place = float(rows.x[a] + rows.x[b]) / 2, float(rows.y[a] + rows.y[b]) / 2
        ids = int(rows.track_id[a]), int(rows.track_id[b])
        yield Conflict(float(rows.time[b]), measure, float(seconds[index]), *ids, *place)
