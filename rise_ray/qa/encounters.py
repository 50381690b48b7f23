"""How the road users of one moment meet in its last 3 s. Each answer is yes, no, or None for "too close to call"."""

from functools import lru_cache

import numpy as np

from rise_ray.arrays import Bools, Floats, Ints
from rise_ray.formats.questions import CLIP_RATE
from rise_ray.qa.geometry import LENGTH, SPEED, WIDTH, YAW, X, Y, direction, separation, time_to_collision, wrapped
from rise_ray.qa.moments import FUTURE, Moment, RoadUser

HEADWAY = 2.0  # seconds: two road users interact if one needs ground that the other held at most this long before
LOOK_AHEAD = (1.0, 4.0)  # the ground that a road user needs reaches this many seconds, and at most metres, ahead
RISKY = 3.0  # seconds to collision
CROSSING = np.radians(30)  # paths that meet at a smaller angle follow or merge
_TIME_ERROR = 0.4  # seconds
_PLACE_ERROR = 0.3  # metres
_OUT_OF_REACH = 12.0  # metres between two paths, beyond which a lost track changes nothing

Verdicts = list[list[bool | None]]
"""By both road users' indices."""


class Encounters:
    """Computes all pairs at once, for all views of the moment."""

    def __init__(self, moment: Moment) -> None:
        self._scale, self._prints = moment.caution.scale, moment.footprints[:, FUTURE]
        users = list(moment.users.values())
        self._on_foot = np.array([user.category == "pedestrian" for user in users], bool)
        self._firm = np.reshape([user.firm[FUTURE] for user in users], self._prints.shape[:2]).astype(bool)
        self._whole = np.asarray(self._firm.all(1) | (self._scale == 0))
        self._apart = _apart(self._prints, self._prints)
        self._interact, self._risk, self._order = self._interactions(), self._risks(), self._orders(moment.onward)

    def interact(self, one: RoadUser, other: RoadUser) -> bool | None:
        return self._interact[one.index][other.index]

    def at_risk(self, one: RoadUser, other: RoadUser) -> bool | None:
        return self._risk[one.index][other.index]

    def first(self, one: RoadUser, other: RoadUser) -> RoadUser | None:
        """Who is first at the place where their paths cross, if neither has been there yet."""
        pair = one.index, other.index
        return one if pair in self._order else other if pair[::-1] in self._order else None

    def _pairs(self, near: Bools) -> tuple[Ints, Ints]:
        """The ordered pairs that are `near`, and not both on foot."""
        i, j = np.nonzero(near & ~(self._on_foot[:, None] & self._on_foot))
        return i[i != j], j[i != j]

    def _table(self, pairs: tuple[Ints, Ints], surely: Bools, perhaps: Bools) -> Verdicts:
        """A yes in either order is a yes, and else a doubt in either is a doubt."""
        table = np.zeros((len(self._prints),) * 2)
        i, j = self._pairs(~(self._apart > _OUT_OF_REACH))
        table[i, j] = np.where(self._whole[i] & self._whole[j], 0, 0.5)
        table[pairs] = np.where(surely, 1, np.where(perhaps, 0.5, table[pairs]))
        return [[None if 0 < cell < 1 else cell > 0 for cell in row] for row in np.maximum(table, table.T).tolist()]

    def _interactions(self) -> Verdicts:
        needed = self._prints.copy()
        ahead = np.minimum(needed[..., SPEED] * LOOK_AHEAD[0], LOOK_AHEAD[1])
        needed[..., :2] += direction(needed[..., YAW]) * ahead[..., None] / 2
        needed[..., LENGTH] += ahead
        i, j = self._pairs(self._apart < LOOK_AHEAD[1])
        error, slack = _PLACE_ERROR * self._scale, _TIME_ERROR * self._scale
        pair, later, earlier, gaps = _touches(needed[i], self._prints[j], error)
        lags, firm = (later - earlier) / CLIP_RATE, self._firm[i[pair], later] & self._firm[j[pair], earlier]
        perhaps = (lags >= 0) & (lags < HEADWAY + slack + 1e-6)
        surely = perhaps & (lags < HEADWAY - slack + 1e-6) & (gaps < -error) & firm
        return self._table((i, j), *(np.bincount(pair[holds], minlength=len(i)) > 0 for holds in (surely, perhaps)))

    def _orders(self, onward: Floats) -> set[tuple[int, int]]:
        """The pairs whose paths cross, with the first to arrive in front. Only that one need arrive within the clip."""
        paths = np.concatenate([self._prints, onward], 1)
        i, j = self._pairs(_apart(self._prints, paths) < 1)
        pair, own, others, gaps = _touches(paths[i], paths[j], _PLACE_ERROR * (1 - self._scale))
        arrivals = np.full((2, len(i)), paths.shape[1] - 1)
        np.minimum.at(arrivals[0], pair, own)
        np.minimum.at(arrivals[1], pair, others)
        meet = np.bincount(pair[gaps < _PLACE_ERROR * (1 - 2 * self._scale)], minlength=len(i)) > 0
        angles = np.abs(wrapped(paths[i, arrivals[0], YAW] - paths[j, arrivals[1], YAW]))
        soon = (arrivals[0] >= self._scale) & (arrivals[0] < self._prints.shape[1] + 2 * (1 - self._scale))
        first = meet & soon & (angles >= CROSSING * self._scale)
        first &= (arrivals[1] - arrivals[0]) / CLIP_RATE > _TIME_ERROR * self._scale
        return set(zip(i[first].tolist(), j[first].tolist(), strict=True))

    def _risks(self) -> Verdicts:
        fastest = np.nan_to_num(np.fmax.reduce(self._prints[..., SPEED], 1))
        i, j = np.nonzero(np.triu(self._apart < (fastest[:, None] + fastest) * (RISKY + _TIME_ERROR) + 1, 1))
        a, b, error = self._prints[i], self._prints[j], 1.5 * _PLACE_ERROR * self._scale
        surely = time_to_collision(a, b, -error) < RISKY - _TIME_ERROR * self._scale
        perhaps = time_to_collision(a, b, error) < RISKY + _TIME_ERROR * self._scale
        return self._table((i, j), (surely & self._firm[i] & self._firm[j]).sum(1) > self._scale, perhaps.sum(1) > 0)


