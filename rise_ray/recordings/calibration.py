"""Pinhole and fisheye cameras, as OpenCV defines them. The centre of the top left pixel is (0, 0)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rise_ray.arrays import Bools, Floats

Lens = Literal["pinhole", "fisheye"]
MIN_DETAIL = 7.0  # pixels a metre: farther away, a car is under 13 pixels wide, and segmenters do not look

_WIDEST_ANGLE = {"pinhole": np.radians(88), "fisheye": np.radians(130)}  # from the axis: beyond any real lens
_TABLE_SIZE = 8192  # angles at which the radial distortion is inverted: interpolation errs by under 0.001 pixel
_TANGENTIAL_STEPS = 6  # each fixed-point step gains a digit or more on real lenses


@dataclass(frozen=True, eq=False)
class Calibration:
    image_size: tuple[int, int]
    """Width, height."""
    lens: Lens
    intrinsics: Floats
    """(3, 3)."""
    distortion: Floats
    """Pinhole: the first few of k1, k2, p1, p2, k3, k4, k5, k6. Fisheye: k1, k2, k3, k4."""
    world_to_camera: Floats
    """(4, 4), to x right, y down and z forward. Its rotation need not be exactly orthonormal."""

    @cached_property
    def centre(self) -> Floats:
        """(3,) metres: where the camera is."""
        return np.linalg.inv(self.world_to_camera)[:3, 3]

    def project(self, points: Floats) -> tuple[Floats, Bools]:
        """Pixels (..., 2) of world points (..., 3), and whether each lies in the image.

        A pixel is NaN where the lens cannot show the point, however large the sensor were.
        """
        local = (points - self.centre) @ self.world_to_camera[:3, :3].T
        x, y, z = local[..., 0], local[..., 1], local[..., 2]
        off_axis = np.sqrt(x * x + y * y)
        shown = z > np.sqrt(off_axis * off_axis + z * z) * np.cos(self._angles[-1])
        if self.lens == "fisheye":
            scale = np.where(shown, self._radius(np.arctan2(off_axis, z)) / np.maximum(off_axis, 1e-12), np.nan)
            x, y = x * scale, y * scale
        else:
            depth = np.where(shown, z, np.nan)
            x, y = x / depth, y / depth
            gain, (shift_x, shift_y) = self._gain(x * x + y * y), self._tangential(x, y)
            x, y = x * gain + shift_x, y * gain + shift_y
        (fx, skew, cx), (_, fy, cy) = self.intrinsics[:2]
        u, v = fx * x + skew * y + cx, fy * y + cy
        width, height = self.image_size
        return np.stack([u, v], -1), (u >= -0.5) & (u < width - 0.5) & (v >= -0.5) & (v < height - 0.5)

    def camera_rays(self, pixels: Floats) -> Floats:
        """Unit rays (..., 3) in the camera's axes through pixels (..., 2). NaN outside the lens's image circle."""
        (fx, skew, cx), (_, fy, cy) = self.intrinsics[:2]
        seen_y = (pixels[..., 1] - cy) / fy
        seen_x = (pixels[..., 0] - cx - skew * seen_y) / fx
        rays = self._radial_rays(seen_x, seen_y)
        if self.lens == "pinhole" and self._coefficients[2:4].any():
            for _ in range(_TANGENTIAL_STEPS):
                shift_x, shift_y = self._tangential(rays[..., 0] / rays[..., 2], rays[..., 1] / rays[..., 2])
                rays = self._radial_rays(seen_x - shift_x, seen_y - shift_y)
        return rays

    def rays(self, pixels: Floats) -> Floats:
        """Unit rays (..., 3) in the world's axes."""
        rays = self.camera_rays(pixels) @ np.linalg.inv(self.world_to_camera[:3, :3]).T
        unit: Floats = rays / np.linalg.norm(rays, axis=-1, keepdims=True)
        return unit

    def on_plane(self, pixels: Floats, z: float) -> Floats:
        """The world points (..., 3) at height `z` that pixels show. NaN where a ray never reaches that height."""
        rays = self.rays(pixels)
        rise = z - self.centre[2]
        points: Floats = self.centre + rays * rise / np.where(rays[..., 2:] * rise > 0, rays[..., 2:], np.nan)
        return points

    @cached_property
    def _coefficients(self) -> Floats:
        return np.pad(np.asarray(self.distortion, float), (0, 8 - len(self.distortion)))

    def _gain(self, r2: Floats) -> Floats:
        k1, k2, _, _, k3, k4, k5, k6 = self._coefficients
        gain: Floats = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        return gain

    def _tangential(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        p1, p2 = self._coefficients[2:4]
        return 2 * p1 * x * y + p2 * (3 * x * x + y * y), p1 * (x * x + 3 * y * y) + 2 * p2 * x * y

    def _radius(self, angle: Floats) -> Floats:
        """Focal lengths from the principal point, for a ray at `angle` from the axis."""
        if self.lens == "pinhole":
            return np.tan(angle) * self._gain(np.tan(angle) ** 2)
        k1, k2, k3, k4 = self._coefficients[:4]
        a2 = angle * angle
        radius: Floats = angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4))))
        return radius

    @cached_property
    def _angles(self) -> Floats:
        """Angles from the axis, up to where the distortion polynomial starts folding points back into the image."""
        angles = np.linspace(0, _WIDEST_ANGLE[self.lens], _TABLE_SIZE)
        folds = np.flatnonzero(np.diff(self._radius(angles)) <= 0)
        return angles[: folds[0] + 1] if len(folds) else angles

    @cached_property
    def _radii(self) -> Floats:
        return self._radius(self._angles)

    def _radial_rays(self, x: Floats, y: Floats) -> Floats:
        radius = np.sqrt(x * x + y * y)
        angle = np.interp(radius, self._radii, self._angles, right=np.nan)
        scale = np.sin(angle) / np.maximum(radius, 1e-12)
        return np.stack([x * scale, y * scale, np.cos(angle)], -1)
