"""Blurs heads and number plates, and blanks a camera's private polygons."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import cv2
import numpy as np

from rise_ray.arrays import Floats, Image
from rise_ray.formats import masks as mask_format
from rise_ray.formats.categories import VEHICLES
from rise_ray.formats.masks import Mask
from rise_ray.qa.geometry import centres
from rise_ray.recordings.manifest import Camera

RECOGNISABLE = 40.0  # pixels a metre: a face is then 10 pixels tall, and a plate's characters 3
HOLD = 1.5  # seconds for which a road user stays blurred after its mask drops out
_CELL = 0.1  # metres that one cell of the blur spans: a plate's character, or half a face
_PAD = 0.08  # metres around a zone, as masks have rough edges
_MOST_PAD = 0.05  # of a box's longer side: the resolution is an upper bound, and may be twice the truth
_TILES = 32  # across the image, each with one direction of up
_CELLS = 48  # along a picture that is blurred whole: a face or a plate a tenth of its width spans five
_GREY = (128, 128, 128)
_STEEP = np.sin(np.radians(55))  # seen from further above, a head or a plate may be anywhere in its mask's box
_BODIES = {
    # metres: the least and the most that it spans; then the zone, as shares of its height from the ground up
    "car": (1.5, 4.5, 0.0, 0.6),
    "truck": (2.3, 7.0, 0.0, 0.5),
    "bus": (2.5, 11.0, 0.0, 0.5),
    "motorcycle": (0.8, 2.0, 0.0, 1.0),
    "bicycle": (0.7, 1.8, 0.6, 1.0),
    "pedestrian": (0.6, 1.7, 0.7, 1.0),
}
_SIDE_ON = 0.9  # a motorcycle's width over its height, from which on its plates lie at the ends of its box
_SIDE_ZONES = ((0.0, 0.65, 1.0, 1.0), (0.0, 0.0, 0.3, 0.65), (0.7, 0.0, 1.0, 0.65))  # its riders' heads, and its ends
_HEAD = (0.2, 0.25)  # metres wide and tall
_SQUAT = 1.8  # a person's box whose sides differ by less may hold no more than a head
_PART = 1.4  # times the resolution that its box implies, beyond which a mask is only a part of a road user
_LEVEL = 1.2  # metres above the ground, between plates and heads, at which the range is taken
_EDGE = 2.0  # pixels from the image's border, within which a mask is cut by it

Patch = tuple[list[int], int]
"""Pixels: the corners of a rectangle, and the side of its cells."""
Zone = tuple[float, float, float, float]
"""Shares of a box: left, low, right and high."""
_WHOLE: Zone = (0.0, 0.0, 1.0, 1.0)


class Privacy:
    def __init__(self, camera: Camera, blur: bool = True, ground_z: float | None = None) -> None:
        """With `ground_z`, a calibrated camera tells a small part of a near road user from a far one."""
        self._camera, self._blur, self._ground_z = camera, blur, ground_z

    def apply(self, image: Image, masks: Sequence[Mask], lost: Sequence[tuple[Mask, Floats]] = ()) -> Image:
        """Changes `image`, which may have been scaled down, and returns it. `masks` are those of its own frame."""
        height, width, _ = image.shape
        return self.paint(image, self.patches(masks, lost, (width, height)))

    def patches(self, masks: Sequence[Mask], lost: Sequence[tuple[Mask, Floats]], size: tuple[int, int]) -> list[Patch]:
        """What to blur in a picture that has been scaled to `size`."""
        if not self._blur or not (masks or lost):
            return []
        scale, boxes = (
            np.divide(size, self._camera.image_size),
            np.vstack([mask_format.boxes(masks), *(box for _, box in lost)]),
        )
        tiles = np.clip(centres(boxes) * _TILES // self._camera.image_size, 0, _TILES - 1).astype(int)
        sights = self._sights[tiles[:, 0], tiles[:, 1]] * (1, 1, scale.max())
        cuts = np.hstack([boxes[:, :2] < _EDGE, boxes[:, 2:] > np.subtract(self._camera.image_size, _EDGE)])
        masks, found = [*masks, *(mask for mask, _ in lost)], []
        rows = zip(masks, (boxes * np.tile(scale, 2)).tolist(), sights.tolist(), cuts.tolist(), strict=True)
        for mask, box, (*up, by_range), cut in rows:
            resolution, is_part = _resolution(mask.category, box, by_range, any(cut))
            if resolution >= RECOGNISABLE:
                pad = min(_PAD * resolution, _MOST_PAD * max(box[2] - box[0], box[3] - box[1]) + _EDGE)
                for x1, y1, x2, y2 in [box] if is_part else _zones(mask.category, box, up, cut):
                    corners = [max(round(edge), 0) for edge in (x1 - pad, y1 - pad, x2 + pad, y2 + pad)]
                    found.append((corners, math.ceil(_CELL * resolution)))
        return found

    def paint(self, image: Image, patches: Sequence[Patch]) -> Image:
        for corners, side in patches:
            _blur(image, corners, side)
        for polygon in self._camera.private:
            scale = np.array(image.shape[1::-1]) / self._camera.image_size
            points = [np.round((np.array(polygon) + 0.5) * scale - 0.5).astype(np.int32)]
            cv2.fillPoly(image, points, _GREY)
            cv2.polylines(image, points, True, _GREY, 2)
        return image

    @cached_property
    def _sights(self) -> Floats:
        """(tiles, tiles, 3) by x and y: which way is up in the image, or NaN where the camera looks down. Then the
        pixels a metre of a road user there, or NaN where its range is unknown."""
        if not self._camera.calibrated:
            up = [np.nan, np.nan] if self._camera.lens == "fisheye" else [0.0, -1.0]
            return np.tile([*up, np.nan], (_TILES, _TILES, 1))
        calibration = self._camera.calibration()
        pixels = (np.moveaxis(np.mgrid[:_TILES, :_TILES], 0, -1) + 0.5) * self._camera.image_size / _TILES
        rays = calibration.rays(pixels)
        above = calibration.project(calibration.centre + rays + np.array([0, 0, 0.01]))[0]
        ups = np.where(np.abs(rays[..., 2:]) < _STEEP, above - pixels, np.nan)
        height = np.nan if self._ground_z is None else calibration.centre[2] - self._ground_z - _LEVEL
        radians = np.linalg.norm(np.gradient(rays, pixels[:, 0, 0], axis=0), axis=-1)  # a pixel
        by_range = -rays[..., 2] / (radians * height) if height > 0 else np.full_like(radians, np.nan)
        return np.dstack([ups, np.where(by_range > 0, by_range, np.nan)])


def whole_picture(width: int, height: int) -> Patch:
    return [0, 0, width, height], math.ceil(max(width, height) / _CELLS)


def lost_masks(masks: Mapping[int, Sequence[Mask]], frame: int, fps: float) -> list[tuple[Mask, Floats]]:
    """The last mask of each id that the segmenter has just dropped, with the box to which it has moved by `frame`.

    Later frames are not used: the blur would then hint at the future.
    """
    present, histories = {mask.id for mask in masks.get(frame, ())}, defaultdict(list)
    for earlier in range(frame - round(HOLD * fps), frame):
        for mask in masks.get(earlier, ()):
            if mask.id not in present:
                histories[mask.id].append(mask)
    if not histories:
        return []
    firsts, lasts = ([history[end] for history in histories.values()] for end in (0, -1))
    starts, ends = np.split(mask_format.boxes(firsts + lasts), 2)
    onward = [
        [(frame - last.frame) / max(last.frame - first.frame, 1)] for first, last in zip(firsts, lasts, strict=True)
    ]
    return list(zip(lasts, ends + np.tile(centres(ends - starts), 2) * onward, strict=True))


def _resolution(category: str, box: list[float], by_range: float, is_cut: bool) -> tuple[float, bool]:
    """The most pixels a metre that a mask may have, and whether it may be just a part, such as a head or a bumper."""
    least, most, *_ = _BODIES[category]
    short, long = sorted((box[2] - box[0], box[3] - box[1]))
    as_whole = max(short / least, long / most)
    if not math.isnan(by_range):
        as_part = min(by_range, long / _HEAD[1])
    elif category == "pedestrian" and long < _SQUAT * short:
        as_part = short / _HEAD[0]
    else:
        as_part = long / least if is_cut and category in VEHICLES else 0.0
    return max(as_whole, as_part), as_part > _PART * as_whole


def _zones(category: str, box: list[float], up: list[float], cut: list[bool]) -> list[list[float]]:
    """The parts of a box that may hold a head or a plate. All of it, unless up is near an axis of the image.

    `cut` tells which of its four edges lie on the image's border.
    """
    axis = int(abs(up[1]) > abs(up[0]))
    if not abs(up[axis]) > 2 * abs(up[1 - axis]):
        return [box]
    (left, right), ends = box[1 - axis :: 2], box[axis::2]
    (foot, top), (*_, low, high) = ends if up[axis] > 0 else ends[::-1], _BODIES[category]
    breadth = (right - left) / max(abs(top - foot), 1)
    zones: Sequence[Zone]
    if category == "motorcycle":
        zones = _SIDE_ZONES if breadth > _SIDE_ON and not any(cut) else [_WHOLE]
    elif high == 1:  # a person who is hidden from the waist down has a short box, of which the head is more
        zones = [(0.0, max(min(low, 1 - 0.9 * min(breadth, 1 / max(breadth, 1))), 0.0), 1.0, 1.0)]
    else:
        zones = [_WHOLE if cut[axis + 2 * (up[axis] > 0)] else (0.0, low, 1.0, high)]
    found = []
    for zone in zones:
        found.append(part := box.copy())
        part[1 - axis :: 2] = [left + share * (right - left) for share in zone[::2]]
        part[axis::2] = sorted(foot + share * (top - foot) for share in zone[1::2])
    return found


def _blur(image: Image, corners: list[int], side: int) -> None:
    """Averages over cells, which destroys the detail for good, then smooths them."""
    x1, y1, x2, y2 = corners
    # OpenCV averages whole numbers of pixels several times faster.
    part = image[y1 : y2 + (y1 - y2) % side, x1 : x2 + (x1 - x2) % side]
    if part.size:
        height, width, _ = part.shape
        cells = cv2.resize(part, (max(width // side, 1), max(height // side, 1)), interpolation=cv2.INTER_AREA)
        smooth = cv2.resize(cells, (width, height), interpolation=cv2.INTER_LINEAR)
        image[y1:y2, x1:x2] = smooth[: y2 - y1, : x2 - x1]
