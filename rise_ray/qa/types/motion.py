"""Dynamic questions about one road user's own motion."""

import math
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from rise_ray.formats.questions import FUTURE_KEY_FRAMES
from rise_ray.qa.declaration import Fact, ordered, question_type
from rise_ray.qa.geometry import area, as_box, centres, wrapped
from rise_ray.qa.moments import END, FUTURE, NOW, PAST, STANDING, Caution, RoadUser
from rise_ray.qa.scenes import Scene

_SPEED_ERROR = 0.35  # metres a second: twice a firm track's usual error
_KMH = 3.6
_STATES = ("standing still", "moving")
_SPEEDS = ("under 15 km/h", "15 to 30 km/h", "over 30 km/h")
_CHANGES = ("slow down by over 5 km/h", "keep about the same speed", "speed up by over 5 km/h")
_HEADINGS = ("away from the camera", "across, to the left", "towards the camera", "across, to the right")
_DIRECTIONS = ("to the right", "downwards", "to the left", "upwards")
_TURNS = ("turn right", "go straight", "turn left")
_STAYS = "stay stopped"
_TRAVELS = ("under 10 m", "10 to 25 m", "over 25 m")


def _moves(caution: Caution, user: RoadUser) -> bool:
    return caution.above(user.speed[NOW], STANDING, _SPEED_ERROR)


def _quarter(caution: Caution, angle: float, labels: tuple[str, str, str, str]) -> str | None:
    """The label of the quarter turn that holds an angle from -pi to pi. The first label's is centred on 0."""
    return caution.band(math.degrees(angle), (-135, -45, 45, 135), 12, [labels[turn] for turn in (2, 3, 0, 1, 2)])


@question_type(
    scope="dynamic",
    options=_STATES,
    wordings=(
        "Is the road user at {0} moving or standing still in these frames?",
        "What is the state of motion of the road user at {0}?",
        "Over the frames shown, what is the road user at {0} doing?",
    ),
)
def motion_state(scene: Scene) -> Iterator[Fact]:
    """Without calibration it goes by how far the box shifts, in units of its own size."""
    for ref, user in scene.users(future=False):
        yield Fact([ref], scene.caution.band(fmean(user.speed[PAST]), [STANDING], _SPEED_ERROR, _STATES))
    for sighting in scene.sightings:
        if sighting.user is None and sighting.clear[PAST].all():
            first, last = sighting.boxes[[0, NOW]]
            # Both sides must shift: a passing occluder moves only one.
            shifts = np.abs(last - first).reshape(2, 2) / math.sqrt(area(first))
            if scene.caution.above(shifts.min(0).max(), 0.08, 0.07):
                yield Fact([sighting.ref], "moving")
            elif scene.caution.below(shifts.max(), 0.08, 0.04) or not scene.caution.scale:
                yield Fact([sighting.ref], "standing still")


@question_type(
    scope="dynamic",
    options=_DIRECTIONS,
    wordings=(
        "In which direction does the road user at {0} mostly move across the picture?",
        "Over the frames shown, which way does the box of the road user at {0} mainly shift?",
        "Which way in the image is the road user at {0} mainly going?",
    ),
)
def image_direction(scene: Scene) -> Iterator[Fact]:
    """Abstains unless it shifts by a good part of its own size."""
    for sighting in scene.sightings:
        if sighting.clear[0] and sighting.clear[NOW]:
            first, last = sighting.boxes[[0, NOW]] / np.tile(scene.view.to_grid, 2)
            dx, dy = centres(last) - centres(first)
            if scene.caution.above(math.hypot(dx, dy) / math.sqrt(area(first)), 0.1, 0.3):
                yield Fact([sighting.ref], _quarter(scene.caution, math.atan2(dy, dx), _DIRECTIONS))


@question_type(
    scope="dynamic",
    options=_HEADINGS,
    wordings=(
        "As seen from the camera, which way is the road user at {0} heading in the last frame?",
        "At the end of the frames shown, where is the road user at {0} heading?",
        "Relative to the line of sight, what is the latest heading of the road user at {0}?",
    ),
)
def heading(scene: Scene) -> Iterator[Fact]:
    """Abstains in a camera that looks down, where left and right mean nothing."""
    calibration = scene.view.calibration
    if calibration is None or calibration.world_to_camera[2, 2] < -math.sin(math.radians(60)):
        return
    for ref, user in scene.users(future=False):
        dx, dy = np.subtract(user.position[NOW], calibration.centre[:2])
        far = scene.caution.above(math.hypot(dx, dy), 3, 2)
        if user.category != "pedestrian" and _moves(scene.caution, user) and far:
            yield Fact([ref], _quarter(scene.caution, float(wrapped(user.yaw[NOW] - math.atan2(dy, dx))), _HEADINGS))


@question_type(
    scope="dynamic",
    options=_SPEEDS,
    credit=ordered(_SPEEDS),
    wordings=(
        "How fast is the road user at {0} going in the last frame?",
        "What is the speed of the road user at {0} at the end of the frames shown?",
        "Which band holds the latest speed of the road user at {0}?",
    ),
)
def speed_band(scene: Scene) -> Iterator[Fact]:
    for ref, user in scene.users(future=False):
        if user.category != "pedestrian" and _moves(scene.caution, user):
            yield Fact([ref], scene.caution.band(user.speed[NOW] * _KMH, (15, 30), 2.0, _SPEEDS))