def _apart(a: Floats, b: Floats) -> Floats:
    """(a, b): metres between the bounds of paths (users, frames, 6). NaN for a path with no footprint."""
    (low, high), (other_low, other_high) = (
        (
            np.fmin.reduce(p[..., :2] - p[..., LENGTH, None] / 2, 1),
            np.fmax.reduce(p[..., :2] + p[..., LENGTH, None] / 2, 1),
        )
        for p in (a, b)
    )
    return np.asarray(np.maximum(low[:, None] - other_high, other_low - high[:, None]).max(-1))


def _touches(a: Floats, b: Floats, within: float) -> tuple[Ints, Ints, Ints, Floats]:
    """Where paths (pairs, frames, 6) come `within` some metres at any two frames: pair, both frames and gap."""
    reach = (np.hypot(a[..., LENGTH], a[..., WIDTH])[:, :, None] + np.hypot(b[..., LENGTH], b[..., WIDTH])[:, None]) / 2
    dx, dy = (a[:, :, None, axis] - b[:, None, :, axis] for axis in (X, Y))
    pair, own, others = np.nonzero(dx * dx + dy * dy < (reach + 2 * within) ** 2)
    gaps = separation(a[pair, own], b[pair, others])
    return pair[gaps < within], own[gaps < within], others[gaps < within], gaps[gaps < within]


@lru_cache(maxsize=1)
def encounters(moment: Moment) -> Encounters:
    return Encounters(moment)
