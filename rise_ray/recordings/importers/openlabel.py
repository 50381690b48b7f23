"""ASAM OpenLABEL, and the TUMTraf dataset's own reading of it and its camera files."""

import re
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from rise_ray.arrays import Floats
from rise_ray.recordings.calibration import Lens
from rise_ray.recordings.importers.imported import (
    Imported,
    coefficients,
    homogeneous,
    inverse,
    matrix,
    pose,
    size,
    split_projection,
)

_TUMTRAF_CAMERA = re.compile(r"[a-z]\d{3}_camera_basler_")
_TUMTRAF_LIDAR = "s110_lidar_ouster_south"  # in whose coordinates the junction's cuboids are labelled


def read_openlabel(tree: dict[str, Any]) -> list[Imported]:
    cameras = []
    for name, stream in tree.get("streams", {}).items():
        properties = stream.get("stream_properties", {})
        lens: Lens = "fisheye" if "intrinsics_fisheye" in properties else "pinhole"
        if not (optics := properties.get(f"intrinsics_{lens}")):
            continue
        projection, distortion = _fisheye(name, optics) if lens == "fisheye" else _pinhole(optics)
        intrinsics, offset = split_projection(projection)
        world, placed = _placed(name, tree.get("coordinate_systems", {}))
        cameras.append(
            Imported(
                format=f"{'TUMTraf' if _TUMTRAF_CAMERA.match(name) else 'OpenLABEL'}, in {world}",
                name=name,
                image_size=size(optics.get("width_px"), optics.get("height_px")),
                lens=None if lens == "pinhole" and len(distortion) == 4 else lens,  # VCD reads those as a fisheye's
                intrinsics=intrinsics,
                distortion=coefficients(distortion),
                world_to_camera=None if placed is None else offset @ placed,
                ground_z=_labelled_ground(tree) if _TUMTRAF_CAMERA.match(name) else None,
            )
        )
    return cameras


def _pinhole(optics: dict[str, Any]) -> tuple[Any, Any]:
    """The projection and the distortion, by the standard's names or by those of the VCD library."""
    distortion = optics.get("distortion_coeffs") or optics.get("distortion_coeffs_1xN") or ()
    return optics.get("camera_matrix") or optics["camera_matrix_3x4"], distortion


def _fisheye(name: str, optics: dict[str, Any]) -> tuple[Any, Any]:
    if optics.get("model") != "opencv_fisheye":
        raise ValueError(f"OpenLABEL leaves a fisheye's model open: if {name}'s is OpenCV's, add model: opencv_fisheye")
    cx, cy = (optics.get(f"center_{axis}_px") or optics[f"center_{axis}"] for axis in "xy")
    rows = [(optics["focal_length_x"], 0, cx, 0), (0, optics["focal_length_y"], cy, 0), (0, 0, 1, 0)]
    return rows, optics.get("lens_coeffs") or optics["lens_coeffs_1xN"]


def _placed(name: str, systems: dict[str, Any]) -> tuple[str, Floats | None]:
    """The world's name, and the pose from it to a camera."""
    if "pose_wrt_parent" not in systems.get(name, {}):
        return "no world", None
    if _TUMTRAF_CAMERA.match(name):  # against the standard, its cameras' poses map the parent to the camera
        return systems[name]["parent"], _transform(systems[name]["pose_wrt_parent"])
    to_world: Floats = np.eye(4)
    for _ in systems:
        if "pose_wrt_parent" not in systems.get(name, {}) or not systems[name].get("parent"):
            return name, inverse(to_world)
        name, to_world = systems[name]["parent"], _transform(systems[name]["pose_wrt_parent"]) @ to_world
    if name in systems:
        raise ValueError("its coordinate systems are each other's parents")
    return name, inverse(to_world)


def _transform(given: dict[str, Any]) -> Floats:
    if "matrix4x4" in given:
        return homogeneous(given["matrix4x4"])
    if "quaternion" in given:
        rotation = Rotation.from_quat(matrix(given["quaternion"], 4))
    else:  # radians. As in the VCD library, ZYX is Rz(first) Ry(second) Rx(third), which SciPy writes in capitals
        rotation = Rotation.from_euler(given.get("sequence", "ZYX").upper(), matrix(given["euler_angles"], 3))
    return pose(rotation.as_matrix(), given["translation"])


def _labelled_ground(tree: dict[str, Any]) -> float | None:
    cuboids = [
        matrix(label["object_data"]["cuboid"]["val"], 10)
        for frame in tree.get("frames", {}).values()
        for label in frame.get("objects", {}).values()
        if "cuboid" in label["object_data"]
    ]
    return float(np.median([cuboid[2] - cuboid[9] / 2 for cuboid in cuboids])) if cuboids else None


def read_tumtraf(tree: dict[str, Any]) -> list[Imported]:
    """As the development kit does, it applies no distortion to a calibrated camera and ignores `projection_matrix`."""
    image_size = size(tree["image_width"], tree["image_height"])
    if "calibrated_intrinsic_camera_matrix" not in tree:  # the kit takes no pose from such a file
        intrinsics = matrix(tree["intrinsic_camera_matrix"], 3, -1)[:, :3]
        distortion = coefficients(tree["dist_coefficients"])
        return [Imported(format="TUMTraf", image_size=image_size, intrinsics=intrinsics, distortion=distortion)]
    intrinsics = matrix(tree["calibrated_intrinsic_camera_matrix"], 3, -1)[:, :3]
    world, placed, ground_z = "its station's base", pose(tree["rotation_matrix"], tree["translation_matrix"]), 0.0
    if projection := tree.get(f"projection_from_{_TUMTRAF_LIDAR}"):
        height = inverse(placed)[2, 3]
        world, (intrinsics, placed) = _TUMTRAF_LIDAR, split_projection(projection)
        ground_z = float(inverse(placed)[2, 3] - height)
    return [
        Imported(
            format=f"TUMTraf, in {world}",
            image_size=image_size,
            intrinsics=intrinsics,
            world_to_camera=placed,
            ground_z=ground_z,
        )
    ]
