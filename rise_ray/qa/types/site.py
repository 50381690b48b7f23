"""Static questions about the junction itself, from its priors."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.formats.questions import Box
from rise_ray.qa.declaration import Fact, ordered, question_type
from rise_ray.qa.geometry import as_box, bounds
from rise_ray.qa.road import LaneShape, Road
from rise_ray.qa.scenes import Scene
from rise_ray.qa.views import Landmark, View

_LAYOUTS = {
    "crossroads": "a crossroads, with four arms",
    "t-junction": "a junction with three arms",
    "roundabout": "a roundabout",
    "multi-arm": "a junction with five arms or more",
}
_COUNTS = ("one", "two", "three or more")
_MOVEMENTS = {
    ("left",): "turning left only",
    ("straight",): "going straight only",
    ("right",): "turning right only",
    ("left", "straight"): "turning left or going straight",
    ("right", "straight"): "turning right or going straight",
    ("left", "right"): "turning left or right",
    ("left", "right", "straight"): "turning either way or going straight",
}
_STATES = ("red", "yellow", "green")
_MARKER_AT = 4.0  # metres before the stop line, about where arrows are painted
_MARKER = 0.35  # lane widths from a marker's centre to its sides: its corners stay in the lane
_NARROWEST = 24.0  # grid units across a lane that can be marked
_STEADY = 4.0  # times the priors' play in the image that a ref's shorter side must be
_VIEWS = 16  # whose lanes stay projected: a recording's clips go through its views in turn
_EDGE_LENGTH = 10.0  # metres: the wordings of lane_edges name it


@question_type(
    scope="static",
    fixed=True,
    options=tuple(_LAYOUTS.values()),
    shown=2,
    wordings=("What kind of junction is this?", "Which layout does this junction have?", "What does the camera watch?"),
)
def layout(scene: Scene) -> Iterator[Fact]:
    if found := scene.moment.road.layout:
        yield Fact((), _LAYOUTS[found])


@question_type(
    scope="static",
    fixed=True,
    options=_COUNTS,
    credit=ordered(_COUNTS),
    wordings=(
        "How many lanes for motor traffic enter the junction at {0}?",
        "Count the motor lanes that lead into the junction at {0}.",
        "The approach at {0} has how many entering lanes, cycle lanes aside?",
    ),
)
def lane_count(scene: Scene) -> Iterator[Fact]:
    """Abstains unless the end of every lane of the approach is in plain view."""
    for ends, box, play in _approaches(scene.view, scene.moment.road):
        if all(map(scene.shows, ends)) and scene.caution.above(min(box[2:] - box[:2]), 0, _STEADY * play):
            yield Fact([as_box(box)], _COUNTS[min(len(ends), 3) - 1])


@lru_cache(_VIEWS)
def _approaches(view: View, road: Road) -> list[tuple[list[Landmark], Floats, float]]:
    """For each arm: the ends of its entering lanes, a box around them, and that box's play."""
    entering, found = [lane for lane in road.lanes if lane.enters], []
    for arm in sorted({lane.arm for lane in entering}):
        lanes = [lane for lane in entering if lane.arm == arm]
        corners = np.vstack([lane.edges(before) for lane in lanes for before in (0, _MARKER_AT)])
        ends = [view.segment(lane.edges(0)) for lane in lanes]
        found.append((ends, bounds(view.project(corners)), view.play(corners[0])))
    return found


@lru_cache(_VIEWS)
def _markers(view: View, road: Road) -> list[tuple[LaneShape, Landmark, Box, float, float]]:
    """For each entering lane in the image: a line across it, its marker, its width and the least that will do."""
    found = []
    for lane in road.lanes:
        if lane.enters and len((line := view.segment(across := lane.edges(_MARKER_AT))).in_image):
            left, right, centre, ahead = view.project(np.vstack([across, across.mean(0), lane.edges(0).mean(0)]))
            (dx, dy), (x, y) = ahead - centre, left - right
            if np.isfinite(width := abs(x * dy - y * dx) / np.hypot(dx, dy)):
                marker = as_box(np.r_[centre - _MARKER * width, centre + _MARKER * width])
                least = max(_NARROWEST, _STEADY * view.play(across[0]) / (2 * _MARKER))
                found.append((lane, line, marker, width, least))
    return found


def _marked_lanes(scene: Scene) -> Iterator[tuple[Box, LaneShape]]:
    """The entering lanes that are wide enough in the image for a small box to mark them, and free of traffic there."""
    for lane, line, marker, width, least in _markers(scene.view, scene.moment.road):
        if scene.caution.above(width, 0, least) and scene.shows(line):
            yield marker, lane


