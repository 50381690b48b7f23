"""The image region: all that segmentation takes from a calibration, padded so that it outlives small corrections."""

import cv2
import numpy as np

from rise_ray.arrays import Bools, Floats
from rise_ray.formats.masks import Rle, decode, encode
from rise_ray.inputs import InputError, Strict
from rise_ray.recordings.calibration import MIN_DETAIL, Calibration
from rise_ray.recordings.manifest import Camera, Intersection
from rise_ray.segmentation.panels import Panel, plan_panels

_STEP = 4  # pixels between the rays that sample an image
_PAD_METRES = 3.0  # a road user that is half inside the region, and a camera that is moved a little
_PAD_ANGLE = np.radians(2.0)  # a corrected pose
_MAX_LEAN = np.radians(5.0)  # a view that leans less than this is as good as upright
_MIN_COVER = 0.995  # of the needed pixels: the rest is the sampling's ragged edge
_TALLEST = 4.5  # metres: a lorry
_OPTICS = {"id", "image_size", "lens", "intrinsics", "distortion", "world_to_camera"}


class ImageRegion(Strict):
    """Saved with the masks, which depend on it and not on the camera's present calibration."""

    camera: Camera
    """As it was when the region was made."""
    pixels: Rle
    """The ground on which a road user must stand to be segmented."""
    panels: tuple[Panel, ...]
    """The parts of the upright view."""


def image_region(intersection: Intersection, camera: Camera, saved: ImageRegion | None = None) -> ImageRegion:
    """`saved` while that still covers what the calibration needs, and otherwise a new region."""
    camera = Camera.model_validate(camera.model_dump(include=_OPTICS))
    width, height = camera.image_size
    if not camera.calibrated:
        whole = Panel(left=0, top=0, width=width, height=height)
        return ImageRegion(camera=camera, pixels=encode(np.ones((height, width), bool)), panels=(whole,))
    calibration = camera.calibration()
    grid = np.stack(np.meshgrid(np.arange(_STEP // 2, width, _STEP), np.arange(_STEP // 2, height, _STEP)), -1) - 0.5
    ground = calibration.on_plane(grid, intersection.ground_z)
    needed = _usable(ground, intersection, calibration, 0.0)
    if not needed.any():
        raise InputError(
            f"intersection {intersection.id!r}: camera {camera.id!r} shows none of the region near enough to segment: "
            "correct its world_to_camera, or the intersection's region or ground_z"
        )
    if saved and _serves(saved, calibration, needed):
        return saved
    padded = _usable(ground, intersection, calibration, _PAD_METRES)
    feet = ground[padded]
    panels = plan_panels(calibration, grid, feet, feet + np.array([0, 0, _TALLEST]))
    gaps = cv2.distanceTransform((~padded).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * _STEP
    pixels = cv2.resize(gaps, (width, height)) <= _PAD_ANGLE * calibration.intrinsics[0, 0]
    return ImageRegion(camera=camera, pixels=encode(pixels), panels=panels)


def _usable(ground: Floats, intersection: Intersection, calibration: Calibration, margin: float) -> Bools:
    """Which ground points (..., 3) lie within `margin` metres of the part of the region that is seen in detail."""
    assert intersection.region
    lowest, highest = np.transpose([intersection.region.x, intersection.region.y])
    inside = ((ground[..., :2] >= lowest - margin) & (ground[..., :2] <= highest + margin)).all(-1)
    reach = calibration.intrinsics[0, 0] / MIN_DETAIL + margin
    usable: Bools = inside & (np.linalg.norm(ground - calibration.centre, axis=-1) <= reach)
    return usable


def _serves(saved: ImageRegion, calibration: Calibration, needed: Bools) -> bool:
    if not saved.camera.calibrated:
        return False
    old = saved.camera.calibration()
    if (old.image_size, old.lens) != (calibration.image_size, calibration.lens):
        return False
    old_up, new_up = (c.world_to_camera[:3, 2] / np.linalg.norm(c.world_to_camera[:3, 2]) for c in (old, calibration))
    covered = decode(saved.pixels)[_STEP // 2 :: _STEP, _STEP // 2 :: _STEP][needed]
    return bool(old_up @ new_up >= np.cos(_MAX_LEAN) and covered.mean() >= _MIN_COVER)
