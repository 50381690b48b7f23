"""A recording's refined rig: poses, clock offsets, the ground and learned occluders."""

from dataclasses import replace
from typing import Self

import numpy as np

from rise_ray.arrays import Bools, Floats
from rise_ray.formats.masks import Rle, decode
from rise_ray.inputs import Strict
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import Camera, Intersection, Pose
from rise_ray.recordings.occluders import read_occluders
from rise_ray.storage import files


class Ground(Strict):
    """The road's surface: a quadratic in the metres (u, v) from `origin`."""

    origin: tuple[float, float]
    coefficients: tuple[float, float, float, float, float, float]
    """Of 1, u, v, u * u, u * v and v * v."""

    def height(self, x: Floats, y: Floats) -> Floats:
        u, v = x - self.origin[0], y - self.origin[1]
        level, cu, cv, cuu, cuv, cvv = self.coefficients
        return level + u * (cu + cuu * u + cuv * v) + v * (cv + cvv * v)


class RigCamera(Strict):
    world_to_camera: Pose
    time_offset: float = 0.0
    """Seconds to add to the times of this view's pictures, beyond the manifest's `offset`."""
    occluders: Rle | None = None
    """Learned from the traffic, where the manifest marks none."""
    disagreement_before: float | None = None
    """Pixels: the median distance from a mask's edge to its road user's fitted outline, with the manifest's pose."""
    disagreement_after: float | None = None
    knocked: bool = False
    """Its pose needed a far larger correction than the other cameras' did."""


class Rig(Strict):
    cameras: dict[str, RigCamera]
    """The calibrated cameras, by id."""
    ground: Ground

    @classmethod
    def of(cls, intersection: Intersection) -> Self:
        """The rig as the manifest gives it."""
        cameras = {
            c.id: RigCamera(world_to_camera=c.world_to_camera) for c in intersection.cameras if c.world_to_camera
        }
        origin = intersection.region.centre if intersection.region else (0.0, 0.0)
        return cls(cameras=cameras, ground=Ground(origin=origin, coefficients=(intersection.ground_z, 0, 0, 0, 0, 0)))

    def calibration(self, camera: Camera) -> Calibration:
        return replace(camera.calibration(), world_to_camera=np.array(self.cameras[camera.id].world_to_camera))

    def occluders(self, camera: Camera) -> Bools | None:
        """(height, width): those that the manifest marks, or else those that were learned."""
        learned = self.cameras[camera.id].occluders if camera.id in self.cameras else None
        return decode(learned) if learned and not camera.occluders else read_occluders(camera)

    @classmethod
    def read(cls, path: str) -> Self:
        return cls.model_validate_json(files.read_bytes(path))

    def write(self, path: str) -> None:
        files.write_bytes(path, self.model_dump_json(indent=1).encode())
