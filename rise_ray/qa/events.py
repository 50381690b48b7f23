"""What makes a clip worth asking about: risky and rare events in a recording's tracks."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from rise_ray.arrays import Bools, Floats
from rise_ray.formats.categories import VEHICLES
from rise_ray.formats.questions import CLIP_RATE
from rise_ray.formats.tracks import Tracks
from rise_ray.qa.conflicts import find_conflicts
from rise_ray.qa.encounters import RISKY
from rise_ray.qa.geometry import footprints, separation, wrapped
from rise_ray.qa.mining import Event
from rise_ray.qa.moments import MIN_CONFIDENCE, Signals
from rise_ray.qa.passages import find_passages
from rise_ray.qa.road import NO_LANE, Road
from rise_ray.recordings.manifest import Region

_HARD_BRAKING = 3.4  # metres a second lost in a second: road design takes less as comfortable
_CLOSE_PASS = 3.0  # metres from a moving vehicle to a vulnerable road user
_DRIVING = 2.0  # metres a second
_TURNING = np.radians(15)  # in a second


def find_events(tracks: Tracks, fps: float, region: Region, road: Road, signals: Signals) -> list[Event]:
    step = round(fps / CLIP_RATE)
    names = {"ttc": "time to collision", "pet": "post-encroachment time"}
    events = [
        Event(found.time, names[found.measure], 1 - found.seconds / RISKY, f"{found.seconds:.1f} s")
        for found in find_conflicts(tracks, step)
    ]
    events += [
        Event(passage.line_time, "red-light running", 1.0, f"a {passage.category}")
        for passage in find_passages(tracks, fps, region, road, signals)
        if passage.signal == "red" and passage.line_time is not None
    ]
    rows = tracks[(tracks.frame % step == 0) & (tracks.confidence >= MIN_CONFIDENCE)]
    return sorted([*events, *_manoeuvres(rows[rows.category != "pedestrian"], step, road), *_close_passes(rows)])


def last_crossings(tracks: Tracks, fps: float, region: Region, road: Road) -> list[tuple[str, float]]:
    """The signal group and time of each crossing of a stop line, by the length of the lull that follows it.

    The rest of a red phase follows whoever runs it, so those to look at come first.
    """
    times = defaultdict(list)
    for passage in find_passages(tracks, fps, region, road, lambda group, _: np.array([group])):
        if passage.signal and passage.line_time is not None:
            times[passage.signal].append(passage.line_time)
    lulls = [(b - a, group, a) for group, own in times.items() for a, b in pairwise([*sorted(own), math.inf])]
    return [(group, time) for _, group, time in sorted(lulls, reverse=True)]


def _peaks(rows: Tracks, kind: str, happens: Bools, severity: Floats, detail: Floats, unit: str) -> Iterator[Event]:
    """One event for each track to which it happens, where it is most severe."""
    found = np.flatnonzero(happens)
    found = found[np.argsort(-severity[found], kind="stable")]
    for row in found[np.unique(rows.track_id[found], return_index=True)[1]]:
        described = f"a {rows.category[row]}, {detail[row]:.1f} {unit}"
        yield Event(float(rows.time[row]), kind, min(float(severity[row]), 1.0), described)


def _manoeuvres(rows: Tracks, step: int, road: Road) -> Iterator[Event]:
    """Each row is compared with the same track's a second later."""
    now, later = rows[:-CLIP_RATE], rows[CLIP_RATE:]
    same = (now.track_id == later.track_id) & (later.frame - now.frame == CLIP_RATE * step) & (now.speed > _DRIVING)
    now, later = now[same], later[same]
    slowing, turning = now.speed - later.speed, np.abs(wrapped(later.yaw - now.yaw))
    yield from _peaks(now, "hard braking", slowing > _HARD_BRAKING, slowing / (2 * _HARD_BRAKING), slowing, "m/s²")
    yield from _peaks(now, "turn", turning > _TURNING, turning / (12 * _TURNING), np.degrees(turning), "degrees/s")

    places = np.column_stack([now.x, now.y])
    lanes, next_lanes = road.lanes_at(places), road.lanes_at(np.column_stack([later.x, later.y]))
    against = np.zeros(len(now), bool)
    for index, lane in enumerate(road.lanes):
        if (stays := (lanes == index) & (next_lanes == index)).any():
            against[stays] = np.cos(now.yaw[stays] - lane.yaw(places[stays])) < -0.5
    yield from _peaks(now, "wrong-way driving", against, np.ones(len(now)), now.speed, "m/s")
    sides = np.array([f"{lane.enters} {lane.arm}" for lane in road.lanes] + [""])
    changes = (lanes != NO_LANE) & (lanes != next_lanes) & (sides[lanes] == sides[next_lanes])
    yield from _peaks(later, "lane change", changes, np.full(len(now), 0.5), now.speed, "m/s")


def _close_passes(rows: Tracks) -> Iterator[Event]:
    is_vehicle = np.isin(rows.category, VEHICLES)
    exposed, vehicles = rows[~is_vehicle], rows[is_vehicle & (rows.speed > _DRIVING)]
    if len(exposed) and len(vehicles):
        # A frame counts as a kilometre, so the nearest vehicle is one of the same frame.
        tree, spots = (np.column_stack([some.x, some.y, some.frame * 1e3]) for some in (vehicles, exposed))
        distances, nearest = KDTree(tree).query(spots)
        gaps = np.maximum(separation(footprints(exposed), footprints(vehicles)[nearest]), 0)
        close = (distances < 1e3) & (gaps < _CLOSE_PASS)
        yield from _peaks(exposed, "vulnerable road user", close, 1 - gaps / _CLOSE_PASS, gaps, "m from a vehicle")