def _speed_change(caution: Caution, user: RoadUser) -> str | None:
    return caution.band((user.speed[END] - user.speed[NOW]) * _KMH, (-5, 5), 2.2, _CHANGES)


@question_type(
    scope="dynamic",
    options=_CHANGES,
    credit=ordered(_CHANGES),
    wordings=(
        "What will the road user at {0} do with its speed over the next 3 s?",
        "Will the road user at {0} brake, hold its speed or accelerate in the next 3 s?",
        "How will the speed of the road user at {0} have changed 3 s after the last frame?",
    ),
)
def braking(scene: Scene) -> Iterator[Fact]:
    for ref, user in scene.users(future=True):
        if user.category != "pedestrian" and _moves(scene.caution, user):
            yield Fact([ref], _speed_change(scene.caution, user))


@question_type(
    scope="dynamic",
    options=("no", "yes"),
    wordings=(
        "Will the road user at {0}, which is standing, move off by over 2 m in the next 3 s?",
        "The road user at {0} is waiting. Will it have gone more than 2 m within 3 s?",
        "Within 3 s of the last frame, will the stationary road user at {0} advance by more than 2 m?",
    ),
)
def moving_off(scene: Scene) -> Iterator[Fact]:
    for ref, user in scene.users(future=True):
        if scene.caution.below(user.speed[NOW], 1.0, _SPEED_ERROR):
            yield Fact([ref], scene.caution.band(_travel(user), [2], 0.7, ("no", "yes")))


def _travel(user: RoadUser) -> float:
    return math.dist(user.position[NOW], user.position[END])


@question_type(
    scope="dynamic",
    options=_TRAVELS,
    credit=ordered(_TRAVELS),
    wordings=(
        "How far from its place in the last frame will the road user at {0} be 3 s later?",
        "What distance, as the crow flies, will the road user at {0} cover in the next 3 s?",
        "In a straight line, how far will the road user at {0} get in the 3 s after these frames?",
    ),
)
def travel(scene: Scene) -> Iterator[Fact]:
    for ref, user in scene.users(future=True):
        if user.category != "pedestrian" and _moves(scene.caution, user):
            yield Fact([ref], scene.caution.band(_travel(user), (10, 25), 1.0, _TRAVELS))


def _maneuver(caution: Caution, user: RoadUser) -> str | None:
    """A turn is a change of heading by over 20 degrees."""
    if caution.below(_travel(user), 1.5, 0.8):
        return _STAYS if caution.below(user.speed[NOW], 1.0, 0.5) else None
    if not caution.above(_travel(user), 1.5, 1.5):
        return None
    return caution.band(np.degrees(wrapped(np.diff(user.yaw[FUTURE])).sum()), (-20, 20), 8, _TURNS)


@question_type(
    scope="dynamic",
    options=(*_TURNS, _STAYS),
    wordings=(
        "What will the road user at {0} do in the next 3 s?",
        "Which manoeuvre will the road user at {0} make in the 3 s after these frames?",
        "From its own point of view, what does the road user at {0} do over the next 3 s?",
    ),
)
def maneuver(scene: Scene) -> Iterator[Fact]:
    for ref, user in scene.users(future=True):
        if user.category != "pedestrian":
            yield Fact([ref], _maneuver(scene.caution, user))


@question_type(
    scope="dynamic",
    format="future_boxes",
    wordings=(
        "Where will the road user at {0} be 1 s, 2 s and 3 s after the last frame?",
        "Predict the box of the road user at {0} at 1 s, 2 s and 3 s after these frames.",
        "Give the boxes that the road user at {0} will have in 1 s, 2 s and 3 s.",
    ),
)
def future_boxes(scene: Scene) -> Iterator[Fact]:
    """Abstains unless all three boxes are clear, and where repeating the ref would be right."""
    keys = list(FUTURE_KEY_FRAMES)
    for sighting in scene.sightings:
        if sighting.clear[keys].all() and (sighting.user is None or sighting.user.firm_throughout):
            shift = math.dist(*centres(sighting.boxes[[0, END]])) / math.sqrt(area(sighting.boxes[0]))
            if scene.caution.above(shift, 0, 0.3):
                yield Fact([sighting.ref], [as_box(box) for box in sighting.boxes[keys]])


@question_type(
    scope="dynamic",
    format="text",
    wordings=(
        "Describe how the road user at {0} moves now, and what it will do in the next 3 s.",
        "What is the road user at {0} doing, and what comes next?",
        "In a sentence, give the present and the coming motion of the road user at {0}.",
    ),
)
def description(scene: Scene) -> Iterator[Fact]:
    for ref, user in scene.users(future=True):
        turn, change = _maneuver(scene.caution, user), _speed_change(scene.caution, user)
        speed = scene.caution.band(user.speed[NOW] * _KMH, (15, 30), 2.0, _SPEEDS)
        if user.category == "pedestrian" or not (turn and change and speed):
            continue
        if turn == _STAYS:
            yield Fact([ref], "It is standing still, and will stay stopped.")
        elif _moves(scene.caution, user):
            yield Fact([ref], f"It is moving at {speed}, and will {turn} and {change}.")


TYPES = [
    motion_state,
    image_direction,
    heading,
    speed_band,
    braking,
    moving_off,
    travel,
    maneuver,
    future_boxes,
    description,
]
