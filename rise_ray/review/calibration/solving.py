"""Each camera as its points give it, beside the one that the manifest has."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.inputs import InputError, validate
from rise_ray.recordings.manifest import Camera
from rise_ray.recordings.resection import Optics, Resection, UndeterminedError, resect
from rise_ray.review.calibration.marks import LensChoice, Marks
from rise_ray.review.calibration.world import World
from rise_ray.storage.cache_key import compute_hash

_POOR = 3.0  # times the error of careful clicks
_LOOSE = 0.03  # of the focal length: road users' heights are off by about as much
_ELSEWHERE = 0.02  # image widths between the clicks and a calibration's idea of them: it is in other coordinates
_SAME = 0.01  # pixels


def lens_of(camera: Camera, marks: Marks) -> LensChoice:
    """Until someone chooses, what the manifest says is known."""
    distortion = camera.distortion if camera.calibrated or camera.distortion else None
    stated = LensChoice(kind="lens", lens=camera.lens, intrinsics=camera.intrinsics, distortion=distortion)
    return marks.lenses.get(camera.id, stated)


def check_lens(camera: Camera, lens: LensChoice) -> None:
    """By the manifest's own rules."""
    pose = lens.intrinsics and np.eye(4).tolist()
    known = {"lens": lens.lens, "intrinsics": lens.intrinsics, "distortion": lens.distortion, "world_to_camera": pose}
    validate(Camera, camera.model_dump() | known, f"The lens of {camera.id!r}")


@dataclass
class Solved:
    camera: Camera
    """The manifest's."""
    points: list[str]
    """Those that have both a click in its view and a place."""
    places: Floats
    pixels: Floats
    resection: Resection | None = None
    problem: str = ""
    """Why there is none."""
    advice: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, camera: Camera, marks: Marks, world: World) -> Self:
        clicks, lens = marks.clicks[camera.id], lens_of(camera, marks)
        points = [point for point in world.points if point in clicks]
        rows = tuple((*world.points[point].tolist(), *clicks[point], world.deviations[point]) for point in points)
        table = np.reshape(rows, (-1, 6))
        solved = cls(camera, points, table[:, :3], table[:, 3:5] - 0.5)
        found = _resect(rows, camera.image_size, lens)
        if isinstance(found, str):
            solved.problem = found
        else:
            solved.resection = found
            if found.misfit > _POOR:
                solved.advice.append("The points fit poorly: check the largest errors, and the kind of lens.")
            elif found.focal_deviation > _LOOSE:
                solved.advice.append("The focal length is loose, and so are heights: type it, or add raised points.")
        if lens.intrinsics is None and len(points) > 6 and (isinstance(found, str) or found.misfit > _POOR):
            other = LensChoice(kind="lens", lens="fisheye" if lens.lens == "pinhole" else "pinhole")
            if isinstance(rival := _resect(rows, camera.image_size, other), Resection) and rival.misfit < _POOR:
                solved.advice = [f"A {other.lens} lens fits these points: choose that."]
                solved.problem = solved.problem and f"no {lens.lens} camera was found"
        return solved

    @property
    def fields(self) -> dict[str, Any]:
        """For the manifest. The rotation keeps enough digits for UTM's millions of metres."""
        if self.resection is None:
            raise InputError(f"{self.camera.id!r} is not solved: {self.problem}")
        found, stated = self.resection.calibration, self.camera
        pose = found.world_to_camera.round(12)
        pose[:3, 3] = (-pose[:3, :3] @ found.centre).round(5)
        same_intrinsics = np.array_equal(found.intrinsics, np.array(stated.intrinsics))
        return {
            "lens": found.lens,
            "intrinsics": (found.intrinsics if same_intrinsics else found.intrinsics.round(4)).tolist(),
            "distortion": (
                found.distortion if np.array_equal(found.distortion, stated.distortion) else found.distortion.round(8)
            ).tolist(),
            "world_to_camera": (pose + 0.0).tolist(),
        }

    @property
    def key(self) -> str:
        """Of what a save would write and what it would replace. A page sends back the one that it has shown."""
        return compute_hash(self.resection and self.fields, self.camera)

    @property
    def stated_pixels(self) -> Floats | None:
        """Where the manifest's calibration puts the points. Far off, for one that it cannot show."""
        if not (self.camera.calibrated and self.points):
            return None
        return np.nan_to_num(self.camera.calibration().project(self.places)[0], nan=1e6)

    @property
    def agrees(self) -> bool | None:
        """Whether the manifest's calibration is in the points' coordinates. None where no point tells."""
        if (stated := self.stated_pixels) is None:
            return None
        return bool(np.median(np.linalg.norm(stated - self.pixels, axis=1)) < _ELSEWHERE * self.camera.image_size[0])

    @property
    def saved(self) -> bool:
        if self.resection is None or (stated := self.stated_pixels) is None:
            return False
        moves = stated - self.resection.calibration.project(self.places)[0]
        return bool(np.abs(moves[~self.resection.outliers]).max() < _SAME)


@lru_cache(256)
def _resect(rows: tuple[tuple[float, ...], ...], size: tuple[int, int], lens: LensChoice) -> Resection | str:
    """A row is x, y, z, the click, and the place's deviation. So one click solves one camera again, and not all."""
    table = np.reshape(rows, (-1, 6))
    intrinsics, distortion = (
        None if known is None else np.array(known) for known in (lens.intrinsics, lens.distortion)
    )
    try:
        return resect(table[:, :3], table[:, 3:5] - 0.5, Optics(size, lens.lens, intrinsics, distortion), table[:, 5])
    except UndeterminedError as error:
        return str(error)
