"""Whether cameras that look straight down show the same road surface. It needs one picture of each, and no masks.

Such a camera's pose is nearly a half turn, which is its own inverse. Given the wrong way round, it is still a camera
that looks down from the same height, in another place, so geometry alone cannot tell.
"""

from collections.abc import Mapping
from functools import cache
from itertools import combinations

import numpy as np

from rise_ray.arrays import Floats, Image
from rise_ray.inputs import InputError
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import Intersection, Region
from rise_ray.recordings.mistakes import Cameras, mistakes
from rise_ray.recordings.motion import smoothing
from rise_ray.recordings.plausibility import looks_down
from rise_ray.recordings.timeline import PictureView

_CELLS = 128  # along each side of the region
_SIDE = 640  # pixels along a picture's width: about one for each cell at the edge of its reach
_REACH = 4.0  # camera heights: farther ground is seen too flatly
_DETAIL = (0.7, 3.0)  # metres: finer detail is lost to errors of pose, and coarser is lighting
_FEWEST_CELLS = 1000  # that two views share: fewer correlate by chance
_APART = 2.0  # metres: cameras nearer each other would match by the marks of their lenses and housings
_ALIKE = 0.25  # correlation: a real roundabout's views reach 0.29 or more, and 0.18 at most when misplaced


def check_ground_pictures(site: Intersection, views: Mapping[str, PictureView], place: str) -> None:
    """Raises an InputError for inverted poses or swapped views among the cameras that look down."""
    given = {name: site.camera(name).calibration() for name in views if site.camera(name).calibrated}
    given = {name: camera for name, camera in given.items() if looks_down(camera)}
    if len(given) < 2 or (region := site.region) is None:
        return
    pictures = {name: picture for name in given if (picture := _first_picture(views[name])) is not None}
    given = {name: given[name] for name in pictures}

    @cache
    def surface(view: str, camera: Calibration) -> Floats:
        return _surface(pictures[view], camera, region, site.ground_z)

    def score(a: str, b: str, cameras: Cameras) -> float:
        apart = np.linalg.norm(cameras[a].centre - cameras[b].centre) > _APART
        return _likeness(surface(a, cameras[a]), surface(b, cameras[b])) if apart else np.nan

    def scores(cameras: Cameras) -> Floats:
        return np.array([score(a, b, cameras) for a, b in combinations(given, 2)])

    found = scores(given)
    if not (found > _ALIKE).all():
        rivals = {cause: scores(cameras) for cause, cameras in mistakes(given, list(given), "pictures")}
        cause = max(rivals, key=lambda cause: np.nansum(rivals[cause]))
        best = rivals[cause]
        if np.nansum(best) - np.nansum(found) > _ALIKE and (best > _ALIKE).sum() > (best <= _ALIKE).sum():
            raise InputError(f"{place}: {cause}")


def _first_picture(view: PictureView) -> Image | None:
    width, height = view.source.size
    size = (_SIDE, max(1, round(height * _SIDE / width)))
    return next((picture.image for picture in view.pictures(view.frames[:10], size)), None)


def _surface(picture: Image, camera: Calibration, region: Region, ground_z: float) -> Floats:
    """(cells, cells): the detail of the ground from above. NaN where the picture does not show it well."""
    x, y = np.meshgrid(np.linspace(*region.x, _CELLS), np.linspace(*region.y, _CELLS), indexing="ij")
    pixels, shown = camera.project(np.stack([x, y, np.full_like(x, ground_z)], -1))
    shown &= np.hypot(x - camera.centre[0], y - camera.centre[1]) < _REACH * (camera.centre[2] - ground_z)
    columns, rows = ((pixels[shown] + 0.5) * picture.shape[1::-1] / camera.image_size).astype(int).T
    grey = np.zeros(x.shape)
    grey[shown] = picture[rows, columns].mean(1)

    def blurred(metres: float) -> Floats:
        along_x, along_y = (smoothing(_CELLS, metres * _CELLS / np.ptp(span)) for span in (region.x, region.y))
        means: Floats = along_x @ grey @ along_y.T / np.maximum(along_x @ shown @ along_y.T, 1e-6)
        return means

    return np.where(shown, blurred(_DETAIL[0]) - blurred(_DETAIL[1]), np.nan)


def _likeness(one: Floats, other: Floats) -> float:
    """NaN where they share too little ground."""
    both = np.isfinite(one + other)
    spread = np.linalg.norm(one[both]) * np.linalg.norm(other[both])
    return float(one[both] @ other[both] / spread) if both.sum() >= _FEWEST_CELLS and spread > 1 else np.nan
