"""What moves on the ground in one view, and the lag at which two views show the same."""

from typing import NamedTuple

import numpy as np

from rise_ray.arrays import Floats, Ints
from rise_ray.recordings.manifest import Region

RATE = 10.0  # steps a second at which views are compared
_MAX_LAG = 12.0  # seconds: more than recorders' clocks are said to differ
_CELLS = 48  # along each side of the region
_BLUR = 1.2  # metres: about how far a box's centre falls from its road user's
_STILL = 1.0  # seconds: what stays in one place for longer says nothing about time
_LEAST_SHARED = 0.2  # of two views' traffic: on less ground, one vehicle in each correlates by chance


class Match(NamedTuple):
    score: float
    """The correlation by which the best lag beats all far from it."""
    lag: float
    """Seconds to add to the second view's times."""


def motion_map(steps: Ints, points: Floats, count: int, region: Region, fps: float) -> Floats:
    """(count, cells): where road users are passing, less its recent mean, from each mask's step and 3D point."""
    corner, sides = np.array([region.x[0], region.y[0]]), np.ptp([region.x, region.y], axis=1)
    places = np.c_[steps, (points[:, :2] - corner) * _CELLS / sides]
    shape = (count, _CELLS, _CELLS)
    grid = np.zeros(shape, np.float32)
    np.add.at(grid, tuple(places[((places >= 0) & (places < shape)).all(1)].astype(int).T), 1)
    along_x, along_y = (smoothing(_CELLS, _BLUR * _CELLS / side) for side in sides)
    between_frames = smoothing(count, 0.5 * RATE / fps)
    in_time = between_frames - smoothing(count, np.hypot(0.5 / fps, _STILL) * RATE)
    moving: Floats = in_time @ (along_x @ grid @ along_y.T).reshape(count, -1)
    return moving


def smoothing(size: int, sigma: float) -> Floats:
    """(size, size): a Gaussian filter as a matrix. At these sizes it is quicker than loading SciPy's."""
    apart = np.subtract.outer(np.arange(size), np.arange(size)) / sigma
    weights = np.exp(-0.5 * np.minimum(apart**2, 25)) * (np.abs(apart) < 4)
    matrix: Floats = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    return matrix


def match(one: Floats, other: Floats) -> Match | None:
    """Of two motion maps, on the ground where both show traffic. None where there is too little of it."""
    energies = np.array([np.einsum("tc,tc->c", grid, grid) for grid in (one, other)])
    shared = (energies > 0.05 * energies.mean(1, keepdims=True)).all(0)
    if energies[:, shared].sum(1).prod() <= _LEAST_SHARED**2 * energies.sum(1).prod():
        return None
    products = one.compress(shared, 1) @ other.compress(shared, 1).T
    reach = min(round(_MAX_LAG * RATE), len(one) - round(2 * RATE))
    lags = np.arange(-reach, reach + 1)
    scores = np.array([products.trace(-lag) for lag in lags]) / np.sqrt(energies[:, shared].sum(1).prod())
    best = int(scores.argmax())
    elsewhere = np.abs(lags - lags[best]) > 2 * _STILL * RATE
    return Match(float(scores[best] - scores[elsewhere].max()), float(lags[best] / RATE))
