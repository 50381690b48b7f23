"""Sightings, and the rules that leave each road user one mask in a frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rise_ray.arrays import Bools, Floats
from rise_ray.formats.categories import Category
from rise_ray.formats.masks import Rle, areas, shared_pixels, union

KINDS: dict[Category, int] = {"car": 0, "truck": 0, "bus": 0, "motorcycle": 1, "bicycle": 1, "pedestrian": 2}
"""Detectors mix up the categories of one kind."""

_SAME = 0.6  # of the smaller mask: from this overlap, two masks show one object
_WHOLE = 1.5  # times the area of a mask that it holds: the larger is then the whole, and the smaller a part
_MIN_AREA = 12  # pixels


@dataclass(frozen=True, eq=False, kw_only=True)
class Sighting:
    """One mask in one picture."""

    box: Floats
    """In the upright view."""
    category: Category
    score: float
    mask: Rle


def one_mask_each[Seen: Sighting](sightings: Sequence[Seen]) -> list[Seen]:
    """Drops second masks of an object, such as a car's as a truck or in another panel, and joins riders to cycles."""
    ranked = sorted(_mount_riders(sightings), key=lambda sighting: -sighting.score)
    masks = [sighting.mask for sighting in ranked]
    sizes, same = areas(masks), same_object(masks, masks)
    kept: list[int] = []
    for index in np.flatnonzero(sizes >= _MIN_AREA).tolist():
        rivals = [other for other in kept if same[index, other]]
        if not rivals:
            kept.append(index)
        elif len(rivals) == 1 and sizes[index] >= _WHOLE * sizes[rivals[0]]:
            kept[kept.index(rivals[0])] = index
    return [ranked[index] for index in kept]


def same_object(first: Sequence[Rle], second: Sequence[Rle]) -> Bools:
    """(first, second)."""
    return shared_pixels(first, second) > _SAME * np.minimum.outer(areas(first), areas(second))


def _mount_riders[Seen: Sighting](sightings: Sequence[Seen]) -> list[Seen]:
    others = [sighting for sighting in sightings if sighting.category != "pedestrian"]
    walkers = []
    for person in (sighting for sighting in sightings if sighting.category == "pedestrian"):
        cycles = [index for index, other in enumerate(others) if _rides(person, other)]
        if not cycles:
            walkers.append(person)
            continue
        index = min(cycles, key=lambda index: abs((others[index].box - person.box)[::2].sum()))
        cycle = others[index]
        box = np.concatenate([np.minimum(cycle.box, person.box)[:2], np.maximum(cycle.box, person.box)[2:]])
        others[index] = replace(cycle, box=box, mask=union([cycle.mask, person.mask]))
    return others + walkers


def _rides(person: Sighting, other: Sighting) -> bool:
    """A rider's middle is over the cycle, the head above it and the feet no lower than its wheels."""
    left, top, right, bottom = other.box
    x1, y1, x2, y2 = person.box
    over = left <= (x1 + x2) / 2 <= right and y1 < top < y2 <= bottom + 0.1 * (bottom - top)
    return other.category in ("bicycle", "motorcycle") and bool(over)
