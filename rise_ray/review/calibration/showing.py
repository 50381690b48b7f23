"""What the Calibration page draws: each camera's errors, and the ground grid in its view and on the aerial picture."""

from typing import Any

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.formats.rigs import Ground
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import Region
from rise_ray.recordings.resection import Resection
from rise_ray.review.calibration.marks import Marks
from rise_ray.review.calibration.solving import Solved, lens_of
from rise_ray.review.calibration.world import World
from rise_ray.review.sites import pixels_of, trace

GRID_STEP = 5  # metres between lines


def grid(region: Region | None) -> list[Floats]:
    """Lines (n, 2) in metres. The first is the region's border."""
    if region is None:
        return []
    (west, east), (south, north) = region.x, region.y
    xs, ys = (np.arange(low // GRID_STEP + 1, high / GRID_STEP) * GRID_STEP for low, high in (region.x, region.y))
    border = [(west, south), (east, south), (east, north), (west, north), (west, south)]
    lines = [border, *([(x, south), (x, north)] for x in xs), *([(west, y), (east, y)] for y in ys)]
    return [np.array(line) for line in lines]


def camera_view(solved: Solved, marks: Marks, world: World, lines: list[Floats]) -> dict[str, Any]:
    """Until its points solve it, a camera is shown as the manifest has it."""
    camera, resection = solved.camera, solved.resection
    shown = resection.calibration if resection else camera.calibration() if camera.calibrated else None
    view = {
        "size": camera.image_size,
        "lens": lens_of(camera, marks),
        "lensChosen": camera.id in marks.lenses,
        "statedLens": lens_of(camera, Marks()) if camera.calibrated else None,
        "clicks": marks.clicks[camera.id],
        "problem": solved.problem,
        "advice": solved.advice,
        "solution": resection and _solution(solved, resection, world),
        "saved": solved.saved,
        "key": solved.key,
    }
    return view | (_projected(shown, solved, world, lines) if shown else {"grid": [], "expected": {}, "errors": {}})


def _projected(camera: Calibration, solved: Solved, world: World, lines: list[Floats]) -> dict[str, Any]:
    level = Ground(origin=(0, 0), coefficients=(world.level, 0, 0, 0, 0, 0))
    expected = pixels_of(camera, np.reshape(list(world.points.values()), (-1, 3)))
    errors = np.linalg.norm(camera.project(solved.places)[0] - solved.pixels, axis=1)
    return {
        "grid": [trace(camera, level, line) for line in lines],
        "expected": dict(zip(world.points, expected, strict=True)),
        "errors": {
            p: None if np.isnan(error) else error for p, error in zip(solved.points, errors.tolist(), strict=True)
        },
        "onAerial": world.aerial and world.aerial.pixels(camera.centre).tolist(),
    }


def _solution(solved: Solved, resection: Resection, world: World) -> dict[str, Any]:
    camera, used = resection.calibration, ~resection.outliers
    return {
        "error": float(np.sqrt(np.mean(resection.errors[used] ** 2))),
        "outliers": [point for point, kept in zip(solved.points, used, strict=True) if not kept],
        "centre": camera.centre.tolist(),
        "height": camera.centre[2] - world.level,
        "positionDeviation": resection.position_deviation,
        "focal": camera.intrinsics[0, 0],
        "focalDeviation": resection.focal_deviation,
        "distortion": camera.distortion.tolist(),
    }
