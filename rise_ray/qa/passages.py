"""Each road user's way through the junction: where it came from, where it went, and how long it waited."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rise_ray.arrays import Floats, Ints, groups
from rise_ray.formats.tracks import Tracks
from rise_ray.qa.geometry import direction, footprints, fronts, movement, wrapped
from rise_ray.qa.moments import STANDING, Signals
from rise_ray.qa.road import NO_LANE, Road
from rise_ray.recordings.manifest import Region

_OUTSKIRTS = 0.45  # share of the way from the region's centre to its border, beyond which the arms lie
_COMPASS = ("east", "north", "west", "south")


class Passage(NamedTuple):
    """None where the track does not tell, as when it begins inside the junction."""

    track_id: int
    category: str
    first_time: float
    last_time: float
    entry: str | None
    exit: str | None
    movement: str | None
    line_time: float | None
    """When its front crossed the stop line."""
    signal: str | None
    """What its signal showed then."""
    waiting_time: float


def find_passages(tracks: Tracks, fps: float, region: Region, road: Road, signals: Signals) -> Iterator[Passage]:
    """Of all but pedestrians. Without lanes, arms are named by the compass, with +y as north."""
    tracks = tracks[tracks.category != "pedestrian"]
    lanes = road.lanes_at(np.column_stack([tracks.x, tracks.y]))
    for track_id, rows in groups(tracks.track_id).items():
        track = tracks[rows]
        entry, leaves = _arms_by_lanes(track, lanes[rows], road) if road.lanes else _arms_by_compass(track, region)
        turn = movement(float(wrapped(track.yaw[-1] - track.yaw[0]))) if entry and leaves else None
        times = float(track.time[0]), float(track.time[-1])
        crossing = _crossing(track, lanes[rows], road, signals)
        waited = int(np.count_nonzero(track.speed < STANDING)) / fps
        yield Passage(track_id, str(track.category[0]), *times, entry, leaves, turn, *crossing, waited)


def _arms_by_lanes(track: Tracks, lanes: Ints, road: Road) -> tuple[str | None, str | None]:
    """A cycle lane beside the listed lanes belongs to their arm."""
    ends = []
    for row, enters in ((0, True), (-1, False)):
        used = [road.lanes[index] for index in lanes[lanes != NO_LANE].tolist() if road.lanes[index].enters == enters]
        lane = used[row] if used else road.lane_beside(np.array([track.x[row], track.y[row]]), enters)
        ends.append(lane.arm if lane else None)
    return ends[0], ends[1]


def _arms_by_compass(track: Tracks, region: Region) -> tuple[str | None, str | None]:
    ends = []
    for row, outwards in ((0, -1), (-1, 1)):
        offset: Floats = np.array([track.x[row], track.y[row]]) - region.centre
        far = np.abs(2 * offset / np.ptp([region.x, region.y], axis=1)).max() > _OUTSKIRTS
        along = outwards * direction(track.yaw[row]) @ offset > 0.5 * np.linalg.norm(offset)
        ends.append(_COMPASS[round(math.atan2(offset[1], offset[0]) / (math.pi / 2)) % 4] if far and along else None)
    return ends[0], ends[1]


def _crossing(track: Tracks, lanes: Ints, road: Road, signals: Signals) -> tuple[float | None, str | None]:
    entering = [index for index in lanes[lanes != NO_LANE].tolist() if road.lanes[index].enters]
    if not entering:
        return None, None
    lane = road.lanes[entering[-1]]
    over = -lane.to_line(fronts(footprints(track)))
    # One who waits with its bumper just over the line crosses when it moves on.
    before = np.flatnonzero((over < 0) | ((over < 1.5) & (track.speed < STANDING)))
    before = before[before <= np.flatnonzero(lanes == entering[-1])[-1]]
    if not len(before) or before[-1] + 1 == len(track):
        return None, None
    time = track.time[before[-1] + 1 :][:1]
    return float(time[0]), (str(signals(lane.signal, time)[0]) if lane.signal else "") or None
