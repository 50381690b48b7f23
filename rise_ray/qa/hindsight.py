"""Without calibration no second view exposes a faulty mask, but the seconds before a clip often do."""

from typing import NamedTuple

import numpy as np

from rise_ray.arrays import Bools, Floats
from rise_ray.formats.questions import CLIP_RATE
from rise_ray.qa.geometry import area, centres

BEFORE = 5 * CLIP_RATE
"""Frames before frame 0 that are looked at: a mask of nothing seldom lasts longer."""
_RECENT = 2 * CLIP_RATE  # frames for which a gap, a split or a merge may last
_JUMP = 1.35  # times by which a box's area changes in one frame when its mask splits or merges
_YOUNG = 3  # frames: a newer mask may be a piece of another
_MOVED = 0.3  # of its own size: what has appeared and never shifted further may be a patch of road


class Hindsight(NamedTuple):
    suspect: Bools
    """(tracks,): its mask in frame 0 may not be one whole road user's."""
    lost: Floats
    """(n, 4): where the road users that have just lost their masks may be."""


def look_back(boxes: Floats) -> Hindsight:
    """`boxes` (tracks, frames, 4) end with frame 0, and begin no earlier than the view's masks. NaN is no mask."""
    seen, rows, now = ~np.isnan(boxes[..., 0]), np.arange(len(boxes)), boxes.shape[1] - 1
    first, last = seen.argmax(1), now - seen[:, ::-1].argmax(1)
    sizes, shift = area(boxes), centres(boxes[rows, last]) - centres(boxes[rows, first])
    still = np.linalg.norm(shift, axis=1) < _MOVED * np.sqrt(sizes[rows, last])
    jumped = np.abs(np.diff(np.log(np.maximum(sizes[:, -_RECENT:], 1)))) > np.log(_JUMP)
    suspect = jumped.any(1) | ((first > 0) & (still | (now - first < _YOUNG)))
    gone = seen.any(1) & (last < now) & (now - last < _RECENT)
    earlier = np.maximum(first, last - 2)
    step = (
        np.nan_to_num(centres(boxes[rows, last]) - centres(boxes[rows, earlier]))
        / np.maximum(last - earlier, 1)[:, None]
    )
    return Hindsight(suspect, (boxes[rows, last] + np.tile(step * (now - last)[:, None], 2))[gone])
