"""KITTI's calibration text, and Rope3D's, which keeps its poses in the folders beside it."""

import re

import numpy as np
from scipy.spatial.transform import Rotation

from rise_ray.arrays import Floats
from rise_ray.recordings.importers.imported import (
    Imported,
    homogeneous,
    inverse,
    matrix,
    pose,
    sibling,
    size,
    split_projection,
)
from rise_ray.storage import files
from rise_ray.storage.saved import read_saved, read_yaml


def read_kitti(text: str, path: str) -> list[Imported]:
    """The left colour camera, by the names of the object, tracking and odometry benchmarks and of the raw data."""
    rows = _rows(text)
    intrinsics, offset = split_projection(rows.get("P_rect_02") or rows["P2"])
    given = rows.get("Tr_velo_to_cam") or rows.get("Tr_velo_cam") or rows.get("Tr")
    to_camera = homogeneous(given) if given else None
    if "P_rect_02" in rows:
        lidar = _rows(read_saved(files.join(files.parent(path), "calib_velo_to_cam.txt")).decode("utf-8-sig"))
        to_camera = pose(lidar["R"], lidar["T"])
    if to_camera is None:
        return [_rope3d(path, intrinsics, offset)]
    rectify = pose(rows.get("R0_rect") or rows.get("R_rect") or rows.get("R_rect_00") or np.eye(3))
    return [
        Imported(
            format="KITTI, in its own lidar's coordinates",
            image_size=size(*rows.get("S_rect_02", (None, None))),
            intrinsics=intrinsics,
            world_to_camera=offset @ rectify @ to_camera,
        )
    ]


def _rows(text: str) -> dict[str, list[str]]:
    return {words[0]: words[1:] for line in text.splitlines() if (words := re.findall(r"[^\s:]+", line))}


def _rope3d(path: str, intrinsics: Floats, offset: Floats) -> Imported:
    denorm, extrinsics = sibling(path, "denorm", ".txt"), sibling(path, "extrinsics", ".yaml")
    plane = matrix(read_saved(denorm).decode("utf-8-sig").split(), 4) if denorm else None
    if plane is not None and not (plane[1:3].any() and plane[3]):
        raise ValueError(f"{denorm} is not a plane below the camera")
    world, placed, ground_z = "no world", None, None
    if extrinsics:
        given = read_yaml(extrinsics)["transform"]
        rotation = Rotation.from_quat(matrix([given["rotation"][axis] for axis in "xyzw"], 4))
        to_world = pose(rotation.as_matrix(), [given["translation"][axis] for axis in "xyz"])
        world, placed = "world coordinates", offset @ inverse(to_world)
        if plane is not None:
            ground_z = float(to_world[2, 3] - abs(plane[3]) / np.linalg.norm(plane[:3]))
    elif plane is not None:
        world, placed, ground_z = "its own ground's coordinates", offset @ _from_ground(plane), 0.0
    return Imported(format=f"Rope3D, in {world}", intrinsics=intrinsics, world_to_camera=placed, ground_z=ground_z)


def _from_ground(plane: Floats) -> Floats:
    """From axes on the plane a x + b y + c z + d = 0: below the camera, with x along the image's rows."""
    plane = plane * np.sign(plane[3]) / np.linalg.norm(plane[:3])
    up = plane[:3]
    right = np.array([1, 0, 0]) - up[0] * up
    right /= np.linalg.norm(right)
    return pose(np.column_stack([right, np.cross(up, right), up]), -plane[3] * up)
