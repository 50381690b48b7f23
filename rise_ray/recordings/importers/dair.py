"""DAIR-V2X and V2X-Seq: `calib/camera_intrinsic/N.json`, with the files of the same name in the folders beside it."""

from typing import Any

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.recordings.importers.imported import Imported, inverse, matrix, pose, sibling, size
from rise_ray.storage.saved import read_yaml

COMPANIONS = ("virtuallidar_to_camera", "virtuallidar_to_world", "lidar_to_camera", "novatel_to_world")
"""Folders whose poses are no camera's by themselves."""


def read_dair(tree: dict[str, Any], path: str) -> list[Imported]:
    """The development kit projects with `cam_K` alone, so `cam_D` is not applied. Rotations are kept as they are.

    Like the kit, it adds no `relative_error`, which aligns one frame with a passing vehicle's.
    """
    if sibling(path, "lidar_to_camera", ".json"):  # a vehicle's camera, which moves
        return []
    world, placed, to_world = "no world", None, pose(np.eye(3))
    if to_camera := sibling(path, "virtuallidar_to_camera", ".json"):
        world, placed = "its own virtual lidar's coordinates", _transform(to_camera)
        if mapped := sibling(path, "virtuallidar_to_world", ".json"):
            world, to_world = "world coordinates", _transform(mapped)
            placed = placed @ inverse(to_world)
    return [
        Imported(
            format=f"DAIR-V2X, in {world}",
            image_size=size(tree.get("width"), tree.get("height")),
            intrinsics=matrix(tree["cam_K"], 3, 3),
            world_to_camera=placed,
            ground_z=_labelled_ground(path, to_world),
        )
    ]


def _transform(path: str) -> Floats:
    given = read_yaml(path)
    return pose(given["rotation"], given["translation"])


def _labelled_ground(path: str, to_world: Floats) -> float | None:
    """The virtual lidar's origin is not on the road. A label's location is its cuboid's centre."""
    labels = sibling(path, "../label/virtuallidar", ".json") or sibling(path, "../label/camera", ".json")
    cuboids = [
        matrix([*(label["3d_location"][axis] for axis in "xyz"), label["3d_dimensions"]["h"]], 4)
        for label in (read_yaml(labels) if labels else ())
    ]
    heights = [to_world[2] @ (x, y, z - height / 2, 1) for x, y, z, height in cuboids if height]
    return float(np.median(heights)) if heights else None
