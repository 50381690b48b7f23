"""The arms, signal plan and routes of an intersection with right-hand traffic.

Coordinates are in metres, with the intersection's centre at the origin.
"""

from dataclasses import dataclass
from itertools import product
from string import ascii_lowercase
from typing import Literal, Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rise_ray.arrays import Floats
from rise_ray.formats.priors import Movement, SignalState
from rise_ray.simulation.settings import LayoutName, SceneSettings

LANE_WIDTH_METRES = 3.4
CYCLE_LANE_WIDTH_METRES = 1.8
PAVEMENT_WIDTH_METRES = 3.6
CROSSWALK_WIDTH_METRES = 3.2
ARM_LENGTH_METRES = 80.0  # From the centre to where vehicles enter and leave: twice the tracked region's extent.
_PEDESTRIAN_ARM_LENGTH_METRES = 56.0  # Just beyond the tracked region's corners.
_CROSSWALK_SETBACK_METRES = 0.5
_STOP_LINE_SETBACK_METRES = 1.5
_KERB_WAITING_GAP_METRES = 0.2
_FOOTPATH_COUNT = 4  # Parallel paths on a pavement or a crosswalk.
_FOOTPATH_SMOOTHING_METRES = 0.4
_FOOTPATH_TRIM_POINTS = 4  # Smoothing distorts this many points at each end.
_POINT_SPACING_METRES = 0.25
_BEZIER_POINT_COUNT = 65
_MAX_LATERAL_ACCELERATION_MPS2 = 2.4
_MIN_CURVATURE_PER_METRE = 1e-3
_MAX_STRAIGHT_TURN_DEGREES = 30
_TOTAL_GREEN_RANGE_SECONDS = (28, 44)
_YELLOW_SECONDS = 3.0
_ALL_RED_SECONDS = 2.0
_ARMS_BY_LAYOUT: dict[LayoutName, tuple[tuple[float, int], ...]] = {
    # Each arm is (anticlockwise angle in degrees, signal phase).
    "crossroads": ((0, 0), (90, 1), (180, 0), (270, 1)),
    "skewed": ((0, 0), (70, 1), (180, 0), (255, 1)),
    "tee": ((0, 0), (90, 1), (180, 0)),
    "wye": ((0, 0), (115, 1), (235, 2)),
}

TravelMode = Literal["motor", "cycle", "foot"]
LaneKey = tuple[str, TravelMode, int]
"""(arm name, mode, lane number). Numbers count from the centre line: 1, 2, ... inbound and -1, -2, ... outbound."""


