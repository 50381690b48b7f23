"""Microscopic simulation of signalised traffic. Each agent keeps a speed from which it can stop behind any obstacle.

An agent needs clearance to cross the stop line, and then yields to all agents that were cleared before it. That
order is total, so the intersection cannot deadlock.

A position is an arc length along a route, in metres. MPS is metres per second, and MPS2 metres per second squared.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from rise_ray.formats.categories import VEHICLES
from rise_ray.simulation.agents import LANE_CHANGE_METRES, TIMESTEP_SECONDS, LaneChange, LateralWander, SimulatedAgent
from rise_ray.simulation.conflict_zones import ConflictZoneCache
from rise_ray.simulation.layout import LANE_WIDTH_METRES, IntersectionLayout, LaneKey, LaneRoute
from rise_ray.simulation.meshes import AGENT_TYPES, AgentType
from rise_ray.simulation.settings import SceneSettings

# Arrivals
_WARM_UP_SECONDS = 90.0  # Two signal cycles, and a pedestrian's walk to the crosswalk.
_END_PADDING_SECONDS = 1
_ARRIVALS_PER_LANE_PER_SECOND = {"motor": 0.065, "cycle": 0.025, "foot": 0.006}  # Half of the signals' capacity.
_STRAIGHT_ROUTE_WEIGHT = 2.0
_MAX_WANDER_METRES = {"motor": 0.3, "cycle": 0.25, "foot": 0.04}
_MAX_SWEPT_WIDTH_METRES = 2.8

# Car following
_COMFORTABLE_DECELERATION_MPS2 = 2.2
_REACTION_SECONDS = 0.8
_MOTOR_STANDSTILL_GAP_RANGE_METRES = (1.2, 3.0)
_OTHER_STANDSTILL_GAP_RANGE_METRES = (0.5, 1.0)
_STOP_LINE_GAP_FRACTION = 0.3  # Of the standstill gap.
_THROTTLE_GAIN_PER_STEP = 0.3
_STANDSTILL_SPEED_MPS = 0.1

# Hard braking
_MAX_DECELERATION_MPS2 = 7.0
_MIN_HARD_BRAKING_SPEED_MPS = 6
_MAX_HARD_BRAKING_SECONDS = 1.6
_HARD_BRAKING_MARGIN_METRES = 15  # Before the stop line and after the turn.

# Signals and right of way
_YELLOW_DECELERATION_MPS2 = 3.5
_CLEARANCE_MARGIN_METRES = 3
_CLEARANCE_MARGIN_MPS = 0.5
_CRITICAL_GAP_SECONDS = 4.5  # The time gap that a turning driver requires before traffic with priority.
_MIN_APPROACH_SPEED_MPS = 1.0
_MAX_RED_RUNNING_SECONDS = 4.0  # After the signal turns red.
_MIN_RED_RUNNING_SPEED_MPS = 4
_MAX_YELLOW_LEFT_TURN_DISTANCE_METRES = 2
_WALK_INTERVAL_SECONDS = 8.0  # Pedestrians start to cross only in this first part of the green.
_PRIORITY_RANKS = {"crossing": 0, "straight": 1, "right": 2, "left": 3}

# Lane changes
_LANE_CHANGE_PROBABILITY = 0.35
_ENTRY_LANE_CHANGE_RANGE_METRES = (15, 30)
_EXIT_LANE_CHANGE_OFFSET_METRES = 6  # From the end of the turn to the agent's rear, like the next one.
_MIN_EXIT_LANE_CHANGE_OFFSET_METRES = 5
_MIN_LANE_CHANGE_SPEED_MPS = 5
_MIN_LANE_CHANGE_GAP_METRES = 2


@dataclass(eq=False)
class _AgentController:
    """The driving or walking state of one agent."""

    agent: SimulatedAgent
    free_speed: float
    standstill_gap: float
    runs_red_light: bool
    hard_braking_position: float
    """Infinite if it will not brake hard."""
    lane_change_position: float
    """Infinite if it will not change lane."""
    speed: float = 0.0
    position: float = 0.0
    """Of the agent's front."""
    throttle: float = 0.0
    """The current fraction of its maximum acceleration."""
    remaining_braking_seconds: float = 0.0
    is_cleared: bool = False
    yield_constraints: "list[tuple[_AgentController, float, float]]" = field(default_factory=list)
    """Each is (other controller, own position to wait at, position that the other must reach)."""
    adjacent_lane: LaneKey | None = None
    """The lane beside its route that it changes from or to."""
    speed_limit: float = 0.0
    """The maximum safe speed in the current timestep."""

    @property
    def stop_line_distance(self) -> float:
        return self.agent.route.stop_position - self.position

    def limit_speed(self, gap: float, obstacle_speed: float = 0.0) -> None:
        """Lower `speed_limit` for an obstacle `gap` metres ahead that moves at `obstacle_speed`."""
        self.speed_limit = min(self.speed_limit, _compute_safe_speed(gap, obstacle_speed))

    def follow_leader(self, leader: "_AgentController", spacing: float) -> None:
        """Lower `speed_limit` for `leader`, whose front is `spacing` metres ahead of this agent's front."""
        self.limit_speed(spacing - leader.agent.size[0] - self.standstill_gap, leader.speed)


