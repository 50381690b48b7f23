"""Ids for a window's sightings: chains are joined across ever longer gaps, by motion, size and colour."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from rise_ray.arrays import Columns, Floats, Ints, groups

_MAX_HIDDEN = 3.0  # seconds, for a road user in motion: longer, and it could be anywhere
_MAX_WAIT = 12.0  # seconds, for one that stands still while others pass in front
# Seconds that each sweep bridges, and the cost (a negative log likelihood) above which two chains are two road users.
# The surest links come first, and a long gap needs the better match: in that time, others may have taken the place.
_SWEEPS = ((0.0, 8.0), (0.7, 8.0), (_MAX_HIDDEN, 7.0), (_MAX_WAIT, 7.0))
_LONG = 3  # sightings in a chain that is more than a stray detection
_HISTORY = 0.85  # seconds at a chain's end from which its motion is taken
# Distances are in sizes (the root of a mask's area), which makes them alike near and far, and for any lens.
_JITTER = 0.2  # sizes: of a mask's centre
_ANY_SPEED = 4.0  # sizes a second, for a chain too short to have a speed: about 35 km/h for a car
_SWERVE = 0.35  # of the speed: how much a velocity changes across any gap, by turns and by perspective
_PULL = 0.5  # sizes a second: how much more it changes in each second of the gap
_STILL = 0.25  # sizes a second
_GROWTH = 0.25  # the usual change in the logarithm of a size
_RECOLOURING = 7.0  # grey levels: the usual change in a road user's colours from one picture to the next


@dataclass(frozen=True, kw_only=True)
class Marks(Columns):
    """What linking knows of each sighting."""

    steps: Ints
    """Which of the pictures that were searched it is in, counted in order."""
    times: Floats
    centres: Floats
    """(n, 2), in the image, where no panel has a seam."""
    sizes: Floats
    colours: Floats
    """(n, features), in grey levels."""
    kinds: Ints
    """Only sightings of one kind are linked."""


@dataclass(frozen=True, kw_only=True)
class _Ends(Marks):
    velocities: Floats
    """(n, 2) pixels a second."""
    spans: Floats
    """Seconds over which each velocity was measured."""


def link(marks: Marks) -> list[list[int]]:
    """Chains of rows, each in order of time."""
    chains = [[row] for row in range(len(marks))]
    for gap, max_cost in _SWEEPS:
        chains = _sweep(marks, chains, gap, max_cost)
    return sorted(chains)


def _sweep(marks: Marks, chains: list[list[int]], gap: float, max_cost: float) -> list[list[int]]:
    """In order of time, gives the chains that start in each picture to those that have ended."""
    joined: list[list[int]] = []
    for step, members in groups(marks.steps[[chain[0] for chain in chains]]).items():
        starting = [chains[member] for member in members]
        last = np.array([chain[-1] for chain in joined], int)
        recent = (marks.steps[last] == step - 1) | (marks.times[starting[0][0]] - marks.times[last] <= gap)
        # Two long chains may share one picture, in which a road user had two masks. The earlier chain's is dropped.
        shared = (marks.steps[last] == step) & np.array([len(chain) >= _LONG for chain in joined], bool)
        ended = np.flatnonzero(recent & (marks.steps[last] < step) | shared & (gap > 0))
        taken = set()
        if len(ended):
            heads = [joined[index][:-1] if shared[index] else joined[index] for index in ended]
            costs = _costs(_ends(marks, [head[::-1] for head in heads]), _ends(marks, starting))
            costs[np.outer(shared[ended], [len(chain) < _LONG for chain in starting])] = np.inf
            for row, column in zip(*linear_sum_assignment(np.minimum(costs, max_cost)), strict=True):
                if costs[row, column] < max_cost:
                    joined[ended[row]] = heads[row] + starting[column]
                    taken.add(column)
        joined += [chain for column, chain in enumerate(starting) if column not in taken]
    return joined


def _ends(marks: Marks, chains: Sequence[list[int]]) -> _Ends:
    """Each chain at its first row."""
    ends = marks[np.array([chain[0] for chain in chains])]
    velocities, spans = np.zeros((len(chains), 2)), np.zeros(len(chains))
    for index, chain in enumerate(chains):
        count = int((np.abs(marks.times[chain] - ends.times[index]) <= _HISTORY).sum())
        near = marks[np.array(chain[: max(count, 2)])]
        ends.sizes[index], ends.colours[index] = near.sizes.mean(), near.colours.mean(0)
        if len(near) > 1:
            times = near.times - near.times.mean()
            velocities[index], spans[index] = times @ near.centres / (times @ times), np.ptp(times)
    return _Ends(**ends.columns(), velocities=velocities, spans=spans)


def _costs(before: _Ends, after: _Ends) -> Floats:
    """(before, after): how unlikely it is that one chain goes on as the other."""
    elapsed = after.times - before.times[:, None]
    growth = np.log(after.sizes / before.sizes[:, None]) / _GROWTH
    recolouring = np.abs(after.colours - before.colours[:, None]).mean(-1) / _RECOLOURING
    # Partial occlusion changes size and colours abruptly, so these two have heavier tails than a Gaussian.
    costs = _motion_costs(before, after, elapsed) + (np.abs(growth) + recolouring) / np.sqrt(1 + elapsed)
    return np.where(before.kinds[:, None] == after.kinds, costs, np.inf)


def _motion_costs(before: _Ends, after: _Ends, elapsed: Floats) -> Floats:
    size = np.maximum.outer(before.sizes, after.sizes)[..., None]
    shift = (after.centres - before.centres[:, None]) / size
    leaving, arriving = before.velocities[:, None] / size, after.velocities / size
    leaving_doubt, arriving_doubt = _doubt(before.spans)[:, None], _doubt(after.spans)
    # Across the gap it moves at the mean of the two velocities, as far as each is known.
    weight = (arriving_doubt**2 / (leaving_doubt**2 + arriving_doubt**2))[..., None]
    velocity = weight * leaving + (1 - weight) * arriving
    speed = np.maximum(np.linalg.norm(leaving, axis=-1), np.linalg.norm(arriving, axis=-1))
    change = _SWERVE * speed + _PULL * elapsed
    # A mask that grows or shrinks, as when a cab becomes the whole truck, moves its centre by about as much.
    jitter = np.hypot(_JITTER, (after.sizes - before.sizes[:, None]) / size[..., 0])
    spread = np.hypot(jitter, elapsed * (np.minimum(leaving_doubt, arriving_doubt) + change / 2))
    moving = _misfit(shift - velocity * elapsed[..., None], spread) + 2 * np.log(spread / _JITTER)
    moving += _misfit(arriving - leaving, np.sqrt(leaving_doubt**2 + arriving_doubt**2 + change**2))
    waiting = _misfit(shift, np.array(_JITTER)) + np.log1p(elapsed)
    watched = (before.spans[:, None] > 0) | (after.steps - before.steps[:, None] == 1)
    still = watched & (np.linalg.norm(leaving, axis=-1) < _STILL)
    return np.minimum(np.where(elapsed <= _MAX_HIDDEN, moving, np.inf), np.where(still, waiting, np.inf))


def _doubt(spans: Floats) -> Floats:
    """Sizes a second: the error of velocities that were measured over `spans` seconds."""
    return _JITTER / np.maximum(spans, _JITTER / _ANY_SPEED)


def _misfit(errors: Floats, spread: Floats) -> Floats:
    misfit: Floats = (errors**2).sum(-1) / (2 * spread**2)
    return misfit
