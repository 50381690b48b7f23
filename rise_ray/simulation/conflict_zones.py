"""Finds where the areas that two agents sweep through an intersection overlap."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import shapely

from rise_ray.arrays import Floats
from rise_ray.formats.tracks import UNIT_CUBOID
from rise_ray.simulation.agents import SimulatedAgent, compute_axle_positions, compute_pose_from_axles
from rise_ray.simulation.layout import LaneRoute
from rise_ray.simulation.meshes import Interval

_FOOTPRINT_SPACING_METRES = 0.7  # At most the length of the shortest envelope, so that footprints leave no gaps.
_EXIT_MARGIN_METRES = 5  # Extends a vehicle's swept area past the exit arm's crosswalk.
_ENVELOPES_METRES = {
    # (length, width) bounds on the footprints of each mode's agents, including their lateral wander.
    "foot": ((0.8, 0.7),),
    "cycle": ((2.0, 1.3),),
    "motor": ((6.0, 2.8), (12.4, 3.0)),
}

_SweepKey = tuple[LaneRoute, tuple[float, float]]
"""A route and an envelope."""


class _SweptArea(NamedTuple):
    front_positions: Floats
    """From the stop line until the intersection is cleared, in metres along the route."""
    footprints: Any
    """One polygon per position."""
    union: Any


@dataclass
class ConflictZoneCache:
    _swept_areas: dict[_SweepKey, _SweptArea] = field(default_factory=dict)
    _zones: dict[tuple[_SweepKey, _SweepKey], Interval | None] = field(default_factory=dict)

    def get_zone(self, agent: SimulatedAgent, other: SimulatedAgent) -> Interval | None:
        """Return the range of front positions at which `agent` overlaps the area that `other` sweeps, if any."""
        key = _get_sweep_key(agent), _get_sweep_key(other)
        if key not in self._zones:
            area, other_area = map(self._get_swept_area, key)
            positions = area.front_positions[shapely.intersects(other_area.union, area.footprints)]
            self._zones[key] = (
                (positions[0] - _FOOTPRINT_SPACING_METRES, positions[-1] + _FOOTPRINT_SPACING_METRES)
                if len(positions)
                else None
            )
        return self._zones[key]

    def _get_swept_area(self, key: _SweepKey) -> _SweptArea:
        if key not in self._swept_areas:
            route, (length, width) = key
            self._swept_areas[key] = _compute_swept_area(route, length, width)
        return self._swept_areas[key]


def _compute_swept_area(route: LaneRoute, length: float, width: float) -> _SweptArea:
    end_position = route.turn_end + length + (0 if route.movement == "crossing" else _EXIT_MARGIN_METRES)
    positions = np.arange(route.stop_position, end_position, _FOOTPRINT_SPACING_METRES)
    centres, yaws = compute_pose_from_axles(route.interpolate_points(compute_axle_positions(positions, length)), length)
    corners = (UNIT_CUBOID[:4, 0] * length + 1j * UNIT_CUBOID[:4, 1] * width) * np.exp(1j * yaws)[:, None]
    footprints = shapely.polygons(np.stack([corners.real, corners.imag], -1) + centres[:, None])
    union = shapely.union_all(footprints)
    shapely.prepare(union)
    return _SweptArea(positions, footprints, union)


def _get_sweep_key(agent: SimulatedAgent) -> _SweepKey:
    envelopes = _ENVELOPES_METRES[agent.agent_type.mode]
    return agent.route, next(envelope for envelope in envelopes if agent.size[0] <= envelope[0])
