"""A picture's detections, and those of them that are worth a mask."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pycocotools import mask as coco

from rise_ray.arrays import Columns, Floats, Texts
from rise_ray.segmentation.upright import Upright

_SAME_BOX = 0.6  # IoU from which two boxes are one object, whatever their labels


@dataclass(frozen=True, kw_only=True)
class Detections(Columns):
    boxes: Floats
    """(n, 4), in the upright view."""
    scores: Floats
    categories: Texts

    def lowered(self, rows: int) -> Self:
        return replace(self, boxes=self.boxes + np.array([0, rows, 0, rows]))


def box_ious(first: Floats, second: Floats) -> Floats:
    """(n, m), of boxes (n, 4) and (m, 4)."""
    one, other = (np.hstack([b[:, :2], b[:, 2:] - b[:, :2]]).astype(float) for b in (first, second))
    return np.reshape(coco.iou(one, other, [0] * len(other)), (len(one), len(other)))


def worth_a_mask(found: Detections, upright: Upright, min_size: float) -> Detections:
    """The usable detections, best first, with one box an object."""
    found = found[np.argsort(-found.scores, kind="stable")]
    found = found[np.array([upright.usable(box, min_size) for box in found.boxes], bool)]
    same = box_ious(found.boxes, found.boxes) >= _SAME_BOX
    walks, cycles = found.categories == "pedestrian", np.isin(found.categories, ("bicycle", "motorcycle"))
    same &= ~(np.outer(walks, cycles) | np.outer(cycles, walks))  # a rider is joined to the cycle later
    kept = np.zeros(len(found), bool)
    for index in range(len(found)):
        kept[index] = not (same[index] & kept).any()
    return found[kept]
