"""Dynamic questions about how road users meet."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from rise_ray.formats.questions import Box
from rise_ray.qa.declaration import Fact, ordered, question_type
from rise_ray.qa.encounters import encounters
from rise_ray.qa.moments import END, NOW, RoadUser
from rise_ray.qa.scenes import Scene

_EITHER = ("the one at {0}", "the one at {1}")
_GAPS = ("shrink by over 3 m", "stay within 3 m of what it is", "grow by over 3 m")
_NEARBY = 25.0  # metres: 2 s behind a leader at town speed
_INTERACT = "Two interact if one follows, crosses or closes in on the other within 2 s."


def _either_moves(scene: Scene, one: RoadUser, other: RoadUser) -> bool:
    return scene.caution.above(max(one.speed[NOW], other.speed[NOW]), 1.0, 0.5)


@question_type(
    scope="dynamic",
    options=_EITHER,
    wordings=(
        "Which road user is faster in the last frame, {0} or {1}?",
        "At the end of the frames shown, who has the higher speed: {0} or {1}?",
        "Of the road users at {0} and {1}, which is going faster in the latest frame?",
    ),
)
def faster(scene: Scene) -> Iterator[Fact]:
    """Asked only where both move."""
    for refs, one, other in scene.pairs(future=False, within=25):
        if scene.caution.above(min(one.speed[NOW], other.speed[NOW]), 0.5, 0.5):
            yield Fact(refs, scene.caution.band(other.speed[NOW] - one.speed[NOW], [0], 1.2, _EITHER))


@question_type(
    scope="dynamic",
    options=_EITHER,
    wordings=(
        "If the paths of the road users at {0} and {1} meet, who gets there first?",
        "Who would pass first where the paths of {0} and {1} cross?",
        "Should the road users at {0} and {1} need the same spot, which one will reach it first?",
    ),
)
def passes_first(scene: Scene) -> Iterator[Fact]:
    for refs, one, other in scene.pairs(future=True, within=50):
        if first := encounters(scene.moment).first(one, other):
            yield Fact(refs, _EITHER[first is other])


@question_type(
    scope="dynamic",
    options=_GAPS,
    credit=ordered(_GAPS),
    wordings=(
        "What will the distance between the road users at {0} and {1} do over the next 3 s?",
        "3 s after the last frame, how will the gap between {0} and {1} have changed?",
        "Are the road users at {0} and {1} closing in? Say what their distance does in the next 3 s.",
    ),
)
def closing_gap(scene: Scene) -> Iterator[Fact]:
    for refs, one, other in scene.pairs(future=True, within=25):
        if _either_moves(scene, one, other):
            now, later = (math.dist(one.position[frame], other.position[frame]) for frame in (NOW, END))
            yield Fact(refs, scene.caution.band(later - now, (-3, 3), 1.0, _GAPS))


@question_type(
    scope="dynamic",
    options=("no", "yes"),
    wordings=(
        "In the next 3 s, will the time to collision of the road users at {0} and {1} be under 3 s at some point?",
        "Will the road users at {0} and {1} be on a collision course, under 3 s from contact, within the next 3 s?",
        "Is there a conflict between {0} and {1} in the next 3 s, with a time to collision below 3 s?",
    ),
)
def conflict_risk(scene: Scene) -> Iterator[Fact]:
    for refs, one, other in scene.pairs(future=True, within=35):
        if _either_moves(scene, one, other) and (risk := encounters(scene.moment).at_risk(one, other)) is not None:
            yield Fact(refs, "yes" if risk else "no")


def _groups(scene: Scene) -> Iterator[tuple[list[Box], dict[Box, RoadUser]]]:
    """Each set of road users that some search areas hold: those areas, and the tracks by ref."""
    areas = defaultdict(list)
    for area, members in scene.areas:
        areas[tuple(members)].append(area)
    for group, some in areas.items():
        yield some, {member.ref: member.user for member in group if member.user}


@question_type(
    scope="dynamic",
    format="interactions",
    wordings=(
        f"Which road users centred in {{1}} interact with the one at {{0}} in the next 3 s? {_INTERACT}",
        f"Find those in {{1}} that the road user at {{0}} interacts with over the next 3 s. {_INTERACT}",
        f"Among the road users centred in {{1}}, who interacts with {{0}} within 3 s? {_INTERACT}",
    ),
)
def interacts_with(scene: Scene) -> Iterator[Fact]:
    """The road user is in the area or near one that is. Abstains if any in the area is too close to call."""
    subjects = [(ref, user) for ref, user in scene.users(future=False) if user.category != "pedestrian"]
    for areas, users in _groups(scene):
        meet = encounters(scene.moment)
        for ref, user in subjects:
            others = {box: other for box, other in users.items() if other is not user}
            nearest = min(
                (math.dist(user.position[0], other.position[0]) for other in others.values()), default=math.inf
            )
            if scene.caution.below(nearest, _NEARBY, 1):
                found = {box: meet.interact(user, other) for box, other in others.items()}
                if None not in found.values():
                    answer = [[box] for box, interacts in found.items() if interacts]
                    yield from (Fact([ref, area], answer, tuple(others)) for area in areas)


@question_type(
    scope="dynamic",
    format="interactions",
    wordings=(
        f"Which pairs of road users centred in {{0}} interact in the next 3 s? {_INTERACT}",
        f"Find every pair in {{0}} that interacts over the next 3 s. {_INTERACT}",
        f"Among the road users centred in {{0}}, list the pairs that interact within 3 s. {_INTERACT}",
    ),
)
def interacting_pairs(scene: Scene) -> Iterator[Fact]:
    for areas, users in _groups(scene):
        found = {(a, b): encounters(scene.moment).interact(users[a], users[b]) for a, b in combinations(users, 2)}
        if found and None not in found.values():
            answer = [list(pair) for pair, interacts in found.items() if interacts]
            yield from (Fact([area], answer, tuple(users)) for area in areas)


TYPES = [faster, passes_first, closing_gap, conflict_risk, interacts_with, interacting_pairs]
