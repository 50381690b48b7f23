"""Masks and colours for the boxes of successive pictures. An object whose pixels have not changed keeps its mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from rise_ray.arrays import Floats, Image
from rise_ray.formats.categories import Category
from rise_ray.formats.masks import Rle
from rise_ray.recordings.timeline import Picture
from rise_ray.segmentation.detections import Detections, box_ious
from rise_ray.segmentation.frames import changed
from rise_ray.segmentation.outliner import Outline, Outliner
from rise_ray.segmentation.sightings import Sighting
from rise_ray.segmentation.upright import Upright

_RESTING_IOU = 0.8  # between the boxes of an object that has not moved
QUANTILES = (0.15, 0.5, 0.85)  # of each colour channel: glass, paint and highlights


@dataclass(frozen=True, eq=False, kw_only=True)
class ColouredSighting(Sighting):
    colours: Floats
    """(9,) grey levels: Y, Cr and Cb at each of `QUANTILES`."""


@dataclass(frozen=True, eq=False)
class _Cut:
    box: Floats
    pixels: Image
    """What the box held when the mask was made."""
    mask: Rle
    colours: Floats


class Cutter:
    def __init__(self, outliner: Outliner, upright: Upright) -> None:
        self._outliner, self._upright = outliner, upright
        self._last: list[_Cut] = []

    def sight(self, picture: Picture, found: Detections) -> list[ColouredSighting]:
        cuts = self.cut(picture, list(found.boxes))
        return [
            ColouredSighting(
                box=box, category=cast(Category, str(name)), score=float(score), mask=mask, colours=colours
            )
            for box, score, name, (mask, colours) in zip(found.boxes, found.scores, found.categories, cuts, strict=True)
        ]

    def cut(self, picture: Picture, boxes: Sequence[Floats]) -> list[tuple[Rle, Floats]]:
        """Each box's mask and colours."""
        resting = [self._resting(picture.image, box) for box in boxes]
        moved = np.reshape([box for box, cut in zip(boxes, resting, strict=True) if cut is None], (-1, 4))
        outlines = iter(self._outliner.outline(picture.image, moved))
        self._last = [
            cut or self._new(picture.image, box, next(outlines)) for box, cut in zip(boxes, resting, strict=True)
        ]
        return [(cut.mask, cut.colours) for cut in self._last]

    def _resting(self, image: Image, box: Floats) -> _Cut | None:
        ious = box_ious(box[None], np.reshape([cut.box for cut in self._last], (-1, 4)))[0]
        near = (cut for cut, iou in zip(self._last, ious, strict=True) if iou >= _RESTING_IOU)
        return next((cut for cut in near if not changed(cut.pixels, self._inside(image, cut.box))), None)

    def _new(self, image: Image, box: Floats, outline: Outline) -> _Cut:
        body = outline.colours[outline.logits >= min(0.0, float(outline.logits.max()))]
        colours = np.quantile(cv2.cvtColor(body[None], cv2.COLOR_RGB2YCrCb)[0], QUANTILES, axis=0).ravel()
        mask = self._upright.to_image(outline.logits, outline.extent, box)
        return _Cut(box, self._inside(image, box).copy(), mask, colours)

    def _inside(self, image: Image, box: Floats) -> Image:
        x1, y1, x2, y2 = self._upright.clip(box)
        return image[y1:y2, x1:x2]
