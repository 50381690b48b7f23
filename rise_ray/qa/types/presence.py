"""Static questions about the road users in frame 0."""

import math
from collections.abc import Iterator

from rise_ray.formats.categories import VEHICLES
from rise_ray.qa.declaration import Fact, ordered, question_type
from rise_ray.qa.scenes import Scene

_DENSITIES = ("empty: no vehicle", "light: one vehicle", "dense: two vehicles or more")
_KINDS = {
    "car": "a car or van",
    "truck": "a truck or bus",
    "bus": "a truck or bus",
    "motorcycle": "a bicycle or motorcycle",
    "bicycle": "a bicycle or motorcycle",
    "pedestrian": "a pedestrian",
}
_DISTANCES = ("under 8 m", "8 to 16 m", "over 16 m")


@question_type(
    scope="static",
    format="boxes",
    wordings=(
        "Find every car, van, truck and bus whose box is centred in {0} in the first frame.",
        "In the first frame, box each car, van, truck or bus that has its centre in {0}.",
        "Which cars, vans, trucks and buses are centred in the area {0} as the clip starts?",
    ),
)
def vehicles(scene: Scene) -> Iterator[Fact]:
    for area, members in scene.areas:
        yield Fact([area], [member.ref for member in members if member.category in VEHICLES])


@question_type(
    scope="static",
    format="boxes",
    wordings=(
        "Find every pedestrian, cyclist and motorcyclist whose box is centred in {0} in the first frame.",
        "In the first frame, box each person on foot or on two wheels who is centred in {0}.",
        "Which pedestrians, cyclists and motorcyclists are centred in the area {0} as the clip starts?",
    ),
)
def vulnerable_users(scene: Scene) -> Iterator[Fact]:
    for area, members in scene.areas:
        yield Fact([area], [member.ref for member in members if member.category not in VEHICLES])


@question_type(
    scope="static",
    options=_DENSITIES,
    credit=ordered(_DENSITIES),
    wordings=(
        "How dense is the traffic of cars, trucks and buses centred in {0} in the first frame?",
        "As the clip starts, how busy is {0}? Count the cars, trucks and buses that are centred in it.",
        "Going by the cars, trucks and buses centred in {0} in the first frame, what is the traffic there like?",
    ),
)
def traffic_density(scene: Scene) -> Iterator[Fact]:
    for area, members in scene.areas:
        yield Fact([area], _DENSITIES[min(sum(member.category in VEHICLES for member in members), 2)])


@question_type(
    scope="static",
    options=tuple(dict.fromkeys(_KINDS.values())),
    shown=2,
    wordings=("What is the road user at {0}?", "Which kind of road user is in {0}?", "What does the box {0} hold?"),
)
def road_user_kind(scene: Scene) -> Iterator[Fact]:
    """Abstains without calibration, where no other view and no size corrects a segmenter's wrong category."""
    return (Fact([sighting.ref], _KINDS[sighting.category]) for sighting in scene.sightings if sighting.user)


@question_type(
    scope="static",
    options=_DISTANCES,
    credit=ordered(_DISTANCES),
    wordings=(
        "In the first frame, how far apart are the centres of the road users at {0} and {1}?",
        "What is the distance from the middle of {0} to the middle of {1}, on the ground, as the clip starts?",
        "How many metres lie between the road users at {0} and {1} in the first frame, centre to centre?",
    ),
)
def distance(scene: Scene) -> Iterator[Fact]:
    for refs, one, other in scene.pairs(future=False, within=25):
        yield Fact(refs, scene.caution.band(math.dist(one.position[0], other.position[0]), (8, 16), 1.0, _DISTANCES))


TYPES = [vehicles, vulnerable_users, traffic_density, road_user_kind, distance]