def _compute_safe_speed(gap: float, obstacle_speed: float) -> float:
    """Return the maximum speed that avoids an obstacle `gap` metres ahead if it brakes from `obstacle_speed`."""
    reaction_speed = _COMFORTABLE_DECELERATION_MPS2 * _REACTION_SECONDS
    discriminant = (
        reaction_speed * reaction_speed + obstacle_speed * obstacle_speed + 2 * _COMFORTABLE_DECELERATION_MPS2 * gap
    )
    return max(0.0, math.sqrt(max(0.0, discriminant)) - reaction_speed)


def simulate_traffic(
    layout: IntersectionLayout, settings: SceneSettings, rng: np.random.Generator
) -> list[SimulatedAgent]:
    """Return the agents that are present at any time from 0 to `settings.seconds`, in order of arrival."""
    simulator = _TrafficSimulator(layout, settings, rng)
    first_step = -round(_WARM_UP_SECONDS / TIMESTEP_SECONDS)
    end_step = math.ceil((settings.seconds + _END_PADDING_SECONDS) / TIMESTEP_SECONDS)
    for step in range(first_step, end_step):
        simulator.run_step(step * TIMESTEP_SECONDS)
    return [agent for agent in simulator.agents if agent.end_time > 0 and agent.start_time < settings.seconds]


