"""Lines and labels on a camera's picture, which may be smaller than the camera's image."""

import colorsys
from dataclasses import dataclass

import cv2
import numpy as np
import PIL.Image

from rise_ray.arrays import Floats, Image

Colour = tuple[int, int, int]

WHITE: Colour = (255, 255, 255)
BLANK: Colour = (38, 42, 50)
"""Where there is no picture."""

_GOLDEN_RATIO = 0.618034  # turns of hue from one id to the next: no two near ids look alike
_FRACTION_BITS = 4  # of OpenCV's fixed-point coordinates, so that slow cuboids do not jump from pixel to pixel
_FARTHEST = 1e4  # pixels: a line's end beyond this would overflow those coordinates
_CROP_MARGIN = 1.2  # leaves room for labels
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def track_colour(track_id: int) -> Colour:
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(track_id * _GOLDEN_RATIO % 1, 0.72, 1))
    return red, green, blue


def fitted(size: tuple[int, int], width: int, height: int) -> tuple[int, int]:
    """The largest size of the same shape within `width` and `height`, and never larger than `size`."""
    scale = min(width / size[0], height / size[1], 1)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def crop_around(points: Floats, smallest: float) -> tuple[Floats, float]:
    """The top left corner and the side of a crop that has the image's shape and holds (points, 2) with a margin.

    All are in shares of the image's width and height. Without points it is the whole image.
    """
    points = points.clip(0, 1) if len(points) else np.eye(2)
    side = float(np.clip(np.ptp(points, 0).max() * _CROP_MARGIN, smallest, 1))
    return np.clip((points.min(0) + points.max(0) - side) / 2, 0, 1 - side), side


def blank(size: tuple[int, int]) -> Image:
    return np.array(PIL.Image.new("RGB", size, BLANK))


@dataclass(frozen=True)
class Canvas:
    """Draws on `image` in place. Coordinates are pixels of the camera's whole image."""

    image: Image
    image_size: tuple[int, int]
    """The camera's width and height."""

    def lines(self, paths: Floats, colour: Colour, thickness: int = 1) -> None:
        """`paths` is (paths, points, 2). A piece is left out where the lens cannot show one of its ends."""
        pieces = self._scaled(np.stack([paths[:, :-1], paths[:, 1:]], 2).reshape(-1, 2, 2))
        fixed = np.rint(pieces[(np.abs(pieces) < _FARTHEST).all((1, 2))] * 2**_FRACTION_BITS).astype(np.int32)
        cv2.polylines(self.image, list(fixed), False, colour, thickness, cv2.LINE_AA, _FRACTION_BITS)

    def box(self, box: Floats, colour: Colour, thickness: int = 1) -> None:
        """`box` is x1, y1, x2, y2. `cv2.FILLED` as the thickness fills it."""
        first, second = np.rint(self._scaled(box.reshape(2, 2))).astype(int).tolist()
        cv2.rectangle(self.image, first, second, colour, thickness)

    def label(self, text: str, place: Floats, colour: Colour) -> None:
        """Centred above `place`."""
        x, y = np.rint(self._scaled(place)).astype(int).tolist()
        (width, height), _ = cv2.getTextSize(text, _FONT, 0.4, 1)
        self._plate(text, x - width // 2, y - 4, width, height, 0.4, colour)

    def title(self, text: str) -> None:
        (width, height), _ = cv2.getTextSize(text, _FONT, 0.55, 1)
        self._plate(text, 8, 8 + height, width, height, 0.55, WHITE)

    def _plate(self, text: str, x: int, y: int, width: int, height: int, scale: float, colour: Colour) -> None:
        self.image[max(y - height, 0) : max(y + 3, 0), max(x - 2, 0) : max(x + width + 2, 0)] //= 3
        cv2.putText(self.image, text, (x, y), _FONT, scale, colour, 1, cv2.LINE_AA)

    def _scaled(self, pixels: Floats) -> Floats:
        scaled: Floats = (pixels + 0.5) * np.divide(self.image.shape[1::-1], self.image_size) - 0.5
        return scaled
