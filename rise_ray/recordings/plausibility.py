"""Whether a rig can be right and, if not, which misread convention would explain it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rise_ray.arrays import Bools, Floats
from rise_ray.inputs import InputError
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import Camera, Intersection, Region
from rise_ray.recordings.mistakes import inverted

USUAL_HEIGHTS = (2.0, 40.0)  # metres above the road: from a tripod to a roof
_HEIGHTS = (0.5, 150.0)  # metres: outside these, no fixed camera shows road users
_USUAL_DISTANCE = 150.0  # metres from the region's edge
_USUAL_HEIGHT = 7.0  # metres
_LEVEL = np.sin(np.radians(12))  # how far a usual camera rolls, or looks above the horizon
_STEEP = np.sin(np.radians(55))  # a camera that looks down this far may be turned any way
_OFF_CENTRE = 0.2  # half sides: uncropped lenses have their principal point nearer the image's centre than this
_AT_CENTRE = 0.04  # half sides: this near the centre of a common size, a principal point was calibrated at that size
_COMMON_SIZES = np.array([
    (1280, 720), (1280, 960), (1600, 900), (1920, 1080), (2048, 1536), (2304, 1296), (2560, 1440), (2688, 1520),
    (3072, 1728), (3200, 1800), (3840, 2160),
])  # fmt: skip
_GROUND = "ground_z seems forgotten or wrong: set it to the road's height"
_INVERTED = "it seems to map the camera to the world: invert it"
_GRID = 41  # points along each side of the region at which coverage is counted


def check_rig(site: Intersection, cameras: Sequence[Camera]) -> list[str]:
    """Raises an InputError that names each camera which cannot be right, and returns warnings."""
    calibrations = {camera.id: camera.calibration() for camera in cameras if camera.calibrated}
    if not calibrations or site.region is None:
        return []
    region, ground_z = site.region, site.ground_z
    poses = _pose_faults(calibrations, region, ground_z)
    faults = {name: _resolution_fault(camera) or poses.get(name) for name, camera in calibrations.items()}
    if any(faults.values()):
        lines = (f"intersection {site.id!r}: camera {name!r}: {fault}" for name, fault in faults.items() if fault)
        raise InputError("\n".join(lines))

    seen = {name: _sees(calibration, region, ground_z) for name, calibration in calibrations.items()}
    views = np.sum(list(seen.values()), axis=0)
    if not views.any():
        raise InputError(
            f"intersection {site.id!r}: region: no camera shows any of it: give it in the metres of world_to_camera, "
            "and check that the matrices map the world to the camera"
        )
    doubts = {name: _doubt(camera, region, ground_z) for name, camera in calibrations.items()}
    warnings = [f"camera {name!r} {doubt}" for name, doubt in doubts.items() if doubt]
    if views.max() < 2 <= len(seen):
        return [
            *warnings,
            f"cameras {', '.join(map(repr, seen))} do not overlap: no part of the region is in two views, so cuboids "
            "will be few and rough: check that their poses share one world, or add a camera",
        ]
    return warnings + [
        f"camera {name!r} overlaps no other view in the region, so its cuboids will be rough: check world_to_camera"
        for name, shown in seen.items()
        if len(seen) > 1 and shown.any() and views[shown].max() < 2
    ]


def _doubt(camera: Calibration, region: Region, ground_z: float) -> str | None:
    """About a camera that could be right, but more likely is not."""
    share, inverse = _sees(camera, region, ground_z).mean(), inverted(camera)
    if not share:
        cause = next(iter(_fixes(camera, region, ground_z)), "check it, and the region")
        return f"shows none of the region: world_to_camera: {cause}"
    # Inverted, a camera that looks at the origin hangs above it, as high as it was far.
    height = camera.centre[2] - ground_z
    if (
        height > 2 * (inverse.centre[2] - ground_z)
        and _is_usual(inverse, region, ground_z)
        and _sees(inverse, region, ground_z).mean() > 2 * share
    ):
        return f"is {height:.0f} m up and shows only {share:.0%} of the region: world_to_camera: {_INVERTED}"
    return None


def _resolution_fault(camera: Calibration) -> str | None:
    """A principal point that is off along both sides lies at the centre of an image of another size."""
    (width, height), implied = camera.image_size, 2 * camera.intrinsics[:2, 2] + 1
    off = np.abs(implied / camera.image_size - 1)
    is_common = (np.abs(implied / _COMMON_SIZES - 1) < _AT_CENTRE).all(1).any()
    if not (off.min() > _OFF_CENTRE or (is_common and off.min() > _AT_CENTRE and off.max() > 3 * _AT_CENTRE)):
        return None
    fix = f"multiply their first row by {width} / their width, and their second by {height} / their height"
    if (implied[0] > implied[1]) != (width > height):
        fix = "its pictures are turned as their rotation metadata says, so calibrate on the turned picture"
    return (
        f"intrinsics: seem made for another resolution, about {implied[0]:.0f} x {implied[1]:.0f}, and image_size is "
        f"{width} x {height}: {fix}"
    )


def _pose_faults(cameras: dict[str, Calibration], region: Region, ground_z: float) -> dict[str, str]:
    """Of the misreadings that would make a camera usual, it blames the one that does so for the most cameras."""
    odd = {name: camera for name, camera in cameras.items() if not _is_usual(camera, region, ground_z)}
    fixes = {name: _fixes(camera, region, ground_z) for name, camera in cameras.items()} if odd else {}
    votes, faults = Counter(cause for causes in fixes.values() for cause in causes), {}
    for name, camera in odd.items():
        height, cause = camera.centre[2] - ground_z, max(fixes[name], key=votes.__getitem__, default=None)
        right, down, forward = _tilts(camera)
        if not _HEIGHTS[0] < height < _HEIGHTS[1]:
            symptom = f"puts it {abs(height):.1f} m {'above' if height > 0 else 'below'} ground_z"
        elif not cause:
            continue
        elif forward > _LEVEL or (forward > -_STEEP and min(abs(right), abs(down)) > _LEVEL):
            symptom = "tilts it as no roadside camera is tilted"
        elif not votes[cause] == len(cameras) > 1:  # one camera could really be mounted in the two ways below
            continue
        elif not _sees(camera, region, ground_z).any():
            symptom = "points it away from the region"
        elif not _is_upright(camera):
            symptom = "turns it on its side or upside down"
        else:
            continue
        advice = "it must map the world to the camera, in metres, with z up; or correct ground_z"
        if cause == _GROUND:
            cause = f"{cause}, about {camera.centre[2] - _USUAL_HEIGHT:.0f}"
        faults[name] = f"world_to_camera {symptom}: {cause or advice}"
    return faults


def _fixes(camera: Calibration, region: Region, ground_z: float) -> list[str]:
    """The misreadings whose correction would make it a usual camera."""
    pose, flip = camera.world_to_camera, np.diag([1.0, -1, -1, 1])
    corrected = {_INVERTED: (np.linalg.inv(pose), region, ground_z)}
    if not USUAL_HEIGHTS[0] < camera.centre[2] - ground_z < _HEIGHTS[1]:
        corrected = {_GROUND: (pose, region, camera.centre[2] - _USUAL_HEIGHT)} | corrected
    for unit, scale in (("millimetres", 1000), ("centimetres", 100)):
        cause = f"it seems to be in {unit}: divide the first three numbers of its last column by {scale}"
        corrected[cause] = np.vstack([pose[:3] / (1, 1, 1, scale), pose[3]]), region, ground_z
    cause = (
        "the world's z seems to point down: negate its second and third columns, and with them region.y and ground_z"
    )
    corrected[cause] = pose @ flip, Region(x=region.x, y=(-region.y[1], -region.y[0])), -ground_z
    cause = "the camera's axes seem to be y up and z backward: negate its second and third rows"
    corrected[cause] = flip @ pose, region, ground_z
    return [
        cause
        for cause, (fixed, area, ground) in corrected.items()
        if _is_usual(replace(camera, world_to_camera=fixed), area, ground)
    ]


def _tilts(camera: Calibration) -> Floats:
    """(3,): how far its right, down and forward axes point up, from -1 to 1."""
    axes = np.linalg.inv(camera.world_to_camera[:3, :3])
    tilts: Floats = axes[2] / np.linalg.norm(axes, axis=0)
    return tilts


def looks_down(camera: Calibration) -> bool:
    return bool(_tilts(camera)[2] < -_STEEP)


def _is_upright(camera: Calibration) -> bool:
    right, down, forward = _tilts(camera)
    return looks_down(camera) or bool(forward < _LEVEL and abs(right) < _LEVEL and down < 0)


def _is_usual(camera: Calibration, region: Region, ground_z: float) -> bool:
    x, y, z = camera.centre
    return bool(
        USUAL_HEIGHTS[0] < z - ground_z < USUAL_HEIGHTS[1]
        and np.hypot(x - np.clip(x, *region.x), y - np.clip(y, *region.y)) < _USUAL_DISTANCE
        and _is_upright(camera)
        and _sees(camera, region, ground_z).any()
    )


def _sees(camera: Calibration, region: Region, ground_z: float) -> Bools:
    x, y = np.meshgrid(np.linspace(*region.x, _GRID), np.linspace(*region.y, _GRID))
    return camera.project(np.stack([x, y, np.full_like(x, ground_z)], -1))[1]
