"""What a calibration file says about one camera, and the arithmetic that the formats share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.recordings.calibration import Lens
from rise_ray.storage import files


@dataclass(frozen=True, kw_only=True, eq=False)
class Imported:
    """What the file does not say is None."""

    format: str
    """With the coordinates that it uses. Cameras of two formats may not share a world."""
    name: str | None = None
    """Where the file names its cameras."""
    image_size: tuple[int, int] | None = None
    lens: Lens | None = None
    intrinsics: Floats | None = None
    distortion: Floats | None = None
    world_to_camera: Floats | None = None
    ground_z: float | None = None


def matrix(values: Any, *shape: int) -> Floats:
    """From rows or from one flat list, of numbers or of their texts."""
    found = np.array(values, float)
    if not np.isfinite(found).all():
        raise ValueError("a matrix holds a value that is no number")
    return found.reshape(shape)


def coefficients(values: Any) -> Floats:
    """OpenCV's distortion coefficients."""
    found = matrix(values, -1)
    if found[8:].any():
        raise ValueError("its lens has thin-prism or tilt terms: calibrate it with 8 coefficients at most")
    return found[:8]


def pose(rotation: Any, translation: Any = (0, 0, 0)) -> Floats:
    return homogeneous(np.c_[matrix(rotation, 3, 3), matrix(translation, 3)])


def homogeneous(values: Any) -> Floats:
    """(4, 4) from 3 x 4 or 4 x 4 values."""
    rows = matrix(values, -1, 4)
    return np.vstack([rows, (0, 0, 0, 1)]) if len(rows) == 3 else rows.reshape(4, 4)


def inverse(transform: Floats) -> Floats:
    """Its last row stays exact."""
    rotation = np.linalg.inv(transform[:3, :3])
    return pose(rotation, -rotation @ transform[:3, 3])


def split_projection(values: Any) -> tuple[Floats, Floats]:
    """The intrinsics and the pose of a 3 x 4 projection matrix, whatever its scale and sign."""
    projection = matrix(values, 3, 4)
    if np.linalg.matrix_rank(projection[:, :3]) < 3:
        raise ValueError("its projection matrix is singular")
    projection = projection * np.sign(np.linalg.det(projection[:, :3]))
    orthogonal, triangular = np.linalg.qr(projection[::-1, :3].T)
    intrinsics, rotation = triangular.T[::-1, ::-1], orthogonal.T[::-1]
    signs = np.sign(np.diag(intrinsics))
    intrinsics, rotation = intrinsics * signs, rotation * signs[:, None]
    return intrinsics / intrinsics[2, 2], pose(rotation, np.linalg.solve(intrinsics, projection[:, 3]))


def size(width: Any, height: Any) -> tuple[int, int] | None:
    return None if width is None or height is None else (round(float(width)), round(float(height)))


def sibling(path: str, folder: str, extension: str) -> str | None:
    """The file of the same name in a folder beside this file's folder, if there is one."""
    stem = path.rpartition("/")[2].rpartition(".")[0]
    found = files.resolve(f"../{folder}/{stem}{extension}", files.parent(path))
    return found if files.exists(found) else None
