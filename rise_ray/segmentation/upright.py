"""The upright view: a region's panels laid out as one picture for the models, and the way back to the image."""

from dataclasses import replace
from typing import cast

import cv2
import numpy as np

from rise_ray.arrays import Bools, Floats, Image, Ints
from rise_ray.formats.masks import Rle, decode, encode
from rise_ray.inputs import InputError
from rise_ray.recordings.timeline import Picture
from rise_ray.segmentation.region import ImageRegion

_GUTTER = 8  # black pixels between panels
_EDGE = 3.0  # pixels: what lies this near to a panel's edge may be cut by it
_SLIVER = 15  # pixels across a neighbourhood: what barely reaches out of one panel needs no look at the next
_SIDE_WEIGHT = 0.12  # the later panels show only near ground, where even a pedestrian covers 100 pixels
_NOWHERE = -1e4  # a coordinate outside any picture, in place of NaN


class Upright:
    """A box is x1, y1, x2, y2 in this view, in which pixel (0, 0) spans 0 to 1."""

    def __init__(self, region: ImageRegion) -> None:
        self._camera, self.image_size = region.camera.id, region.camera.image_size
        calibration = region.camera.calibration() if region.camera.calibrated else None
        first, *others = region.panels
        places, x = [(0, 0, first.width, first.height)], 0
        for panel in others:
            places.append((x, first.height + _GUTTER, x + panel.width, first.height + _GUTTER + panel.height))
            x += panel.width + _GUTTER
        self.places: Ints = np.array(places)
        """(panels, 4): each panel's box."""
        self.size: tuple[int, int] = tuple(self.places[:, 2:].max(0).tolist())
        """Width, height."""
        self._to_image = np.full((self.size[1], self.size[0], 2), _NOWHERE, np.float32)
        self._from_image = []
        self._repeated = np.zeros(self.size[::-1], bool)  # where a panel shows what an earlier one does
        covered = np.zeros(self.image_size[::-1], bool)
        pixels = _grid(*self.image_size)
        rays = calibration.rays(pixels) if calibration and first.axes else None
        for panel, (x1, y1, x2, y2) in zip(region.panels, places, strict=True):
            self._to_image[y1:y2, x1:x2] = _finite(panel.to_image(_grid(panel.width, panel.height), calibration))
            self._repeated[y1:y2, x1:x2] = self._nearest(covered)[y1:y2, x1:x2]
            points = _finite(panel.from_image(pixels, rays) + np.array([x1, y1]))
            covered |= cv2.inRange(points, (x1 + _EDGE, y1 + _EDGE), (x2 - _EDGE, y2 - _EDGE)) > 0
            self._from_image.append(points)
        self._shown = self._nearest(np.ones_like(covered))
        self._ground = self._nearest(decode(region.pixels))  # where a road user must stand
        near_repeated = cv2.dilate(self._repeated.view(np.uint8), np.ones((_SLIVER, _SLIVER), np.uint8))
        self.watched: Floats = (self._ground & (near_repeated == 0)).astype(np.float32)
        """(height, width): how much a change matters. Each part of the region counts in the first panel to show it."""
        self.watched[first.height :] *= _SIDE_WEIGHT
        rows = [self.places[:1], self.places[1:]] if others else [self.places]
        self.strips = [np.s_[row[0, 1] : row[:, 3].max(), : row[:, 2].max()] for row in rows]
        """The first panel, and the row of the others below it, as slices."""

    def warp(self, picture: Picture) -> Picture:
        image = picture.image
        if image.shape[1::-1] != self.image_size:
            raise InputError(
                f"camera {self._camera!r}: a picture is {image.shape[1]} x {image.shape[0]} pixels, but image_size is "
                f"{list(self.image_size)}: correct image_size, or resize the pictures"
            )
        return replace(picture, image=cast(Image, cv2.remap(image, self._to_image, None, cv2.INTER_CUBIC)))

    def watched_with(self, boxes: Floats) -> Floats:
        """`watched`, and the whole of each of `boxes` (n, 4): a detection holds only while its object stays."""
        weights = self.watched.copy()
        for box in boxes:
            x1, y1, x2, y2 = self.clip(box)
            weights[y1:y2, x1:x2] = _SIDE_WEIGHT if self.panel(box) else 1
        return weights

    def panel(self, box: Floats) -> int:
        """The panel that holds most of a box."""
        sides = np.minimum(self.places[:, 2:], box[2:]) - np.maximum(self.places[:, :2], box[:2])
        return int(np.maximum(sides, 0).prod(-1).argmax())

    def clip(self, box: Floats) -> Ints:
        """The whole pixels that a box touches in its panel: one at least."""
        place = self.places[self.panel(box)]
        corner = np.clip(np.floor(box[:2]), place[:2], place[2:] - 1)
        return np.concatenate([corner, np.clip(np.ceil(box[2:]), corner + 1, place[2:])]).astype(int)

    def usable(self, box: Floats, min_size: float) -> bool:
        """Whether an object stands in the region, is `min_size` pixels long in the image, and is this panel's.

        An object belongs to the first panel that shows the whole of it.
        """
        x1, y1, x2, y2 = self.clip(box)
        x, y = (x1 + x2) // 2, (y1 + y2) // 2
        rows = np.flatnonzero(self._shown[y1:y2, x])
        if not len(rows) or not self._ground[y1 + rows[-1], x]:
            return False
        if self._repeated[[y1, y2 - 1, y, y], [x, x, x1, x2 - 1]].all():
            return False
        return bool(np.ptp(self._footprint(box).reshape(2, 2), axis=0).max() >= min_size)

    def to_image(self, logits: Floats, extent: Ints, box: Floats) -> Rle:
        """The image's mask inside `box`, from `logits` (rows, columns) that span the box `extent`."""
        left, top, right, bottom = self._footprint(box)
        points = self._from_image[self.panel(box)][top:bottom, left:right] + np.float32(0.5)
        x1, y1, x2, y2 = self.clip(box)
        x, y = points[..., 0], points[..., 1]
        cells = (points - extent[:2]) * (logits.shape[::-1] / (extent[2:] - extent[:2])) - 0.5
        width, height = self.image_size
        mask = np.zeros((height, width), bool, order="F")
        if points.size:
            values = cv2.remap(logits, cells.astype(np.float32), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            mask[top:bottom, left:right] = (values > 0) & (x >= x1) & (x < x2) & (y >= y1) & (y < y2)
        return encode(mask)

    def _footprint(self, box: Floats) -> Ints:
        """The image's box around what a box shows."""
        x1, y1, x2, y2 = self.clip(box)
        pixels = self._to_image[y1:y2, x1:x2]
        x, y = (pixels[..., axis][self._shown[y1:y2, x1:x2]] for axis in (0, 1))
        if not len(x):
            return np.zeros(4, int)
        return np.array([x.min(), y.min(), x.max() + 2, y.max() + 2]).clip(0, self.image_size * 2).astype(int)

    def _nearest(self, pixels: Bools) -> Bools:
        flags = np.ascontiguousarray(pixels).view(np.uint8)
        return cv2.remap(flags, self._to_image, None, cv2.INTER_NEAREST) > 0


def _grid(width: int, height: int) -> Floats:
    return np.stack(np.meshgrid(np.arange(width, dtype=float), np.arange(height, dtype=float)), -1)


def _finite(points: Floats) -> Floats:
    return np.nan_to_num(points, nan=_NOWHERE).astype(np.float32)