@question_type(
    scope="static",
    fixed=True,
    options=tuple(_MOVEMENTS.values()),
    shown=2,
    wordings=(
        "What does the lane under {0} permit at the junction?",
        "Which movements are allowed from the lane marked by {0}?",
        "What is the lane at {0} meant for?",
    ),
)
def lane_movement(scene: Scene) -> Iterator[Fact]:
    for marker, lane in _marked_lanes(scene):
        yield Fact([marker], _MOVEMENTS[tuple(sorted(set(lane.movements)))])


@question_type(
    scope="static",
    fixed=True,
    format="lines",
    wordings=(
        "Give both edges of the lane under {0}, over the last 10 m before its stop line.",
        "Trace the left and right edge of the lane marked by {0}, from its stop line to 10 m before it.",
        "Where do the two edges of the lane at {0} run, in the 10 m that lead up to its stop line?",
    ),
)
def lane_edges(scene: Scene) -> Iterator[Fact]:
    for marker, lane in _marked_lanes(scene):
        edges = [scene.view.segment(ends) for ends in np.stack([lane.edges(_EDGE_LENGTH), lane.edges(0)], 1)]
        if lane.length >= _EDGE_LENGTH and all(map(scene.shows, edges)):
            yield Fact([marker], sorted(as_box(edge.shape) for edge in edges))


@question_type(
    scope="static",
    fixed=True,
    format="lines",
    wordings=(
        "Find every stop line whose middle lies in {0}.",
        "Give the two ends of each stop line that is centred in {0}.",
        "Which stop lines have their midpoints in the area {0}?",
    ),
)
def stop_lines(scene: Scene) -> Iterator[Fact]:
    return (Fact([area], lines) for area, lines in scene.landmark_areas(scene.view.stop_lines))


@question_type(
    scope="static",
    fixed=True,
    format="boxes",
    wordings=(
        "Find every crosswalk whose box is centred in {0}.",
        "Box each pedestrian crossing that has its centre in {0}.",
        "Which crosswalks are centred in the area {0}?",
    ),
)
def crosswalks(scene: Scene) -> Iterator[Fact]:
    return (Fact([area], boxes) for area, boxes in scene.landmark_areas(scene.view.crosswalks))


@question_type(
    scope="static",
    fixed=True,
    format="boxes",
    wordings=(
        "Find every traffic signal head in {0} that faces the camera.",
        "Box each traffic light in {0} whose lamps can be seen.",
        "Which traffic signal heads in the area {0} show their lamps to the camera?",
    ),
)
def signal_heads(scene: Scene) -> Iterator[Fact]:
    return (Fact([area], boxes) for area, boxes in scene.landmark_areas(scene.view.signal_heads))


@question_type(
    scope="static",
    options=_STATES,
    wordings=(
        "What does the signal at {0} show in the first frame?",
        "In the first frame, which lamp of the traffic light at {0} is lit?",
        "Which colour is the signal at {0} as the clip starts?",
    ),
)
def signal_state(scene: Scene) -> Iterator[Fact]:
    """Abstains just before a change, as the log's clock and the camera's may differ."""
    for head in filter(scene.shows, scene.view.signal_heads):
        first, second = scene.moment.signal(head.group)[:2].tolist()
        before = scene.moment.signals(head.group, np.array([scene.moment.start - 0.2]))[0] or first
        if first and (before == first == second or not scene.caution.scale):
            yield Fact([as_box(head.shape)], first)


@question_type(
    scope="static",
    oracle="model",
    options=("dry and clear", "dry and overcast", "rainy or wet", "snowy", "foggy"),
    shown=2,
    wordings=("What is the weather like?", "Which weather does the first frame show?", "How are the conditions?"),
)
def weather(scene: Scene) -> Iterator[Fact]:
    yield Fact((), None)


@question_type(
    scope="static",
    oracle="model",
    options=("daylight", "dusk or dawn", "night"),
    shown=2,
    wordings=("What is the light like?", "In what light was this filmed?", "Which time of day does the light suggest?"),
)
def light(scene: Scene) -> Iterator[Fact]:
    yield Fact((), None)


TYPES = [
    layout,
    lane_count,
    lane_movement,
    lane_edges,
    stop_lines,
    crosswalks,
    signal_heads,
    signal_state,
    weather,
    light,
]
