"""Simulated road users, and their poses at any time. A position is an arc length along a route, in metres."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from rise_ray.arrays import Columns, Floats, Ints
from rise_ray.simulation.layout import LaneRoute
from rise_ray.simulation.meshes import AgentType, BlockMesh, Dimensions

TIMESTEP_SECONDS = 0.2
LANE_CHANGE_METRES = 24.0
_AXLE_OFFSET_FRACTIONS = np.array([0.17, 0.8])  # Of the length, behind the front. These two points follow the route.
_WANDER_METRES_PER_RADIAN = 9.0
_FINITE_DIFFERENCE_SECONDS = 0.02


def compute_axle_positions(front_positions: Floats, length: float) -> Floats:
    """Return the (..., 2) positions of the front and rear axles of a body that is `length` metres long."""
    axle_positions: Floats = front_positions[..., None] - _AXLE_OFFSET_FRACTIONS * length
    return axle_positions


def compute_pose_from_axles(axle_points: Floats, length: float) -> tuple[Floats, Floats]:
    """Return the centre (..., 2) and yaw (...) of a body of `length` metres, from its `axle_points` (..., 2, 2)."""
    heading = axle_points[..., 0, :] - axle_points[..., 1, :]
    heading /= np.linalg.norm(heading, axis=-1, keepdims=True)
    centre = axle_points[..., 0, :] - (0.5 - _AXLE_OFFSET_FRACTIONS[0]) * length * heading
    return centre, np.arctan2(heading[..., 1], heading[..., 0])


class LateralWander(NamedTuple):
    """A sinusoidal offset to the left of the lane's centre, in metres. `phase` is in radians."""

    mean: float
    amplitude: float
    phase: float


class LaneChange(NamedTuple):
    """A transition between two offsets to the left of the route, in metres."""

    start_position: float
    initial_offset: float
    final_offset: float


_NO_LANE_CHANGE = LaneChange(0.0, 0.0, 0.0)


@dataclass(eq=False)
class SimulatedAgent:
    agent_type: AgentType
    size: Dimensions
    mesh: BlockMesh
    route: LaneRoute
    start_time: float
    """In seconds."""
    wander: LateralWander
    lane_change: LaneChange = _NO_LANE_CHANGE
    front_positions: list[float] = field(default_factory=lambda: [0.0])
    """Its trajectory: one position every `TIMESTEP_SECONDS` from `start_time`."""

    @property
    def end_time(self) -> float:
        return self.start_time + TIMESTEP_SECONDS * (len(self.front_positions) - 1)

    @cached_property
    def _position_interpolator(self) -> PchipInterpolator:
        times = self.start_time + TIMESTEP_SECONDS * np.arange(len(self.front_positions))
        return PchipInterpolator(times, self.front_positions)

    def interpolate_poses(self, times: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the centres (..., 2), yaws and front positions at `times`. The trajectory must be complete."""
        length = self.size[0]
        front_positions = self._position_interpolator(times)
        positions = compute_axle_positions(front_positions, length)
        tangents = self.route.interpolate_points(positions + 0.5) - self.route.interpolate_points(positions - 0.5)
        start_position, initial_offset, final_offset = self.lane_change
        progress = np.clip((positions - start_position) / LANE_CHANGE_METRES, 0, 1)
        left_offsets = initial_offset + (final_offset - initial_offset) * progress**2 * (3 - 2 * progress)
        wander_angles = positions / _WANDER_METRES_PER_RADIAN + self.wander.phase
        left_offsets += self.wander.mean + self.wander.amplitude * np.sin(wander_angles)
        axle_points = self.route.interpolate_points(positions) + left_offsets[..., None] * tangents[..., ::-1] * (-1, 1)
        return *compute_pose_from_axles(axle_points, length), front_positions


@dataclass(frozen=True, kw_only=True)
class AgentPoses(Columns):
    """One row per agent and frame. Units are metres, radians and seconds."""

    agent_index: Ints
    frame: Ints
    centre: Floats
    """(rows, 2)."""
    yaw: Floats
    speed: Floats
    front_position: Floats


def compute_agent_poses(agents: Sequence[SimulatedAgent], frame_times: Floats, time_offset: float = 0.0) -> AgentPoses:
    """Return the poses of the `agents` present at `frame_times`, evaluated `time_offset` seconds later.

    The rows are sorted by agent, then frame.
    """
    tables = [
        AgentPoses(
            agent_index=np.empty(0, int),
            frame=np.empty(0, int),
            centre=np.empty((0, 2)),
            yaw=np.empty(0),
            speed=np.empty(0),
            front_position=np.empty(0),
        )
    ]
    time_deltas = np.array([[-_FINITE_DIFFERENCE_SECONDS], [0], [_FINITE_DIFFERENCE_SECONDS]])
    for agent_index, agent in enumerate(agents):
        frames = np.arange(*np.searchsorted(frame_times, (agent.start_time, agent.end_time)))
        centres, yaws, front_positions = agent.interpolate_poses(frame_times[frames] + time_offset + time_deltas)
        tables.append(
            AgentPoses(
                agent_index=np.full(len(frames), agent_index),
                frame=frames,
                centre=centres[1],
                yaw=yaws[1],
                speed=np.linalg.norm(centres[2] - centres[0], axis=-1) / (2 * _FINITE_DIFFERENCE_SECONDS),
                front_position=front_positions[1],
            )
        )
    return AgentPoses.concat(tables)
