"""An intersection's priors as geometry: which lane a point is in, and how far it is from the stop line."""

from typing import Self

import numpy as np
import shapely

from rise_ray.arrays import Floats, Ints
from rise_ray.formats.priors import Lane, Layout, Priors
from rise_ray.qa.lanelet import read_lanelet_map
from rise_ray.recordings.manifest import Intersection

NO_LANE = -1
_BESIDE = 3.0  # metres: a cycle lane's width and a little


class LaneShape:
    def __init__(self, lane: Lane) -> None:
        self.arm, self.movements, self.signal = lane.arm, lane.movements, lane.signal
        self.enters = bool(lane.movements)
        self.left, self.right = shapely.LineString(lane.left), shapely.LineString(lane.right)
        self.outline = shapely.make_valid(shapely.Polygon([*lane.left, *reversed(lane.right)]))
        self.length: float = min(self.left.length, self.right.length)
        self._edges: dict[float, Floats] = {}

    def edges(self, before: float) -> Floats:
        """(2, 2) metres: the points of the left and the right edge that lie `before` metres from the lane's end."""
        if before not in self._edges:
            points = [edge.interpolate(max(edge.length - before, 0)) for edge in (self.left, self.right)]
            self._edges[before] = shapely.get_coordinates(points)
        return self._edges[before]

    def to_line(self, points: Floats) -> Floats:
        """Metres from points (..., 2) to the straight line through the lane's end. Negative beyond it."""
        left, right = np.array(self.left.coords[-1]), np.array(self.right.coords[-1])
        across = (left - right) / np.linalg.norm(left - right)
        found: Floats = (left - points) @ np.array([across[1], -across[0]])
        return found

    def depth(self, points: Floats) -> Floats:
        """Metres from points (n, 2) to the nearer edge."""
        spots = shapely.points(points)
        found: Floats = np.minimum(shapely.distance(spots, self.left), shapely.distance(spots, self.right))
        return found

    def yaw(self, points: Floats) -> Floats:
        """The direction of travel beside points (n, 2)."""
        along = np.clip(shapely.line_locate_point(self.left, shapely.points(points)), 0.5, self.left.length - 0.5)
        behind, ahead = (shapely.get_coordinates(self.left.interpolate(along + step)) for step in (-0.5, 0.5))
        found: Floats = np.arctan2(*(ahead - behind).T[::-1])
        return found


class Road:
    def __init__(self, priors: Priors) -> None:
        self.priors = priors
        self.lanes = [LaneShape(lane) for lane in priors.lanes]

    @classmethod
    def of(cls, intersection: Intersection) -> Self:
        """Empty where the manifest names no priors."""
        if intersection.priors is None:
            return cls(Priors())
        if intersection.priors.lower().endswith((".osm", ".osm.gz")):
            return cls(read_lanelet_map(intersection.priors, intersection.map_origin))
        return cls(Priors.read(intersection.priors))

    @property
    def layout(self) -> Layout | None:
        arms = len({lane.arm for lane in self.lanes})
        implied: dict[int, Layout] = {3: "t-junction", 4: "crossroads", 5: "multi-arm"}
        return self.priors.layout or implied.get(min(arms, 5))

    def lanes_at(self, points: Floats) -> Ints:
        """The index of the lane under each of the points (..., 2), or `NO_LANE`."""
        found = np.full(points.shape[:-1], NO_LANE)
        for index, lane in enumerate(self.lanes):
            found[shapely.contains_xy(lane.outline, points[..., 0], points[..., 1])] = index
        return found

    def lane_beside(self, point: Floats, enters: bool) -> LaneShape | None:
        """The nearest entering or leaving lane, if the point is level with it and close by."""
        spot = shapely.Point(point)
        lane = min(self.lanes, key=lambda lane: lane.outline.distance(spot))
        level = 0 < lane.right.project(spot, normalized=True) < 1
        return lane if lane.enters == enters and level and lane.outline.distance(spot) < _BESIDE else None