class _TrafficSimulator:
    def __init__(self, layout: IntersectionLayout, settings: SceneSettings, rng: np.random.Generator) -> None:
        self.layout = layout
        self.settings = settings
        self.rng = rng
        self.routes_by_lane = layout.build_routes()
        self.conflict_zones = ConflictZoneCache()
        self.agents: list[SimulatedAgent] = []
        self.controllers: list[_AgentController] = []
        """Of the agents that are currently on the road."""
        self.occupants_by_lane: dict[LaneKey, list[tuple[float, _AgentController]]] = {}
        """(position, controller), from front to back. On an exit lane, positions are relative to the route's end."""
        self.arrival_sources = [
            (lane, agent_type)
            for lane in self.routes_by_lane
            for agent_type in AGENT_TYPES
            if agent_type.mode == lane[1]
        ]
        arrival_rates = [
            _ARRIVALS_PER_LANE_PER_SECOND[agent_type.mode]
            * agent_type.arrival_weight
            * (1 if agent_type.category in VEHICLES else settings.vulnerable)
            for _, agent_type in self.arrival_sources
        ]
        self.arrival_probabilities = np.array(arrival_rates) * settings.density * TIMESTEP_SECONDS

    def run_step(self, time: float) -> None:
        """Advance all agents from `time` by `TIMESTEP_SECONDS`."""
        self._update_lane_occupants()
        for index in np.flatnonzero(self.rng.random(len(self.arrival_probabilities)) < self.arrival_probabilities):
            self._spawn_agent(*self.arrival_sources[index], time)
        for controller in self.controllers:
            controller.speed_limit = math.inf
            if controller.position > controller.lane_change_position:
                self._try_lane_change(controller)
        self._update_clearances(time)
        for occupants in self.occupants_by_lane.values():
            for (leader_position, leader), (follower_position, follower) in pairwise(occupants):
                follower.follow_leader(leader, leader_position - follower_position)
        for controller in self.controllers:
            self._apply_intersection_limits(controller)
        for controller in self.controllers:
            _integrate_motion(controller)
        self.controllers = [
            controller for controller in self.controllers if controller.position < controller.agent.route.length
        ]

    def _update_lane_occupants(self) -> None:
        """Rebuild `occupants_by_lane`. An agent occupies both lanes until it completes a lane change."""
        self.occupants_by_lane = defaultdict(list)
        for controller in self.controllers:
            agent = controller.agent
            route = agent.route
            rear_position = controller.position - agent.size[0]
            is_change_incomplete = rear_position < agent.lane_change.start_position + LANE_CHANGE_METRES
            adjacent_lane = controller.adjacent_lane
            if rear_position < route.turn_start:
                self.occupants_by_lane[route.entry_lane].append((controller.position, controller))
                if adjacent_lane and is_change_incomplete:
                    self.occupants_by_lane[adjacent_lane].append((controller.position, controller))
            if controller.position > route.turn_end:
                changes_exit_lane = adjacent_lane is not None and adjacent_lane[2] < 0
                if is_change_incomplete or not changes_exit_lane:
                    self.occupants_by_lane[route.exit_lane].append((controller.position - route.length, controller))
                if adjacent_lane and changes_exit_lane:
                    self.occupants_by_lane[adjacent_lane].append((controller.position - route.length, controller))
        for occupants in self.occupants_by_lane.values():
            occupants.sort(key=lambda occupant: -occupant[0])

    def _spawn_agent(self, lane: LaneKey, agent_type: AgentType, time: float) -> None:
        """Add an agent of `agent_type` at the start of `lane`, unless the start is blocked."""
        controller = self._sample_controller(self._sample_route(lane), agent_type, time)
        controller.speed_limit = controller.free_speed
        occupants = self.occupants_by_lane[lane]
        if occupants:
            leader_position, leader = occupants[-1]
            controller.follow_leader(leader, leader_position)
        if controller.speed_limit > 0 and not any(position < other.agent.size[0] for position, other in occupants):
            controller.speed = controller.speed_limit
            self.agents.append(controller.agent)
            self.controllers.append(controller)
            occupants.append((0.0, controller))

    def _sample_controller(self, route: LaneRoute, agent_type: AgentType, time: float) -> _AgentController:
        """Sample the body and behaviour of an agent that starts `route` at `time`."""
        rng = self.rng
        size, mesh = agent_type.sample_body(rng)
        max_wander = min(_MAX_WANDER_METRES[agent_type.mode], (_MAX_SWEPT_WIDTH_METRES - size[1]) / 2)
        wander = LateralWander(
            mean=max_wander * rng.uniform(-0.6, 0.6),
            amplitude=max_wander * rng.uniform(0, 0.4),
            phase=rng.uniform(0, 2 * np.pi),
        )
        is_motor = agent_type.mode == "motor"
        probabilities = [self.settings.reckless, self.settings.reckless, _LANE_CHANGE_PROBABILITY]
        runs_red_light, brakes_hard, changes_lane = is_motor & (rng.random(3) < probabilities)
        gap_range = _MOTOR_STANDSTILL_GAP_RANGE_METRES if is_motor else _OTHER_STANDSTILL_GAP_RANGE_METRES
        controller = _AgentController(
            SimulatedAgent(agent_type, size, mesh, route, time, wander),
            free_speed=rng.uniform(*agent_type.free_speed_range),
            standstill_gap=rng.uniform(*gap_range),
            runs_red_light=bool(runs_red_light),
            hard_braking_position=math.inf,
            lane_change_position=math.inf,
        )
        if brakes_hard:
            controller.hard_braking_position = rng.uniform(
                route.stop_position - _HARD_BRAKING_MARGIN_METRES, route.turn_end + _HARD_BRAKING_MARGIN_METRES
            )
        if changes_lane:
            entry_position = rng.uniform(*_ENTRY_LANE_CHANGE_RANGE_METRES)
            exit_position = route.turn_end + size[0] + _EXIT_LANE_CHANGE_OFFSET_METRES
            controller.lane_change_position = float(rng.choice([entry_position, exit_position]))
        return controller

    def _sample_route(self, lane: LaneKey) -> LaneRoute:
        routes = self.routes_by_lane[lane]
        weights = np.array([_STRAIGHT_ROUTE_WEIGHT if route.movement == "straight" else 1.0 for route in routes])
        return routes[self.rng.choice(len(routes), p=weights / weights.sum())]

    def _try_lane_change(self, controller: _AgentController) -> None:
        """Start a change to a random adjacent lane if it is safe. Too near the stop line, postpone it to the exit."""
        agent = controller.agent
        route = agent.route
        length = agent.size[0]
        is_inbound = controller.position < route.stop_position
        if is_inbound and (controller.is_cleared or controller.stop_line_distance < LANE_CHANGE_METRES + length):
            controller.lane_change_position = route.turn_end + length + _EXIT_LANE_CHANGE_OFFSET_METRES
            return
        arm_name, mode, lane_number = route.entry_lane if is_inbound else route.exit_lane
        outward_step = 1 if self.rng.random() < 0.5 else -1
        if not is_inbound and controller.position < route.turn_end + length + _MIN_EXIT_LANE_CHANGE_OFFSET_METRES:
            return
        if not 1 <= abs(lane_number) + outward_step <= self.layout.lane_count:
            return
        target_lane = (arm_name, mode, lane_number + (outward_step if is_inbound else -outward_step))
        if controller.speed < _MIN_LANE_CHANGE_SPEED_MPS or not self._has_safe_gap(controller, target_lane, is_inbound):
            return
        controller.lane_change_position = math.inf
        if is_inbound:
            controller.adjacent_lane = route.entry_lane
            agent.route = self._sample_route(target_lane)
            agent.lane_change = LaneChange(controller.position, outward_step * LANE_WIDTH_METRES, 0.0)
        else:
            controller.adjacent_lane = target_lane
            agent.lane_change = LaneChange(controller.position, 0.0, -outward_step * LANE_WIDTH_METRES)
        self._update_lane_occupants()

    def _has_safe_gap(self, controller: _AgentController, target_lane: LaneKey, is_inbound: bool) -> bool:
        """Return whether `controller` fits among the agents that occupy `target_lane` or will exit through it."""
        position = controller.position if is_inbound else controller.position - controller.agent.route.length
        neighbours = self.occupants_by_lane[target_lane] + [
            (other.position - other.agent.route.length, other)
            for other in self.controllers
            if other.agent.route.exit_lane == target_lane
        ]
        for other_position, other in neighbours:
            leader = other if other_position > position else controller
            follower = controller if other_position > position else other
            gap = abs(other_position - position) - leader.agent.size[0] - follower.standstill_gap
            if (
                gap < _MIN_LANE_CHANGE_GAP_METRES
                or _compute_safe_speed(gap, leader.speed) < follower.speed
                or (is_inbound and follower.is_cleared)
            ):
                return False
        return True

    def _update_clearances(self, time: float) -> None:
        """Revoke the clearance of agents that must stop, and grant it to the first waiting agent of each lane."""
        candidates = []
        for lane, occupants in self.occupants_by_lane.items():
            if lane[2] < 0:
                continue
            is_blocked = False
            for _, controller in occupants:
                can_stop = controller.stop_line_distance > controller.speed**2 / (2 * _YELLOW_DECELERATION_MPS2)
                if controller.is_cleared and can_stop and (is_blocked or not self._may_proceed(controller, time)):
                    controller.is_cleared = False
                    controller.yield_constraints = []
                is_first_waiting = not (controller.is_cleared or is_blocked)
                if (
                    is_first_waiting
                    and lane == controller.agent.route.entry_lane
                    and self._may_proceed(controller, time)
                ):
                    candidates.append(controller)
                is_blocked = is_blocked or not controller.is_cleared
        candidates.sort(key=_get_priority_rank)
        for controller in candidates:
            approach_speed = _compute_safe_speed(controller.stop_line_distance - _CLEARANCE_MARGIN_METRES, 0)
            is_about_to_brake = approach_speed <= controller.speed + _CLEARANCE_MARGIN_MPS
            if is_about_to_brake and not any(self._has_priority(other, controller) for other in candidates):
                controller.yield_constraints = [
                    (other, own_zone[0], other_zone[1])
                    for other in self.controllers
                    if other.is_cleared
                    and (other_zone := self.conflict_zones.get_zone(other.agent, controller.agent))
                    and (own_zone := self.conflict_zones.get_zone(controller.agent, other.agent))
                ]
                controller.is_cleared = True

    def _may_proceed(self, controller: _AgentController, time: float) -> bool:
        """Return whether `controller` would cross the stop line, given its signal's state at `time`."""
        route = controller.agent.route
        state, elapsed = self.layout.signal_plan.get_state(route.phase, time)
        if state == "green":
            return route.movement != "crossing" or elapsed < _WALK_INTERVAL_SECONDS
        distance = controller.stop_line_distance
        if controller.runs_red_light and controller.speed > _MIN_RED_RUNNING_SPEED_MPS:
            return state == "yellow" or elapsed + distance / controller.speed < _MAX_RED_RUNNING_SECONDS
        return state == "yellow" and route.movement == "left" and distance < _MAX_YELLOW_LEFT_TURN_DISTANCE_METRES

    def _has_priority(self, other: _AgentController, controller: _AgentController) -> bool:
        """Return whether `other` must be cleared before `controller`."""
        return (
            not other.is_cleared
            and _get_priority_rank(other) < _get_priority_rank(controller)
            and other.stop_line_distance < _CRITICAL_GAP_SECONDS * max(other.speed, _MIN_APPROACH_SPEED_MPS)
            and self.conflict_zones.get_zone(controller.agent, other.agent) is not None
        )

    def _apply_intersection_limits(self, controller: _AgentController) -> None:
        """Lower `controller.speed_limit` for the turn, the stop line, conflict zones and the exit lane's last agent."""
        route = controller.agent.route
        if controller.position < route.turn_end:
            turn_distance = max(0.0, route.turn_start - controller.position)
            turn_limit = math.sqrt(route.max_turn_speed**2 + _COMFORTABLE_DECELERATION_MPS2 * turn_distance)
            controller.speed_limit = min(controller.speed_limit, turn_limit)
        if not controller.is_cleared:
            controller.limit_speed(controller.stop_line_distance - _STOP_LINE_GAP_FRACTION * controller.standstill_gap)
            return
        controller.yield_constraints = [
            (other, wait_position, release_position)
            for other, wait_position, release_position in controller.yield_constraints
            if other.is_cleared and other.position < release_position
        ]
        for other, wait_position, _ in controller.yield_constraints:
            if other.agent.route.entry_lane == route.entry_lane:
                controller.follow_leader(other, other.position - controller.position)
            else:
                controller.limit_speed(wait_position - controller.position)
        if controller.position <= route.turn_end and self.occupants_by_lane[route.exit_lane]:
            leader_position, leader = self.occupants_by_lane[route.exit_lane][-1]
            controller.follow_leader(leader, leader_position + route.length - controller.position)


