"""Ids that last a whole recording in one view, from ids that last a window. It needs no calibration."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from rise_ray.formats.masks import Mask, areas, shared_pixels
from rise_ray.recordings.windows import Window

_MIN_IOU = 0.5  # over the frames in which both ids have a mask


@dataclass(frozen=True)
class Joined:
    ids: dict[int, int]
    """The lasting id for each of the window's own."""
    masks: list[Mask]
    """Those of the frames that the window owns, under lasting ids."""


def join_windows(windows: Iterable[tuple[Window, Sequence[Mask]]]) -> Iterator[Joined]:
    """One view's windows, in order. An id goes on where its masks agree with the last window's in shared frames."""
    unused, before = count(1), list[Mask]()
    for window, masks in windows:
        known = _match(before, masks)
        ids = {own: known.get(own) or next(unused) for own in dict.fromkeys(mask.id for mask in masks)}
        before = [replace(mask, id=ids[mask.id]) for mask in masks]
        owned = sorted((mask for mask in before if mask.frame in window.owned), key=lambda mask: (mask.frame, mask.id))
        yield Joined(ids, owned)


def _match(before: Sequence[Mask], after: Sequence[Mask]) -> dict[int, int]:
    """For ids of `after`, their id in `before`: one to one, with the most agreement in all."""
    frames: defaultdict[int, tuple[list[Mask], list[Mask]]] = defaultdict(lambda: ([], []))
    for side, masks in enumerate((before, after)):
        for mask in masks:
            frames[mask.frame][side].append(mask)
    agreement, together = defaultdict[tuple[int, int], float](float), Counter[tuple[int, int]]()
    for old, new in (sides for sides in frames.values() if all(sides)):
        first, second = [mask.segmentation for mask in old], [mask.segmentation for mask in new]
        shared = shared_pixels(first, second)
        for (row, column), iou in np.ndenumerate(
            shared / np.maximum(np.add.outer(areas(first), areas(second)) - shared, 1)
        ):
            agreement[old[row].id, new[column].id] += float(iou)
            together[old[row].id, new[column].id] += 1
    pairs = {pair: total for pair, total in agreement.items() if total >= _MIN_IOU * together[pair]}
    olds, news = (sorted({pair[side] for pair in pairs}) for side in (0, 1))
    totals = np.reshape([[pairs.get((old, new), 0.0) for new in news] for old in olds], (len(olds), len(news)))
    chosen = zip(*linear_sum_assignment(totals, maximize=True), strict=True)
    return {news[column]: olds[row] for row, column in chosen if totals[row, column]}
