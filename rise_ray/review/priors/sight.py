"""Between the ground and one view: where shapes appear in it, and which point of the road a pixel shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.editing.shapes import Shape
from rise_ray.formats.rigs import Ground
from rise_ray.inputs import InputError
from rise_ray.qa.road import LaneShape
from rise_ray.recordings.calibration import Calibration
from rise_ray.review.sites import on_ground, pixels_of, trace

_RANGES = np.geomspace(0.5, 300, 4000)  # metres along a ray: further off, one pixel is tens of metres of road
_ARROW = np.array([(5.5, 0), (1.5, 0), (2.5, 0.2), (1.5, 0), (2.5, -0.2)])  # metres back, and lane widths aside


@dataclass(frozen=True)
class Sight:
    camera: Calibration
    ground: Ground

    def lift(self, pixels: Floats) -> Floats:
        """(n, 3) metres: where the rays through pixels (n, 2) first meet the road, which may be curved."""
        found = []
        for ray in self.camera.rays(pixels - 0.5):
            x, y, z = (self.camera.centre + _RANGES[:, None] * ray).T
            heights = z - self.ground.height(x, y)
            if not (under := int(np.argmax(heights < 0))):
                raise InputError("That point is not on the road, or too near the horizon: click nearer the camera")
            found.append(
                self.camera.centre + ray * np.interp(0, heights[[under, under - 1]], _RANGES[[under, under - 1]])
            )
        return np.array(found)

    def figure(self, shape: Shape) -> dict[str, Any] | None:
        """How to draw a shape that is in metres: its outline, its points, and a lane's arrow. None if out of view."""
        if shape.head:
            corners = shape.head.face
            pixels, inside = self.camera.project(corners)
            if not (inside.any() and np.isfinite(pixels).all() and shape.head.turned_to(self.camera.centre) > 0):
                return None
            return {"outline": pixels_of(self.camera, corners[[0, 1, 3, 2, 0]]), "handles": []}
        if not shape.lines:
            return None
        lines = list(map(np.array, shape.lines))
        around = np.vstack([lines[0], *(edge[::-1] for edge in lines[1:]), lines[0][: shape.kind != "stop_line"]])
        if not (outline := trace(self.camera, self.ground, around)):
            return None
        handles = [pixels_of(self.camera, on_ground(self.ground, line)) for line in lines]
        arrow = trace(self.camera, self.ground, _arrow(shape)) if shape.kind == "lane" else []
        return {"outline": outline, "handles": handles, "arrow": arrow}


def _arrow(shape: Shape) -> Floats:
    """(5, 2) metres: in the direction of travel, at the lane's end that is next to the junction."""
    lane = LaneShape(shape.lane)
    start = 0 if lane.enters else max(lane.length - _ARROW[:, 0].max() - _ARROW[:, 0].min(), 0)
    return np.array([(0.5 + aside, 0.5 - aside) @ lane.edges(start + back) for back, aside in _ARROW])
