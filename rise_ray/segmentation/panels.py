"""Panels: the parts of an upright view, and how a camera's view is divided into them.

A level pinhole camera needs one crop. Any other gets Mercator panels around the vertical, in which road users
stand upright and keep their proportions: one ahead and, where the region lies there too, one behind and one below.
"""

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.inputs import Strict
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import Matrix

_MAX_PITCH = np.radians(30)  # up to here, and to _MAX_ROLL, a picture is like those that detectors are trained on
_MAX_ROLL = np.radians(8)
_AHEAD = np.radians(95)  # azimuth on each side: the wider half of the horizon faces the region
_BELOW = np.radians(52)  # depression beyond which Mercator swells a road user, and the panel below takes over
_OVERLAP = 0.3  # radians past a panel's share, so that a car on a seam is whole on one side of it
_SIDE_DETAIL = 12.0  # pixels a metre at the far edge of the panels behind and below, which show only near ground
_SIDE_SCALE = 0.45  # of the first panel's, at least: the models shrink a large view, and its side panels with it
_LEVEL_MARGIN = 0.1  # radians around a level camera's crop, and above any panel: room for a corrected pose


class Panel(Strict):
    """A rectangle of the image itself, or of a Mercator projection of it."""

    axes: Matrix | None = None
    """(3, 3): the projection's right, down and forward directions in the world. None for the image itself."""
    focal: float = 1.0
    """The projection's pixels a radian."""
    left: int
    top: int
    width: int
    height: int

    def to_image(self, points: Floats, calibration: Calibration | None) -> Floats:
        """The image's pixels (..., 2) at the panel's. NaN where the lens shows nothing."""
        placed: Floats = points + np.array([self.left, self.top])
        if self.axes is None or calibration is None:
            return placed
        azimuth, drop = placed[..., 0] / self.focal, placed[..., 1] / self.focal
        rays = np.stack([np.sin(azimuth), np.sinh(drop), np.cos(azimuth)], -1) @ np.array(self.axes)
        return calibration.project(calibration.centre + rays)[0]

    def from_image(self, pixels: Floats, rays: Floats | None) -> Floats:
        """The panel's pixels (..., 2) at the image's. A projection needs their `rays` (..., 3) in the world."""
        if self.axes is not None and rays is not None:
            pixels = _mercator(rays, np.array(self.axes)) * self.focal
        return np.subtract(pixels, [self.left, self.top], dtype=float)


def plan_panels(calibration: Calibration, grid: Floats, feet: Floats, heads: Floats) -> tuple[Panel, ...]:
    """Panels that hold every upright line from `feet` to `heads` (points, 3), as far as the image's `grid` goes."""
    focal = float(calibration.intrinsics[0, 0])
    if _is_level(calibration):
        pixels = calibration.project(np.concatenate([feet, heads]))[0]
        return (_around(pixels, _LEVEL_MARGIN * focal, np.array([(0, 0), calibration.image_size]) - [(0,), (1,)]),)
    feet, heads = feet - calibration.centre, heads - calibration.centre
    ranges = np.linalg.norm(feet, axis=-1)
    # A pixel's ground grows with the cube of its range, so this points to the middle of the ground in view.
    middle = ranges**3 @ feet
    azimuth = np.arctan2(middle[1], middle[0])
    forward, down = np.array([np.cos(azimuth), np.sin(azimuth), 0]), np.array([0, 0, -1])
    right = np.cross(down, forward)
    below = feet @ down > ranges * np.sin(_BELOW)
    ahead = np.abs(np.arctan2(feet @ right, feet @ forward)) <= _AHEAD
    shares = [
        (np.array([right, down, forward]), ahead & ~below),
        (np.array([-right, down, -forward]), ~ahead & ~below),
        (np.array([right, -forward, down]), below),
    ]
    seen, panels = calibration.rays(grid).reshape(-1, 3), list[Panel]()
    for axes, share in shares:
        if share.any() and not (panels and _holds(panels[0], feet[share])):
            scale = np.clip(_SIDE_DETAIL * ranges[share].max(), _SIDE_SCALE * focal, focal) if panels else focal
            limits = _mercator(seen, axes)
            if axes[1, 2]:
                limits[:, 1] = np.maximum(limits[:, 1], _mercator(heads[share], axes)[:, 1].min() - _LEVEL_MARGIN)
            points = np.concatenate([feet[share], heads[share]]) if axes[1, 2] else feet[share]
            panel = _around(_mercator(points, axes) * scale, _OVERLAP * scale, limits * scale)
            panels.append(panel.model_copy(update={"axes": tuple(map(tuple, axes.tolist())), "focal": float(scale)}))
    return tuple(panels)


def _is_level(calibration: Calibration) -> bool:
    x, y, z = calibration.world_to_camera[:3, 2]
    pitch, roll = np.arctan2(z, np.hypot(x, y)), np.arctan2(x, -y)
    return calibration.lens == "pinhole" and bool(abs(pitch) <= _MAX_PITCH and abs(roll) <= _MAX_ROLL)


def _holds(panel: Panel, rays: Floats) -> bool:
    points = _mercator(rays, np.array(panel.axes)) * panel.focal - (panel.left, panel.top)
    return bool(((points >= -1) & (points <= (panel.width, panel.height))).all())


def _mercator(rays: Floats, axes: Floats) -> Floats:
    x, y, z = np.moveaxis(rays @ axes.T, -1, 0)
    return np.stack([np.arctan2(x, z), np.arcsinh(y / np.maximum(np.sqrt(x * x + z * z), 1e-9))], -1)


def _around(points: Floats, margin: float, limits: Floats) -> Panel:
    """The rectangle around `points` (n, 2) with a margin, cut to the one around `limits` (m, 2)."""
    left, top = np.floor(np.maximum(np.nanmin(points, 0) - margin, np.nanmin(limits, 0))).astype(int).tolist()
    right, bottom = np.ceil(np.minimum(np.nanmax(points, 0) + margin, np.nanmax(limits, 0))).astype(int).tolist()
    return Panel(left=left, top=top, width=right - left + 1, height=bottom - top + 1)