@dataclass(frozen=True)
class IntersectionArm:
    name: str
    """Also the name of its signal group."""
    angle: float
    """The direction away from the centre, in radians."""
    phase: int
    crosswalk_distance: float
    """From the centre to the crosswalk's inner edge, in metres."""

    @property
    def stop_line_distance(self) -> float:
        return self.crosswalk_distance + CROSSWALK_WIDTH_METRES + _STOP_LINE_SETBACK_METRES

    @property
    def direction(self) -> Floats:
        """The (2,) unit vector away from the centre."""
        return self.to_world(1, 0)

    def to_world(self, distance: float | Floats, lateral_offset: float | Floats) -> Floats:
        """Return the (..., 2) points `distance` metres along the arm and `lateral_offset` towards its inbound lanes."""
        cos = np.cos(self.angle)
        sin = np.sin(self.angle)
        return np.stack([distance * cos - lateral_offset * sin, distance * sin + lateral_offset * cos], -1)

    def get_rectangle(self, near: float, far: float, first_offset: float, second_offset: float) -> Floats:
        """Return the (4, 2) corners between the distances `near` and `far` and the two lateral offsets, in metres."""
        return self.to_world(
            np.array([near, far, far, near]), np.array([first_offset, first_offset, second_offset, second_offset])
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class LaneRoute:
    """A path from an entry lane to an exit lane. A position on it is the arc length from its start, in metres."""

    points: Floats
    """(points, 2), evenly spaced."""
    length: float
    movement: Movement | Literal["crossing"]
    phase: int
    entry_lane: LaneKey
    exit_lane: LaneKey
    stop_position: float
    """Where an agent waits for the signal."""
    turn_start: float
    """The position at which it leaves `entry_lane`."""
    turn_end: float
    """The position at which it joins `exit_lane`."""
    max_turn_speed: float
    """In metres per second."""

    def interpolate_points(self, positions: Floats) -> Floats:
        """Return the (..., 2) points at `positions`, extrapolating linearly beyond both ends."""
        fractional_indices = positions / self.length * (len(self.points) - 1)
        indices = np.clip(fractional_indices.astype(int), 0, len(self.points) - 2)
        starts = self.points[indices]
        points: Floats = starts + (self.points[indices + 1] - starts) * (fractional_indices - indices)[..., None]
        return points


@dataclass(frozen=True)
class SignalPlan:
    """A fixed-time plan. Each phase's green is followed by a yellow and an all-red interval."""

    green_seconds: tuple[float, ...]
    """By phase."""
    offset_seconds: float
    """A time at which phase 0 turns green."""

    @property
    def cycle_seconds(self) -> float:
        return sum(self.green_seconds) + len(self.green_seconds) * (_YELLOW_SECONDS + _ALL_RED_SECONDS)

    def get_state(self, phase: int, time: float) -> tuple[SignalState, float]:
        """Return the state of `phase` at `time`, and the seconds since that state began."""
        elapsed = (
            time - self.offset_seconds - sum(self.green_seconds[:phase]) - phase * (_YELLOW_SECONDS + _ALL_RED_SECONDS)
        ) % self.cycle_seconds
        green_seconds = self.green_seconds[phase]
        if elapsed < green_seconds:
            return "green", elapsed
        if elapsed < green_seconds + _YELLOW_SECONDS:
            return "yellow", elapsed - green_seconds
        return "red", elapsed - green_seconds - _YELLOW_SECONDS

    def get_change_times(self, start_time: float, end_time: float) -> Floats:
        """Return the times in seconds, strictly between `start_time` and `end_time`, at which any signal changes."""
        times_in_cycle = np.cumsum([(green, _YELLOW_SECONDS, _ALL_RED_SECONDS) for green in self.green_seconds])
        cycle_indices = np.arange(
            (start_time - self.offset_seconds) // self.cycle_seconds - 1,
            (end_time - self.offset_seconds) // self.cycle_seconds + 1,
        )
        times: Floats = (self.offset_seconds + self.cycle_seconds * cycle_indices[:, None] + times_in_cycle).ravel()
        return times[(times > start_time) & (times < end_time)]


@dataclass(frozen=True, eq=False)
class IntersectionLayout:
    arms: tuple[IntersectionArm, ...]
    """In anticlockwise order."""
    lane_count: int
    """Motor lanes per direction."""
    signal_plan: SignalPlan
    gradient: Floats
    """(2,): the ground's rise over run along x and y."""

    @classmethod
    def sample_layout(cls, settings: SceneSettings, rng: np.random.Generator) -> Self:
        """Build `settings.layout` with a random orientation, signal timing and slope direction."""
        angles_degrees, phases = zip(*_ARMS_BY_LAYOUT[settings.layout], strict=True)
        angles = np.radians(angles_degrees) + rng.uniform(0, 2 * np.pi)
        angles_to_next = np.diff(angles, append=angles[0] + 2 * np.pi)
        angles_to_nearest = np.minimum(angles_to_next, np.roll(angles_to_next, 1))
        half_width = settings.lanes * LANE_WIDTH_METRES + CYCLE_LANE_WIDTH_METRES + PAVEMENT_WIDTH_METRES
        crosswalk_distances = half_width / np.tan(angles_to_nearest / 2) + _CROSSWALK_SETBACK_METRES
        arms = tuple(
            IntersectionArm(ascii_lowercase[index], float(angles[index]), phase, float(crosswalk_distances[index]))
            for index, phase in enumerate(phases)
        )
        phase_count = len(set(phases))
        green_seconds = tuple(np.round(rng.uniform(*_TOTAL_GREEN_RANGE_SECONDS, phase_count) / phase_count).tolist())
        slope_angle = rng.uniform(0, 2 * np.pi)
        gradient = settings.slope * np.array([np.cos(slope_angle), np.sin(slope_angle)])
        signal_plan = SignalPlan(green_seconds, offset_seconds=float(rng.integers(60)) + 0.25)
        return cls(arms, settings.lanes, signal_plan, gradient)

    @property
    def kerb_offset(self) -> float:
        """From an arm's centre line to its kerb, in metres."""
        return self.lane_count * LANE_WIDTH_METRES + CYCLE_LANE_WIDTH_METRES

    def get_corner(self, arm_index: int, setback: float) -> Floats:
        """Return the (2,) point between arm `arm_index` and the next that is `setback` metres behind both kerbs."""
        arm = self.arms[arm_index % len(self.arms)]
        next_arm = self.arms[(arm_index + 1) % len(self.arms)]
        half_angle = (next_arm.angle - arm.angle) % (2 * np.pi) / 2
        lateral_offset = self.kerb_offset + setback
        return arm.to_world(lateral_offset / np.tan(half_angle), lateral_offset)

    def add_ground_height(self, points: Floats) -> Floats:
        """Convert the z of `points` (..., 3) from height above the ground to height above the origin."""
        world_points = points.copy()
        world_points[..., 2] += points[..., 0] * self.gradient[0] + points[..., 1] * self.gradient[1]
        return world_points

    def build_routes(self) -> dict[LaneKey, list[LaneRoute]]:
        """Return every permitted route, by entry lane."""
        routes_by_lane: dict[LaneKey, list[LaneRoute]] = {}
        for arm in self.arms:
            exit_arms = {_classify_movement(arm, other): other for other in self.arms if other is not arm}
            has_straight = "straight" in exit_arms
            routes = [self._build_pedestrian_route(arm, index) for index in range(_FOOTPATH_COUNT)]
            routes += [
                self._build_vehicle_route(arm, exit_arm, "cycle", 1)
                for movement, exit_arm in exit_arms.items()
                if movement != "left" or not has_straight
            ]
            for lane_number, movement in product(range(1, self.lane_count + 1), exit_arms):
                if self._is_movement_permitted(lane_number, movement, has_straight):
                    routes.append(self._build_vehicle_route(arm, exit_arms[movement], "motor", lane_number))
            for route in routes:
                routes_by_lane.setdefault(route.entry_lane, []).append(route)
        return routes_by_lane

    def _is_movement_permitted(self, lane_number: int, movement: Movement, has_straight: bool) -> bool:
        if movement == "right":
            return lane_number == self.lane_count or (lane_number > 1 and not has_straight)
        return movement == "straight" or lane_number == 1

    def _build_vehicle_route(
        self, entry_arm: IntersectionArm, exit_arm: IntersectionArm, mode: TravelMode, lane_number: int
    ) -> LaneRoute:
        if mode == "motor":
            lateral_offset = (lane_number - 0.5) * LANE_WIDTH_METRES
        else:
            lateral_offset = self.kerb_offset - CYCLE_LANE_WIDTH_METRES / 2
        turn_points = build_turn_curve(entry_arm, exit_arm, lateral_offset)
        segments = np.diff(turn_points, axis=0)
        segment_lengths = np.hypot(*segments.T)
        curvatures = np.abs(np.diff(np.unwrap(np.arctan2(segments[:, 1], segments[:, 0])))) / segment_lengths[1:]
        max_curvature = max(curvatures.max(), _MIN_CURVATURE_PER_METRE)
        first_point = entry_arm.to_world(ARM_LENGTH_METRES, lateral_offset)
        last_point = exit_arm.to_world(ARM_LENGTH_METRES, -lateral_offset)
        points, length = _resample_polyline(np.vstack([first_point, turn_points, last_point]))
        turn_start = ARM_LENGTH_METRES - entry_arm.crosswalk_distance
        return LaneRoute(
            points=points,
            length=length,
            movement=_classify_movement(entry_arm, exit_arm),
            phase=entry_arm.phase,
            entry_lane=(entry_arm.name, mode, lane_number),
            exit_lane=(exit_arm.name, mode, -lane_number),
            stop_position=ARM_LENGTH_METRES - entry_arm.stop_line_distance,
            turn_start=turn_start,
            turn_end=turn_start + float(segment_lengths.sum()),
            max_turn_speed=float(np.sqrt(_MAX_LATERAL_ACCELERATION_MPS2 / max_curvature)),
        )

    def _build_pedestrian_route(self, arm: IntersectionArm, footpath_index: int) -> LaneRoute:
        """Build a route inwards along one pavement of `arm`, across its crosswalk, and outwards along the other.

        The footpaths are nested so that none intersect, and their direction alternates with `footpath_index`.
        """
        spacing = CROSSWALK_WIDTH_METRES / _FOOTPATH_COUNT
        crossing_distance = arm.crosswalk_distance + CROSSWALK_WIDTH_METRES - (footpath_index + 0.5) * spacing
        lateral_offset = self.kerb_offset + (footpath_index + 1) * spacing
        corners = arm.get_rectangle(_PEDESTRIAN_ARM_LENGTH_METRES, crossing_distance, lateral_offset, -lateral_offset)
        points, _ = _resample_polyline(corners if footpath_index % 2 else corners[::-1])
        points = gaussian_filter1d(points, _FOOTPATH_SMOOTHING_METRES / _POINT_SPACING_METRES, axis=0, mode="nearest")
        points, length = _resample_polyline(points[_FOOTPATH_TRIM_POINTS:-_FOOTPATH_TRIM_POINTS])
        stop_position = length / 2 - self.kerb_offset - _KERB_WAITING_GAP_METRES
        return LaneRoute(
            points=points,
            length=length,
            movement="crossing",
            phase=(arm.phase + 1) % len(self.signal_plan.green_seconds),
            entry_lane=(arm.name, "foot", footpath_index + 1),
            exit_lane=(arm.name, "foot", -footpath_index - 1),
            stop_position=stop_position,
            turn_start=stop_position,
            turn_end=length - stop_position,
            max_turn_speed=np.inf,
        )


def build_turn_curve(entry_arm: IntersectionArm, exit_arm: IntersectionArm, lateral_offset: float) -> Floats:
    """Return (points, 2) on a cubic Bezier curve from the crosswalk of `entry_arm` to that of `exit_arm`.

    It is tangent to both arms, `lateral_offset` metres right of their centre lines. If symmetric, it is nearly an arc.
    """
    start = entry_arm.to_world(entry_arm.crosswalk_distance, lateral_offset)
    end = exit_arm.to_world(exit_arm.crosswalk_distance, -lateral_offset)
    start_direction = -entry_arm.direction
    end_direction = exit_arm.direction
    turn_angle = np.arccos(np.clip(start_direction @ end_direction, -1, 1))
    control_distance = np.linalg.norm(end - start) / (3 * np.cos(turn_angle / 4) ** 2)
    first_control = start + control_distance * start_direction
    second_control = end - control_distance * end_direction
    t = np.linspace(0, 1, _BEZIER_POINT_COUNT)[:, None]
    points: Floats = (
        (1 - t) ** 3 * start + 3 * t * (1 - t) * ((1 - t) * first_control + t * second_control) + t**3 * end
    )
    return points


def _classify_movement(entry_arm: IntersectionArm, exit_arm: IntersectionArm) -> Movement:
    turn_degrees = np.degrees(exit_arm.angle - entry_arm.angle) % 360 - 180
    if abs(turn_degrees) < _MAX_STRAIGHT_TURN_DEGREES:
        return "straight"
    return "left" if turn_degrees > 0 else "right"


def _resample_polyline(points: Floats) -> tuple[Floats, float]:
    """Return `points` (n, 2) resampled at about `_POINT_SPACING_METRES`, and the polyline's length in metres."""
    positions = np.r_[0, np.cumsum(np.hypot(*np.diff(points, axis=0).T))]
    length = float(positions[-1])
    even_positions = np.linspace(0, length, round(length / _POINT_SPACING_METRES) + 1)
    return np.column_stack([np.interp(even_positions, positions, column) for column in points.T]), length