def _get_priority_rank(controller: _AgentController) -> int:
    """A lower rank has the right of way."""
    return _PRIORITY_RANKS[controller.agent.route.movement]


def _integrate_motion(controller: _AgentController) -> None:
    """Update the speed and position of `controller` by one timestep, and extend its agent's trajectory."""
    if controller.position > controller.hard_braking_position and controller.speed > _MIN_HARD_BRAKING_SPEED_MPS:
        controller.hard_braking_position = math.inf
        controller.remaining_braking_seconds = min(_MAX_HARD_BRAKING_SECONDS, controller.speed / _MAX_DECELERATION_MPS2)
    controller.remaining_braking_seconds -= TIMESTEP_SECONDS
    controller.throttle += _THROTTLE_GAIN_PER_STEP * (1 - controller.throttle)
    if controller.remaining_braking_seconds > 0 or controller.speed_limit <= _STANDSTILL_SPEED_MPS:
        target_speed = 0.0
    else:
        free_road_factor = 1 - (controller.speed / controller.free_speed) ** 3
        acceleration = controller.throttle * controller.agent.agent_type.max_acceleration * free_road_factor
        target_speed = min(controller.speed + acceleration * TIMESTEP_SECONDS, controller.speed_limit)
    speed = max(target_speed, controller.speed - _MAX_DECELERATION_MPS2 * TIMESTEP_SECONDS)
    if speed < controller.speed:
        controller.throttle = 0.0
    controller.speed = speed
    controller.position += speed * TIMESTEP_SECONDS
    controller.agent.front_positions.append(controller.position)
