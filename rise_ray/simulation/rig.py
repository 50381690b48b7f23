"""Simulated cameras: their true calibration, and the noisy extrinsics that the manifest reports."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from rise_ray.arrays import Floats
from rise_ray.recordings.calibration import Calibration
from rise_ray.simulation.layout import IntersectionLayout
from rise_ray.simulation.settings import SceneSettings

# Standard deviations of the calibration noise when `SceneSettings.drift` is 1.
_ROTATION_NOISE_DEGREES = 0.5
_TRANSLATION_NOISE_METRES = 0.2
_CLOCK_NOISE_SECONDS = 0.075

_DISPLACEMENT_AXIS = np.array([0.6, 0.8, 0])  # Of the `SceneSettings.knocked` rotation, in camera coordinates.
_HEIGHT_RANGE_METRES = (6.5, 10)
_FISHEYE_MAST_DISTANCE_RANGE_METRES = (0, 6)  # From the stop line, like the next one.
_PINHOLE_MAST_DISTANCE_RANGE_METRES = (10, 20)
_MAST_OFFSET_RANGE_METRES = (-4, 4)
_CORNER_SETBACK_METRES = 4.0
_MIN_PINHOLE_EXTRA_SETBACK_METRES = 4
_PINHOLE_CORNER_DISTANCE_RANGE_METRES = (26, 34)  # From the centre.
_CORNER_OFFSET_RANGE_METRES = (-2.5, 2.5)
_ROLL_NOISE_DEGREES = 1


@dataclass(frozen=True, eq=False)
class MountedCamera:
    id: str
    true_calibration: Calibration
    manifest_pose: Floats
    """(4, 4): the `world_to_camera` that the manifest reports."""
    time_offset: float
    """An image's capture time minus its frame's nominal time, in seconds."""


def mount_cameras(layout: IntersectionLayout, settings: SceneSettings, rng: np.random.Generator) -> list[MountedCamera]:
    """Sample `settings.cameras` cameras around `layout`, with the noise of `settings.drift` and `settings.knocked`."""
    # Only differences between clocks are observable, so the ground truth uses the cameras' mean clock.
    time_offsets = rng.normal(0, _CLOCK_NOISE_SECONDS * settings.drift, settings.cameras)
    time_offsets -= time_offsets.mean()
    sample_calibration = _sample_fisheye_camera if settings.mount == "fisheye" else _sample_pinhole_camera
    cameras = []
    for index, time_offset in enumerate(time_offsets.tolist()):
        ground_position = _sample_ground_position(layout, settings, index, rng)
        position = layout.add_ground_height(np.r_[ground_position, rng.uniform(*_HEIGHT_RANGE_METRES)])
        calibration = sample_calibration(position, settings.image_size, rng)
        rotation_noise = Rotation.from_rotvec(rng.normal(0, _ROTATION_NOISE_DEGREES * settings.drift, 3), degrees=True)
        displacement_degrees = settings.knocked if index == 0 else 0.0
        displacement = Rotation.from_rotvec(_DISPLACEMENT_AXIS * displacement_degrees, degrees=True)
        manifest_pose = _build_world_to_camera(
            (displacement * rotation_noise).as_matrix() @ calibration.world_to_camera[:3, :3],
            position + rng.normal(0, _TRANSLATION_NOISE_METRES * settings.drift, 3),
        )
        cameras.append(MountedCamera(f"cam{index}", calibration, manifest_pose, time_offset))
    return cameras


def _sample_ground_position(
    layout: IntersectionLayout, settings: SceneSettings, camera_index: int, rng: np.random.Generator
) -> Floats:
    """Return the (2,) position of camera `camera_index`, in metres.

    Each round of cameras covers all arms. Rounds alternate between corners and masts, starting with `settings.mount`.
    """
    round_index, arm_index = divmod(camera_index, len(layout.arms))
    is_fisheye = settings.mount == "fisheye"
    is_on_mast = (round_index % 2 == 0) == (settings.mount == "masts")
    if is_on_mast:
        arm = layout.arms[arm_index]
        distance_range = _FISHEYE_MAST_DISTANCE_RANGE_METRES if is_fisheye else _PINHOLE_MAST_DISTANCE_RANGE_METRES
        distance = arm.stop_line_distance + rng.uniform(*distance_range)
        return arm.to_world(distance, rng.uniform(*_MAST_OFFSET_RANGE_METRES))
    corner = layout.get_corner(arm_index, _CORNER_SETBACK_METRES)
    corner_distance = float(np.linalg.norm(corner))
    if is_fisheye:
        distance = corner_distance
    else:
        min_distance = corner_distance + _MIN_PINHOLE_EXTRA_SETBACK_METRES
        distance = max(min_distance, rng.uniform(*_PINHOLE_CORNER_DISTANCE_RANGE_METRES))
    lateral_offset = rng.uniform(*_CORNER_OFFSET_RANGE_METRES)
    position: Floats = (corner * distance + corner[::-1] * (-lateral_offset, lateral_offset)) / corner_distance
    return position


def _sample_pinhole_camera(position: Floats, image_size: tuple[int, int], rng: np.random.Generator) -> Calibration:
    """Sample a camera at `position` (3,) that faces the centre: about 90 degrees wide, with barrel distortion."""
    target = np.r_[0.15 * position[:2] + rng.uniform(-2, 2, 2), 0]
    k1 = rng.uniform(-0.2, -0.04)
    distortion = np.array([k1, 0.6 * k1 * k1, *rng.normal(0, 5e-4, 2), 0])
    intrinsics = _sample_intrinsics(max(image_size) * rng.uniform(0.45, 0.58), image_size, rng)
    return Calibration(image_size, "pinhole", intrinsics, distortion, _sample_look_at_pose(position, target, rng))


def _sample_fisheye_camera(position: Floats, image_size: tuple[int, int], rng: np.random.Generator) -> Calibration:
    """Sample a camera at `position` (3,) that faces down, tilted towards the centre.

    Its horizon roughly fits the height of `image_size`.
    """
    centre_direction = -position[:2] / np.linalg.norm(position[:2])
    target = position + np.r_[centre_direction * rng.uniform(0.2, 0.6), -1]
    distortion = np.array([rng.uniform(-0.03, 0.01), rng.uniform(0, 0.002), 0, 0])
    intrinsics = _sample_intrinsics(min(image_size) * rng.uniform(0.36, 0.42), image_size, rng)
    return Calibration(image_size, "fisheye", intrinsics, distortion, _sample_look_at_pose(position, target, rng))


def _sample_intrinsics(focal_length: float, image_size: tuple[int, int], rng: np.random.Generator) -> Floats:
    """Return a (3, 3) matrix with `focal_length` in pixels, and a principal point near the centre of `image_size`."""
    cx, cy = np.array(image_size) * rng.uniform(0.49, 0.51, 2)
    return np.array([[focal_length, 0, cx], [0, focal_length, cy], [0, 0, 1]])


def _sample_look_at_pose(position: Floats, target: Floats, rng: np.random.Generator) -> Floats:
    """Return the (4, 4) `world_to_camera` of a camera at `position` that faces `target`, with a small random roll."""
    forward = (target - position) / np.linalg.norm(target - position)
    right = np.array([forward[1], -forward[0], 0]) / np.hypot(forward[0], forward[1])
    roll = Rotation.from_euler("z", rng.normal(0, _ROLL_NOISE_DEGREES), degrees=True).as_matrix()
    return _build_world_to_camera(roll @ np.array([right, np.cross(forward, right), forward]), position)


def _build_world_to_camera(rotation: Floats, position: Floats) -> Floats:
    return np.vstack([np.column_stack([rotation, -rotation @ position]), (0, 0, 0, 1)])
