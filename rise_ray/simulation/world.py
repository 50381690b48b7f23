"""The simulated world that the cameras observe: the road, its static objects and its agents."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from rise_ray.arrays import Floats, Ints, ranges
from rise_ray.simulation.agents import AgentPoses, SimulatedAgent, compute_agent_poses
from rise_ray.simulation.layout import IntersectionLayout
from rise_ray.simulation.meshes import BlockMesh
from rise_ray.simulation.rig import MountedCamera
from rise_ray.simulation.settings import SceneSettings
from rise_ray.simulation.static_objects import StaticObjects
from rise_ray.simulation.traffic import simulate_traffic

_STRIDE_METRES = 1.4  # Two steps.
_FULL_SWING_SPEED_MPS = 1
_CULLING_RADIUS_METRES = 10.0  # Bounds an agent's mesh and shadow, from its centre.
_SHADOW_LENGTH_RANGE = (0.4, 0.9)  # Per unit of height.
_SHADOW_HEIGHT_SCALE = 0.002  # Non-zero, so that shadow blocks have valid face normals.


class RandomStream(IntEnum):
    """Independent streams, so that changing the cameras or the mask errors does not change the traffic."""

    ENVIRONMENT = 0
    TRAFFIC = 1
    CAMERAS = 2
    MASK_ERRORS = 3


def create_rng(settings: SceneSettings, stream: RandomStream, *substreams: int) -> np.random.Generator:
    return np.random.default_rng([settings.seed, stream.value, *substreams])


@dataclass(frozen=True, eq=False)
class SimulatedWorld:
    layout: IntersectionLayout
    static_objects: StaticObjects
    agents: list[SimulatedAgent]
    frame_times: Floats
    """(frames,) in seconds."""
    shadow_vector: Floats
    """(2,): the horizontal offset of a point's shadow per metre of its height."""

    @classmethod
    def from_settings(cls, settings: SceneSettings) -> Self:
        """Sample the environment and simulate the traffic that `settings` describes."""
        rng = create_rng(settings, RandomStream.ENVIRONMENT)
        layout = IntersectionLayout.sample_layout(settings, rng)
        shadow = rng.uniform(*_SHADOW_LENGTH_RANGE) * np.exp(2j * np.pi * rng.random())
        has_occluders = settings.occluders != "none"
        return cls(
            layout=layout,
            static_objects=StaticObjects.sample_objects(layout, rng) if has_occluders else StaticObjects([], []),
            agents=simulate_traffic(layout, settings, create_rng(settings, RandomStream.TRAFFIC)),
            frame_times=np.arange(settings.frame_count) / settings.fps,
            shadow_vector=np.array([shadow.real, shadow.imag]),
        )

    def iter_frame_poses(self, camera: MountedCamera) -> Iterator[AgentPoses]:
        """Yield, for each frame, the poses of the agents in or near the field of view of `camera`."""
        poses = compute_agent_poses(self.agents, self.frame_times, camera.time_offset)
        is_near_view = np.zeros(len(poses), bool)
        for offset in _CULLING_RADIUS_METRES * np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)]):
            points = self.layout.add_ground_height(np.c_[poses.centre + offset, np.ones(len(poses))])
            is_near_view |= camera.true_calibration.project(points)[1]
        poses = poses[np.flatnonzero(is_near_view)[np.argsort(poses.frame[is_near_view], kind="stable")]]
        for start, stop in pairwise(np.searchsorted(poses.frame, np.arange(len(self.frame_times) + 1))):
            yield poses[start:stop]

    def transform_agent_meshes(self, poses: AgentPoses) -> tuple[Floats, Ints, Ints]:
        """Animate the agents' meshes and move them to `poses`.

        Returns the corners (blocks, 8, 3), with z as the height above the ground, each block's row in `poses`, and
        each block's row in `combined_mesh`.
        """
        block_counts = np.diff(self._mesh_offsets)[poses.agent_index]
        pose_rows = np.repeat(np.arange(len(poses)), block_counts)
        mesh_rows = ranges(self._mesh_offsets[poses.agent_index], block_counts)
        corners = self.combined_mesh.corners[mesh_rows]
        swing_scales = np.minimum(poses.speed / _FULL_SWING_SPEED_MPS, 1)
        swings = np.sin(2 * np.pi * poses.front_position / _STRIDE_METRES) * swing_scales
        corners[:, :4, 0] += (self.combined_mesh.swing_amplitudes[mesh_rows] * swings[pose_rows])[:, None]
        cos = np.cos(poses.yaw)[pose_rows, None]
        sin = np.sin(poses.yaw)[pose_rows, None]
        centres = poses.centre[pose_rows]
        world_x = cos * corners[..., 0] - sin * corners[..., 1] + centres[:, :1]
        world_y = sin * corners[..., 0] + cos * corners[..., 1] + centres[:, 1:]
        corners[..., 0] = world_x
        corners[..., 1] = world_y
        return corners, pose_rows, mesh_rows

    def project_shadows(self, corners: Floats) -> Floats:
        """Project `corners` (blocks, 8, 3) onto the ground along the sun's direction."""
        projection = np.array([[1, 0, 0], [0, 1, 0], [*self.shadow_vector, _SHADOW_HEIGHT_SCALE]])
        shadow_corners: Floats = corners @ projection
        return shadow_corners

    @cached_property
    def combined_mesh(self) -> BlockMesh:
        """The concatenated meshes of `agents`."""
        if not self.agents:
            return BlockMesh(corners=np.empty((0, 8, 3)), colours=np.empty((0, 6, 3)), swing_amplitudes=np.empty(0))
        return BlockMesh.concat([agent.mesh for agent in self.agents])

    @cached_property
    def _mesh_offsets(self) -> Ints:
        """(agents + 1,): the first row of each agent in `combined_mesh`, followed by its length."""
        return np.cumsum([0, *(len(agent.mesh) for agent in self.agents)])
