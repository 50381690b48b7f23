"""A rig in the local frame: the manifest's axes, with the origin on the ground at the region's centre."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rise_ray.arrays import Bools, Floats
from rise_ray.formats.rigs import Ground, Rig
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import Intersection

REGION_MARGIN_METRES = 8.0
"""Tracking extends this far beyond the region, so that vehicles just outside it cause no false positives inside."""


@dataclass(frozen=True, eq=False)
class LocalView:
    """One camera in the local frame."""

    camera_id: str
    calibration: Calibration
    occluders: Bools
    """(height, width): true where a static object hides the road."""
    time_offset: float
    """Seconds added to the camera's timestamps."""


@dataclass(frozen=True, eq=False)
class LocalRig:
    """The cameras and ground of one intersection. The local frame keeps float32 precise when the manifest uses UTM."""

    origin: Floats
    """(3,) metres, in the manifest's coordinates."""
    region_half_size: Floats
    """(2,) metres from the origin to the region's boundary, in x and y."""
    ground: Ground
    views: list[LocalView]

    @classmethod
    def from_rig(cls, intersection: Intersection, rig: Rig, occluder_source: "LocalRig | None" = None) -> Self:
        """Transform `rig` to the local frame of `intersection`.

        If `occluder_source` is given, it must have the same cameras, and its occluder masks are reused.
        """
        region = intersection.region
        origin = np.array([*rig.ground.origin, intersection.ground_z])
        views = []
        for view_index, (camera_id, rig_camera) in enumerate(rig.cameras.items()):
            camera = intersection.camera(camera_id)
            calibration = rig.calibration(camera)
            local_to_camera = calibration.world_to_camera @ build_translation_matrix(origin)
            occluders = occluder_source.views[view_index].occluders if occluder_source else rig.occluders(camera)
            if occluders is None:
                occluders = np.zeros(camera.image_size[::-1], bool)
            local_calibration = replace(calibration, world_to_camera=local_to_camera)
            views.append(
                LocalView(camera_id, local_calibration, np.ascontiguousarray(occluders), rig_camera.time_offset)
            )
        constant_term, *higher_terms = rig.ground.coefficients
        coefficients = (constant_term - intersection.ground_z, *higher_terms)
        ground = Ground.model_validate({"origin": (0, 0), "coefficients": coefficients})
        region_half_size = np.diff([region.x, region.y])[:, 0] / 2 if region else np.zeros(2)
        return cls(origin, region_half_size, ground, views)


def build_translation_matrix(translation: Floats) -> Floats:
    """Return the (4, 4) homogeneous matrix that adds `translation` (3,) to a point."""
    matrix = np.eye(4)
    matrix[:3, 3] = translation
    return matrix
