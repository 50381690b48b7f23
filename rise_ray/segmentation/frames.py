"""Upright pictures for a segmenter: decoded ahead of it, and watched for change, since the cameras are fixed."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from rise_ray.arrays import Floats, Image
from rise_ray.recordings.timeline import Picture

_NOISE = 14  # grey levels that compression and sensor noise stay under, after the blur
_MIN_CHANGE = 12  # pixels in one patch: the leading edge of a far pedestrian
_MAX_REST = 5.0  # seconds after which the models look again anyway, so that no single mistake lasts


def ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def changed(before: Image, after: Image, weights: Floats | None = None) -> bool:
    """Whether two pictures of one size differ in some patch, by more than noise and a sway of one pixel.

    `weights` (height, width) say how much each pixel adds to a patch's area.
    """
    old, new, neighbours = cv2.blur(before, (3, 3)), cv2.blur(after, (3, 3)), np.ones((3, 3), np.uint8)
    excess = cv2.max(cv2.subtract(new, cv2.dilate(old, neighbours)), cv2.subtract(cv2.erode(old, neighbours), new))
    red, green, blue = cv2.split(excess)
    differs = np.maximum(np.maximum(red, green), blue) > _NOISE
    patches = cv2.connectedComponents(differs.view(np.uint8))[1][differs].astype(np.intp)
    areas = np.bincount(patches, None if weights is None else weights[differs])
    return bool((areas >= _MIN_CHANGE).any())


class Watcher:
    """Tells which pictures the models must see. It compares with the last that they saw, so slow motion adds up."""

    def __init__(self, weights: Floats) -> None:
        self.weights = weights
        """(height, width), as `changed` takes them."""
        self._seen: Picture | None = None

    def is_news(self, picture: Picture) -> bool:
        seen = self._seen
        if seen and picture.time - seen.time < _MAX_REST and not changed(seen.image, picture.image, self.weights):
            return False
        self._seen = picture
        return True
