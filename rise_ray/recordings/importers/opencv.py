"""OpenCV's FileStorage, and YAML or JSON with the same keys, such as ROS's camera_info."""

import re
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from rise_ray.recordings.calibration import Lens
from rise_ray.recordings.importers.imported import (
    Imported,
    coefficients,
    homogeneous,
    matrix,
    pose,
    size,
    split_projection,
)

_KEYS = {  # OpenCV fixes no names: these are the usual ones, in lower case and without separators
    "intrinsics": "cameramatrix k mtx intrinsic intrinsics intrinsicmatrix",
    "distortion": "distortioncoefficients distortioncoeffs distcoefficients distcoeffs distcoeff distortion dist d",
    "rotation": "rvec rotationvector r rotation rotationmatrix",
    "translation": "tvec translationvector t translation",
    "pose": "worldtocamera extrinsic extrinsics extrinsicmatrix",
    "projection": "p projection projectionmatrix",
    "width": "imagewidth width",
    "height": "imageheight height",
    "size": "imagesize",
    "model": "distortionmodel lens",
    "fisheye": "fisheyemodel",
}


def storage_tree(text: str) -> dict[str, Any]:
    """The top-level entries of FileStorage XML or YAML."""
    storage = cv2.FileStorage()
    try:
        storage.open(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return {name: _value(storage.getNode(name)) for name in storage.root().keys()}  # noqa: SIM118
    except cv2.error as error:
        raise ValueError(f"OpenCV cannot read it: {str(error).strip().rpartition('error: ')[2]}") from None


def _value(node: cv2.FileNode) -> Any:
    if node.isSeq():
        return [_value(node.at(index)) for index in range(node.size())]
    if node.isMap():
        return None if node.getNode("dt").empty() else node.mat()
    return node.string() if node.isString() else node.real()


def read_opencv(tree: dict[str, Any]) -> list[Imported]:
    """A file may hold the intrinsics, the pose, or both."""
    given = {re.sub("[^a-z0-9]", "", str(key).lower()): value for key, value in tree.items()}
    found = {part: next((given[key] for key in keys.split() if key in given), None) for part, keys in _KEYS.items()}
    found = {part: value.get("data") if isinstance(value, dict) else value for part, value in found.items()}
    intrinsics = None if found["intrinsics"] is None else matrix(found["intrinsics"], 3, 3)
    distortion = None if found["distortion"] is None else coefficients(found["distortion"])
    world_to_camera = None if found["pose"] is None else homogeneous(found["pose"])
    if found["rotation"] is not None and found["translation"] is not None:
        rotation = matrix(found["rotation"], -1)
        rotation = Rotation.from_rotvec(rotation).as_matrix() if len(rotation) == 3 else rotation
        world_to_camera = pose(rotation, found["translation"])
    if intrinsics is None and world_to_camera is None:
        if found["projection"] is None:
            return []
        intrinsics, world_to_camera = split_projection(found["projection"])
    sides = (found["width"], found["height"]) if found["size"] is None else np.ravel(found["size"])
    return [
        Imported(
            format="OpenCV",
            image_size=size(*sides),
            lens=_lens(found["model"], found["fisheye"]),
            intrinsics=intrinsics,
            distortion=distortion,
            world_to_camera=world_to_camera,
        )
    ]


def _lens(model: str | None, fisheye: str | float | None) -> Lens | None:
    if fisheye is not None:
        return "fisheye" if float(fisheye) else "pinhole"
    if model is None:
        return None
    if str(model).lower() in ("fisheye", "equidistant"):
        return "fisheye"
    if str(model).lower() in ("pinhole", "plumb_bob", "rational_polynomial", "radtan"):
        return "pinhole"
    raise ValueError(f"its lens model is {model!r}: calibrate it with OpenCV's pinhole or fisheye model")
