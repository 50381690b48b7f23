"""Dynamic questions about a vehicle on its way to the stop line."""

from collections.abc import Iterator

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.formats.questions import Box
from rise_ray.qa.declaration import Fact, question_type
from rise_ray.qa.geometry import fronts
from rise_ray.qa.moments import END, FUTURE, NOW, RoadUser
from rise_ray.qa.road import NO_LANE, LaneShape
from rise_ray.qa.scenes import Scene

OVER_LINE = 1.0  # metres: drivers who stop overshoot the line by less
_PLACE_ERROR = 0.6  # metres, along the lane
_NEAR_LINE = 35.0  # metres: 3 s at town speed
_IN_LANE = 0.7  # metres from a lane's edges to a centre that is surely in it
_OUTCOMES = ("it will be past the line", "it will still be rolling towards the line", "it will have stopped short")


def _in_lanes(scene: Scene) -> Iterator[tuple[Box, RoadUser, LaneShape]]:
    """The motor vehicles that are moving in a lane."""
    for ref, user in scene.users(future=True):
        motor = user.category not in ("pedestrian", "bicycle")
        settled = NO_LANE not in user.lanes[NOW - round(scene.caution.scale) : NOW + 1]
        if motor and settled and scene.caution.above(user.speed[NOW], 1.0, 0.5):
            yield ref, user, scene.moment.road.lanes[user.lanes[NOW]]


def _approaching(scene: Scene) -> Iterator[tuple[Box, RoadUser, LaneShape, Floats]]:
    """With the metres (20,) by which each one's front is over the line."""
    for ref, user, lane in _in_lanes(scene):
        over = -lane.to_line(fronts(user.footprints))
        if lane.enters and scene.caution.below(over[NOW], 0, 1.0) and scene.caution.above(over[NOW], -_NEAR_LINE, 2):
            yield ref, user, lane, over


@question_type(
    scope="dynamic",
    options=("no", "yes"),
    wordings=(
        "Will the road user at {0} change lanes in the next 3 s?",
        "Within 3 s of the last frame, does the road user at {0} move into a neighbouring lane?",
        "Is the road user at {0} about to switch to another lane of its road, within 3 s?",
    ),
)
def lane_change(scene: Scene) -> Iterator[Fact]:
    """Compares its lane now with its last lane on this arm. Abstains where it straddles an edge at either time."""
    lanes = scene.moment.road.lanes
    for ref, user, lane in _in_lanes(scene):
        beside = [i for i, other in enumerate(lanes) if (other.arm, other.enters) == (lane.arm, lane.enters)]
        last = np.flatnonzero(np.isin(user.lanes, beside))[-1]
        if len(beside) > 1 and scene.caution.above(last, NOW, 4):
            depth = min(lanes[user.lanes[frame]].depth(user.footprints[[frame], :2])[0] for frame in (NOW, last))
            if scene.caution.above(depth, 0, _IN_LANE + scene.view.slip):
                yield Fact([ref], "no" if user.lanes[last] == user.lanes[NOW] else "yes")


@question_type(
    scope="dynamic",
    options=_OUTCOMES,
    wordings=(
        "The road user at {0} is approaching its stop line. What will be true in 3 s?",
        "Where will the road user at {0} be, relative to its stop line, 3 s after the last frame?",
        "Will the road user at {0} stop before its stop line? Say how things stand in 3 s.",
    ),
)
def stop_at_line(scene: Scene) -> Iterator[Fact]:
    for ref, user, _, over in _approaching(scene):
        short = scene.caution.band(user.speed[END], [1.0], 0.5, (_OUTCOMES[2], _OUTCOMES[1]))
        yield Fact([ref], scene.caution.band(over[END], [OVER_LINE], _PLACE_ERROR, (short, _OUTCOMES[0])))


@question_type(
    scope="dynamic",
    options=("no", "yes"),
    wordings=(
        "Will the road user at {0} cross its stop line on red in the next 3 s?",
        "Within 3 s of the last frame, does the road user at {0} run a red light?",
        "Is the road user at {0} about to enter the junction against a red signal, within 3 s?",
    ),
)
def red_running(scene: Scene) -> Iterator[Fact]:
    """Asked only where the signal is or turns red. Abstains where it changes as the vehicle crosses."""
    slack = round(scene.caution.scale)
    for ref, _, lane, over in _approaching(scene):
        states = scene.moment.signal(lane.signal) if lane.signal else np.array([""])
        if "red" not in states[FUTURE]:
            continue
        crosses = scene.caution.band(over[END], [OVER_LINE], _PLACE_ERROR, (False, True))
        if crosses is False:
            yield Fact([ref], "no")
        elif crosses:
            reaches, passes = np.argmax(over > -_PLACE_ERROR * slack), np.argmax(over > _PLACE_ERROR * slack)
            during = set(states[reaches - slack : passes + 1].tolist())
            if "" not in during and (during == {"red"} or "red" not in during):
                yield Fact([ref], "yes" if "red" in during else "no")


TYPES = [lane_change, stop_at_line, red_running]
