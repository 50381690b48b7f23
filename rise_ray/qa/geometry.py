"""Boxes in the image and footprints on the ground. Every function broadcasts.

A footprint is the six numbers x, y, yaw, length, width and speed, in metres, radians and metres a second.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import permutations

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.formats.questions import GRID, Box
from rise_ray.formats.tracks import Tracks

X, Y, YAW, LENGTH, WIDTH, SPEED = range(6)


def area(boxes: Floats) -> Floats:
    found: Floats = (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
    return found


def shared_area(a: Floats, b: Floats) -> Floats:
    sides = np.maximum(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0)
    found: Floats = sides[..., 0] * sides[..., 1]
    return found


def iou(a: Floats, b: Floats) -> Floats:
    shared = shared_area(a, b)
    found: Floats = shared / np.maximum(area(a) + area(b) - shared, 1e-9)
    return found


def centres(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def bounds(points: Floats) -> Floats:
    """The boxes (..., 4) around points (..., n, 2)."""
    return np.concatenate([points.min(-2), points.max(-2)], -1)


def as_box(numbers: Floats) -> Box:
    """Four numbers on the grid, as a question stores them."""
    x1, y1, x2, y2 = [0 if n < 0 else GRID if n > GRID else round(n) for n in numbers.tolist()]
    return x1, y1, x2, y2


def wrapped(angles: Floats) -> Floats:
    """Radians from -pi to pi."""
    return (angles + np.pi) % (2 * np.pi) - np.pi


def movement(turn: float) -> str:
    """What a change of heading, in radians anticlockwise from -pi to pi, is called at a junction."""
    degrees = abs(np.degrees(turn))
    return "straight" if degrees < 40 else "u-turn" if degrees > 155 else "left" if turn > 0 else "right"


def direction(yaw: Floats) -> Floats:
    return np.stack([np.cos(yaw), np.sin(yaw)], -1)


def footprints(tracks: Tracks) -> Floats:
    return np.column_stack([tracks.x, tracks.y, tracks.yaw, tracks.length, tracks.width, tracks.speed])


def fronts(prints: Floats) -> Floats:
    """(..., 2): the middle of each front bumper."""
    return prints[..., :2] + direction(prints[..., YAW]) * prints[..., LENGTH, None] / 2


def separation(a: Floats, b: Floats) -> Floats:
    """Metres between footprints along the axis that parts them best. Negative where they overlap."""
    return reduce(np.maximum, (np.abs(offset) - reach for offset, _, reach in _axes(a, b)))


def time_to_collision(a: Floats, b: Floats, pad: float = 0.0) -> Floats:
    """Seconds until they come within `pad` metres at constant velocity: infinite if never, NaN if one is absent."""
    enters, leaves = np.zeros(1), np.full(1, np.inf)
    for offset, rate, reach in _axes(a, b):
        rate = np.where(np.abs(rate) < 1e-9, 1e-9, rate)
        middle, half = -offset / rate, (reach + pad) / np.abs(rate)
        enters, leaves = np.maximum(enters, middle - half), np.minimum(leaves, middle + half)
    return np.where(enters > leaves, np.inf, enters)


def _axes(a: Floats, b: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Along each of the rectangles' four axes: their offset, its rate, and the offset at which they touch."""
    for (own, cos, sin), (other, other_cos, other_sin) in permutations(
        (one, np.cos(one[..., YAW]), np.sin(one[..., YAW])) for one in (a, b)
    ):
        with_it, across = cos * other_cos + sin * other_sin, cos * other_sin - sin * other_cos
        dx, dy = other[..., X] - own[..., X], other[..., Y] - own[..., Y]
        length, width, speed = other[..., LENGTH], other[..., WIDTH], other[..., SPEED]
        reach = own[..., LENGTH] + length * np.abs(with_it) + width * np.abs(across)
        yield dx * cos + dy * sin, speed * with_it - own[..., SPEED], reach / 2
        reach = own[..., WIDTH] + length * np.abs(across) + width * np.abs(with_it)
        yield dy * cos - dx * sin, speed * across, reach / 2
