import numpy as np
import pytest
import shapely

from rise_ray.simulation.agents import TIMESTEP_SECONDS, compute_agent_poses
from rise_ray.simulation.settings import SceneSettings
from rise_ray.simulation.world import SimulatedWorld

FPS = 5
GRAVITY_MPS2 = 9.81
LAYOUT_LANES_DENSITY = [("crossroads", 2, 1), ("skewed", 3, 2), ("tee", 1, 2), ("wye", 2, 3)]


def simulate_world(**settings):
    return SimulatedWorld.from_settings(SceneSettings(**{"seconds": 120, "fps": FPS} | settings))


@pytest.fixture(scope="module", params=LAYOUT_LANES_DENSITY, ids=str)
def world(request):
    layout, lanes, density = request.param
    return simulate_world(layout=layout, lanes=lanes, density=density, reckless=0.3, seed=lanes)


def count_red_light_violations(world):
    count = 0
    for agent in world.agents:
        step = np.searchsorted(agent.front_positions, agent.route.stop_position + 0.5)
        if agent.agent_type.mode == "motor" and step < len(agent.front_positions):
            crossing_time = agent.start_time + TIMESTEP_SECONDS * step
            state, elapsed_seconds = world.layout.signal_plan.get_state(agent.route.phase, crossing_time)
            count += state == "red" and elapsed_seconds > 1
    return count


def count_hard_braking_agents(world):
    return sum(np.diff(agent.front_positions, 2).min(initial=0) / TIMESTEP_SECONDS**2 < -6 for agent in world.agents)


def test_agent_footprints_never_intersect(world):
    poses = compute_agent_poses(world.agents, world.frame_times)
    sizes = np.array([agent.size for agent in world.agents])[poses.agent_index]
    corners = (sizes[:, :1] * [1, 1, -1, -1] + 1j * sizes[:, 1:2] * [1, -1, -1, 1]) / 2
    corners *= np.exp(1j * poses.yaw)[:, None]
    # Shifting each frame by 1 km lets one query check all frames.
    corners += (poses.centre @ [1, 1j] + 1000 * poses.frame)[:, None]
    footprints = shapely.polygons(np.stack([corners.real, corners.imag], -1))
    first_indices, second_indices = shapely.STRtree(footprints).query(footprints, "intersects")
    assert len(footprints) > 10_000
    assert (first_indices == second_indices).all()


def test_traffic_queues_without_deadlock(world):
    poses = compute_agent_poses(world.agents, world.frame_times)
    assert 0.05 < (poses.speed < 0.1).mean() < 0.7
    assert sum(agent.agent_type.mode == "motor" and 60 < agent.end_time < 120 for agent in world.agents) > 5


def test_agents_move_along_heading_with_bounded_acceleration(world):
    poses = compute_agent_poses(world.agents, world.frame_times)
    is_same_agent = np.diff(poses.agent_index) == 0
    displacements = np.diff(poses.centre @ [1, 1j])[is_same_agent]
    slip_angles = np.abs(np.angle(displacements * np.exp(-1j * poses.yaw[1:][is_same_agent])))
    is_moving = np.abs(displacements) > 0.2
    assert np.percentile(slip_angles[is_moving], 95) < 0.2
    assert np.abs(np.diff(poses.speed)[is_same_agent]).max() * FPS < GRAVITY_MPS2


def test_route_turn_angle_matches_movement(world):
    for route in (route for routes in world.layout.build_routes().values() for route in routes):
        first_segment, last_segment = np.diff(route.points @ [1, 1j])[[0, -1]]
        turn_degrees = np.degrees(np.angle(last_segment / first_segment))
        is_consistent = {
            "left": 30 < turn_degrees < 130,
            "right": -130 < turn_degrees < -30,
            "straight": abs(turn_degrees) < 30,
            "crossing": abs(turn_degrees) > 179,
        }
        assert is_consistent[route.movement]


def test_reckless_setting_controls_red_light_violations_and_hard_braking():
    careful_world = simulate_world(reckless=0, seconds=200)
    reckless_world = simulate_world(reckless=1, seconds=200)
    assert count_red_light_violations(careful_world) == 0 < count_red_light_violations(reckless_world)
    assert count_hard_braking_agents(reckless_world) > 40 > 4 * count_hard_braking_agents(careful_world)


@pytest.fixture(scope="module")
def agents():
    return simulate_world(seconds=200).agents


def test_traffic_includes_all_categories_and_lane_changes(agents):
    categories = {agent.agent_type.category for agent in agents}
    assert categories == {"car", "truck", "bus", "motorcycle", "bicycle", "pedestrian"}
    assert sum(agent.lane_change.start_position > 0 for agent in agents) > 10


def test_mesh_extents_equal_agent_size(agents):
    for agent in agents:
        length, width, height = agent.size
        corners = agent.mesh.corners.reshape(-1, 3)
        assert corners.max(0)[1:] == pytest.approx((width / 2, height))
        if agent.agent_type.mode != "foot":
            assert (corners[:, 0].min(), corners[:, 0].max()) == pytest.approx((-length / 2, length / 2))
