"""What never changes in one view: where the priors lie in its image, and where road users can be searched for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from rise_ray.arrays import Bools, Floats
from rise_ray.formats.priors import ViewPriors
from rise_ray.formats.questions import GRID
from rise_ray.formats.rigs import Rig
from rise_ray.qa.geometry import bounds
from rise_ray.qa.road import Road
from rise_ray.recordings.calibration import MIN_DETAIL
from rise_ray.recordings.manifest import Camera, Intersection
from rise_ray.recordings.occluders import read_occluders

AREAS = np.array(
    [
        np.round(np.array([x, y, x + 2, y + 2]) * GRID / (2 * across))
        for across in (1, 2, 3, 4, 6)
        for y in range(2 * across - 1)
        for x in range(2 * across - 1)
    ]
)
"""The search areas of "find all" questions, largest first. They are the same in every clip, so they hint at nothing."""

_PROBES = 12  # points along a marking at which it is tested. An area's side has half as many.
_CENTRE_HEIGHT = 0.7  # metres: what the centre of a low car's box shows
_STRAIGHT = 8.0  # grid units by which a lens may bend a line that is given as one segment
_FACING = np.cos(np.radians([55, 100]))  # a head's lamps show clearly within the first angle, and not beyond the second
_SHOWN = 0.7  # share of a marking that static occluders must leave free
_MIN_HEAD = 5.0  # pixels across: a narrower head has no lamps to see
_MIN_MARKING = 30.0  # pixels, end to end
_MOST_SLIP = 0.5  # metres: a marking that may be further off is not asked about
_FLATTEST_BOX = 12.0  # grid units: a thinner box cannot be matched at IoU 0.5


@dataclass(frozen=True)
class Landmark:
    """A marking or a signal head in the image. Coordinates are on the grid."""

    shape: Floats
    """(4,): its box, or its two ends."""
    probes: Floats
    """(n, 2): points all over it. NaN where the lens cannot show them."""
    plain: bool
    """Whole, large enough and unambiguous, unless something stands before it."""
    group: str = ""

    @cached_property
    def in_image(self) -> Floats:
        return self.probes[((self.probes >= 0) & (self.probes <= GRID)).all(-1)]


class View:
    def __init__(self, intersection: Intersection, camera: Camera, rig: Rig | None, road: Road) -> None:
        self.camera, self._region, self._road = camera, intersection.region, road
        self._rig = rig if rig and camera.id in rig.cameras else None
        self.calibration = self._rig.calibration(camera) if self._rig else None
        self.to_grid = GRID / np.array(camera.image_size)
        """(2,) grid units a pixel."""
        self._drawn = road.priors.views.get(camera.id, ViewPriors())
        self._segments: dict[bytes, Landmark] = {}
        self.slip = _slip(intersection, self._rig) if self._rig else 0.0
        """Metres by which the priors may lie beside where the rig puts them."""

    def project(self, points: Floats) -> Floats:
        """Grid points of world points (..., 3), or of points (..., 2) on the ground. All NaN without calibration."""
        if self.calibration is None or self._rig is None:
            return np.full((*points.shape[:-1], 2), np.nan)
        if points.shape[-1] == 2:
            points = np.concatenate([points, self._rig.ground.height(points[..., :1], points[..., 1:])], -1)
        found: Floats = (self.calibration.project(points)[0] + 0.5) * self.to_grid
        return found

    def shows(self, points: Floats) -> Bools:
        """Whether grid points (n, 2) lie in the image, with no static occluder or private polygon before them."""
        shown = np.asarray(((points >= 0) & (points < GRID)).all(-1))
        if self.camera.private:
            shown &= ~shapely.contains_xy(self._private, points)
        if self._occluders is not None:
            x, y = (points[shown] / self.to_grid).astype(int).T
            shown[shown] = ~self._occluders[y, x]
        return shown

    def blanked(self, boxes: Floats) -> Floats:
        """Square grid units of each box (..., 4) that lie in private polygons. NaN for a box of NaN."""
        return np.asarray(shapely.area(shapely.intersection(shapely.box(*np.moveaxis(boxes, -1, 0)), self._private)))

    @cached_property
    def searchable(self) -> Bools:
        """Which of `AREAS` show tracked ground alone. Elsewhere a road user may have no mask at all."""
        if self.calibration is None or self._rig is None or self._region is None:
            return np.ones(len(AREAS), bool)
        steps = np.linspace(0, 1, _PROBES // 2)
        lattice = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
        pixels = (AREAS[:, None, :2] + lattice * (AREAS[:, None, 2:] - AREAS[:, None, :2])) / self.to_grid
        level = float(self._rig.ground.height(*np.array(self._region.centre))) + _CENTRE_HEIGHT
        distinct, which = np.unique(np.round(pixels[..., 0] + 1j * pixels[..., 1]), return_inverse=True)
        places = self.calibration.on_plane(np.column_stack([distinct.real, distinct.imag]), level)
        lowest, highest = np.array([self._region.x, self._region.y]).T
        inside = ((places[..., :2] >= lowest) & (places[..., :2] <= highest)).all(-1)
        detail = self.calibration.intrinsics[0, 0] / np.linalg.norm(places - self.calibration.centre, axis=-1)
        return np.asarray((inside & (detail >= MIN_DETAIL))[which.reshape(len(AREAS), -1)].all(1))

    def play(self, place: Floats) -> float:
        """Grid units by which `slip` may move a point (2,) of the ground in the image."""
        ends = self.project(place + self.slip * np.array([(0, 0), (1, 0), (0, 1)]))
        return float(np.abs(ends[1:] - ends[0]).max())

    def segment(self, ends: Floats) -> Landmark:
        """A straight line between two points (2, 2) on the ground."""
        if (key := ends.tobytes()) not in self._segments:
            found = self._segment(self.project(_between(ends)))
            self._segments[key] = found if self.slip < _MOST_SLIP else replace(found, plain=False)
        return self._segments[key]

    @cached_property
    def stop_lines(self) -> list[Landmark]:
        if self._drawn.stop_lines is not None:
            return [self._segment(_between(np.array(ends)) * self.to_grid) for ends in self._drawn.stop_lines]
        return [self.segment(np.array(ends)) for ends in self._road.priors.stop_lines]

    @cached_property
    def crosswalks(self) -> list[Landmark]:
        if self._drawn.crosswalks is not None:
            return [self._crosswalk(_around(np.array(drawn)) * self.to_grid, True) for drawn in self._drawn.crosswalks]
        outlines = [self.project(_around(np.array(corners))) for corners in self._road.priors.crosswalks]
        return [self._crosswalk(probes, self.slip < _MOST_SLIP) for probes in outlines]

    @cached_property
    def signal_heads(self) -> list[Landmark]:
        """Those that do not face away."""
        if self._drawn.signal_regions is not None:
            return [
                self._head(np.reshape(region.box, (2, 2)) * self.to_grid, region.group, sure=True)
                for region in self._drawn.signal_regions
            ]
        if self.calibration is None:
            return []
        heads = []
        for head in self._road.priors.signal_heads:
            facing = head.turned_to(self.calibration.centre)
            if facing > _FACING[1]:
                # A box still holds its head when it is a third of its seen width off, and `slip` is only a usual error.
                sure = facing > _FACING[0] and self.slip < facing * head.size[0] / 4
                heads.append(self._head(self.project(head.face), head.group, sure))
        return heads

    @cached_property
    def _occluders(self) -> Bools | None:
        return self._rig.occluders(self.camera) if self._rig else read_occluders(self.camera)

    @cached_property
    def _private(self) -> shapely.Geometry:
        outlines = [shapely.Polygon((np.array(polygon) + 0.5) * self.to_grid) for polygon in self.camera.private]
        return shapely.union_all(shapely.make_valid(outlines))

    def _segment(self, probes: Floats) -> Landmark:
        ends = probes[[0, -1]]
        (dx, dy), (x, y) = ends[1] - ends[0], (probes - ends[0]).T
        straight = np.abs(x * dy - y * dx).max() <= _STRAIGHT * np.hypot(dx, dy)
        long = np.linalg.norm((dx, dy) / self.to_grid) >= _MIN_MARKING
        plain = bool(straight and long and _inside(probes) and self.shows(probes).mean() > _SHOWN)
        return Landmark(ends.ravel(), probes, plain)

    def _crosswalk(self, probes: Floats, sure: bool) -> Landmark:
        box = bounds(probes)
        thick = min(box[2:] - box[:2]) >= _FLATTEST_BOX
        return Landmark(box, probes, bool(sure and thick and _inside(probes) and self.shows(probes).mean() > _SHOWN))

    def _head(self, corners: Floats, group: str, sure: bool) -> Landmark:
        """A head may be marked as an occluder itself, so it counts as hidden only if both of its sides are too."""
        box = bounds(corners)
        large = min((box[2:] - box[:2]) / self.to_grid) >= _MIN_HEAD
        probes, aside = _between(box.reshape(2, 2)), np.array([1.5 * min(box[2:] - box[:2]), 0])
        free = self.shows(probes).mean() > 0.5 or self.shows(np.vstack([probes - aside, probes + aside])).mean() > 0.3
        is_redacted = self.camera.private and shapely.contains_xy(self._private, probes).any()
        return Landmark(box, probes, bool(sure and large and free and not is_redacted and _inside(corners)), group)


def _slip(intersection: Intersection, rig: Rig) -> float:
    """Refinement makes the cameras agree with each other, but keeps the mean of their errors against the map."""
    x, y = rig.ground.origin
    given = [(camera.id, camera.world_to_camera) for camera in intersection.cameras if camera.id in rig.cameras]
    changes = np.array([np.array(pose) - rig.cameras[name].world_to_camera for name, pose in given])
    moves = np.linalg.norm(changes @ (x, y, intersection.ground_z, 1), axis=1)
    return float(np.median(moves) / np.sqrt(len(moves)))


def _inside(points: Floats) -> bool:
    return bool(((points >= 0) & (points <= GRID)).all())


def _between(ends: Floats) -> Floats:
    return np.linspace(ends[0], ends[1], _PROBES)


def _around(corners: Floats) -> Floats:
    return np.linspace(corners, np.roll(corners, -1, 0), _PROBES).reshape(-1, 2)
