"""Where the points are, in metres: as they were typed, or from the aerial picture."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.recordings.manifest import Intersection, Region
from rise_ray.review.calibration.marks import Marks

_REGION = 40  # metres from a new region's centre to its sides: the paper's
_SHARPEST = 0.05  # metres: no aerial picture places a point better than this, however small its pixels
_APART = 20.0  # pixels across the points that tie a picture to coordinates: nearer ones give it no direction
_LOOSE = 1.0  # metres between a point's coordinates and its place on the tied picture that are worth a warning
_FURTHEST = 1000.0  # metres from the points' middle: beyond what a roadside camera shows of a mark
_OTHER_SCALE = 0.03  # share by which the tied picture's scale may differ from the one that was given
_OTHER_LEVEL = 1.0  # metres between the road's points and ground_z, beyond which that is replaced


@dataclass(frozen=True)
class Georeference:
    """x + iy = gain * (u - iv) + shift. A picture's v points down, and y must point up for z to."""

    gain: complex
    shift: complex

    def metres(self, pixels: Floats) -> Floats:
        places = self.gain * (pixels[..., 0] - 1j * pixels[..., 1]) + self.shift
        return np.stack([places.real, places.imag], -1)

    def pixels(self, points: Floats) -> Floats:
        places = (points[..., 0] + 1j * points[..., 1] - self.shift) / self.gain
        return np.stack([places.real, -places.imag], -1)


@dataclass
class World:
    level: float
    """Metres: the road's height."""
    aerial: Georeference | None = None
    own: bool = False
    """The coordinates are the aerial picture's own, from its centre: nothing ties them to any others."""
    points: dict[str, Floats] = field(default_factory=dict)
    """(3,) by point, for those that have a place."""
    deviations: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, site: Intersection, marks: Marks) -> Self:
        typed = {point: np.array(place.xy) for point, place in marks.places.items() if place.xy}
        heights = {point: place.z for point, place in marks.places.items() if place.z is not None}
        surveyed = [heights[point] for point in typed if point in heights]
        # Where only some have heights, those may be the ones on poles. A quarter up is the road in most surveys.
        world = cls(float(np.quantile(surveyed, 0.25)) if 2 * len(surveyed) > len(typed) else site.ground_z)
        typed = world._without_strays(marks, typed)
        world._place_aerial(marks, typed)
        for point in marks.names:
            if point in typed:
                xy, world.deviations[point] = typed[point], marks.places[point].deviation
            elif world.aerial and point in marks.spots:
                xy = world.aerial.metres(np.array(marks.spots[point]))
                world.deviations[point] = max(abs(world.aerial.gain), _SHARPEST)
            else:
                continue
            world.points[point] = np.r_[xy, heights.get(point, world.level)]
        return world

    def ground_z(self, site: Intersection) -> float:
        """The manifest's, unless the points are well above or below it."""
        return site.ground_z if abs(self.level - site.ground_z) < _OTHER_LEVEL else round(self.level, 2)

    def region(self, site: Intersection) -> Region | None:
        """The manifest's, unless it has none or no point is in it: then a square around the points."""
        if not self.points:
            return site.region
        xy = np.array(list(self.points.values()))[:, :2]
        if site.region:
            lowest, highest = np.transpose([site.region.x, site.region.y])
            if ((lowest <= xy) & (xy <= highest)).all(1).any():
                return site.region
        x, y = np.round(np.quantile(xy, [0.1, 0.9], axis=0, method="nearest").mean(0)).tolist()
        return Region(x=(x - _REGION, x + _REGION), y=(y - _REGION, y + _REGION))

    def _without_strays(self, marks: Marks, typed: dict[str, Floats]) -> dict[str, Floats]:
        """One digit that is dropped from a UTM coordinate would make all the other points one spot."""
        if len(typed) < 3:
            return typed
        middle = np.median(list(typed.values()), 0)
        near = {point: xy for point, xy in typed.items() if np.linalg.norm(xy - middle) < _FURTHEST}
        if strays := ", ".join(marks.names[point] for point in typed if point not in near):
            self.notes.append(
                f"These points' coordinates are over {_FURTHEST:,.0f} m from the others', and are not used: {strays}. "
                "Check their digits, and that they are metres."
            )
        return near

    def _place_aerial(self, marks: Marks, typed: dict[str, Floats]) -> None:
        ties = [point for point in typed if point in marks.spots]
        spots = np.array([marks.spots[point] for point in ties])
        if len(ties) > 1 and np.ptp(spots, axis=0).max() > _APART:
            self._tie(marks, ties, spots, np.array([typed[point] for point in ties]))
        elif typed and marks.spots.keys() - typed.keys():
            self.notes.append(
                "Some points have typed coordinates, and the aerial picture is not tied to those, so its points are "
                "not used. Give two points, far apart, both coordinates and a click on the picture."
            )
        elif marks.aerial and marks.scale and not typed:
            gain, (width, height) = marks.scale.metres_per_pixel, marks.aerial.size
            self.aerial, self.own = Georeference(gain, -gain * complex(width, -height) / 2), True

    def _tie(self, marks: Marks, ties: list[str], spots: Floats, typed: Floats) -> None:
        drawn, meant = spots @ (1, -1j), typed @ (1, 1j)
        gain = np.vdot(drawn - drawn.mean(), meant - meant.mean()) / np.var(drawn) / len(drawn)
        if not gain:
            return
        self.aerial = Georeference(complex(gain), complex(meant.mean() - gain * drawn.mean()))
        misses = np.linalg.norm(self.aerial.metres(spots) - typed, axis=1)
        if misses.max() > _LOOSE:
            self.notes.append(
                f"Point {marks.names[ties[misses.argmax()]]} is {misses.max():.1f} m from its coordinates on the "
                "aerial picture. Check it, and that x is east and y north."
            )
        elif marks.scale and abs(abs(gain) / marks.scale.metres_per_pixel - 1) > _OTHER_SCALE:
            self.notes.append(
                f"The typed coordinates give the aerial picture {abs(gain):.3g} m a pixel, and that is used in place "
                f"of its scale of {marks.scale.metres_per_pixel:.3g}."
            )
