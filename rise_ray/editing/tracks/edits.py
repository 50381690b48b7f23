"""What is stored in reviews/tracks/ and reviews/verified/. Nothing here holds a track's number."""

import math
from typing import Annotated, Literal

from pydantic import Field

from rise_ray.formats.categories import Category
from rise_ray.formats.edit_log import Log
from rise_ray.formats.edits import Edit
from rise_ray.inputs import Strict
from rise_ray.storage.run_directory import RunDirectory

VERSION = 1  # raise it when the same edits would give other tracks
TOPIC = "tracks"
SHORTEST, LONGEST = 0.1, 60.0  # metres of a cuboid's side: from less than a child to a road train

Seconds = Annotated[float, Field(ge=0)]
Side = Annotated[float, Field(ge=SHORTEST, le=LONGEST)]


class Sighting(Strict):
    camera: str
    time: Seconds
    box: tuple[float, float, float, float]
    """Pixels: x1, y1, x2, y2."""


class Anchor(Strict):
    """A road user, by where the cameras show its track before any correction of pose or size."""

    sightings: tuple[Sighting, ...] = Field(min_length=1)
    rival: float
    """How well the next best track fitted these sightings, from 0 to 1. A match must do much better."""
    span: tuple[Seconds, Seconds]
    """Of the whole track."""


class Cuboid(Strict):
    """In the manifest's coordinates, like a row of tracks/."""

    x: float
    y: float
    z: float
    length: Side
    width: Side
    height: Side
    yaw: float


class Placed(Cuboid):
    time: Seconds
    sightings: tuple[Sighting, ...]
    """Where it lay in the images. If it lies elsewhere now, its coordinates have lost their meaning."""


class Move(Strict):
    """Fixes a track's place and heading in one frame, and lengthens the track if that lies beyond its ends."""

    kind: Literal["move"] = "move"
    track: Anchor
    to: Placed
    holds: tuple[Seconds, ...] = ()
    """Verified frames on either side, at which the correction must stop."""


class Resize(Strict):
    kind: Literal["resize"] = "resize"
    track: Anchor
    size: tuple[Side, Side, Side]
    """Length, width and height."""


class Relabel(Strict):
    kind: Literal["relabel"] = "relabel"
    track: Anchor
    category: Category


class Reverse(Strict):
    """Swaps a track's front and rear, so that it faces as `to` does."""

    kind: Literal["reverse"] = "reverse"
    track: Anchor
    to: Placed


class Observe(Strict):
    """Says whether any camera could see a road user, from `time` until it is next said."""

    kind: Literal["observe"] = "observe"
    track: Anchor
    time: Seconds
    observable: bool


class Add(Strict):
    kind: Literal["add"] = "add"
    category: Category
    to: Placed
    rival: float
    """How well the best of the tracks fitted it."""


class Delete(Strict):
    kind: Literal["delete"] = "delete"
    track: Anchor


class Merge(Strict):
    """`track` keeps its size, its category, and its cuboids where both have one."""

    kind: Literal["merge"] = "merge"
    track: Anchor
    other: Anchor


class Split(Strict):
    """`track` is the road user before `time`, and `other` the one from then on."""

    kind: Literal["split"] = "split"
    track: Anchor
    other: Anchor
    time: Seconds


Correction = Annotated[
    Move | Resize | Relabel | Reverse | Observe | Add | Delete | Merge | Split, Field(discriminator="kind")
]


class TrueBox(Placed):
    name: str
    """Shared by one road user's boxes in frames that have the same `basis`, and by no others."""
    category: Category
    observable: bool


class Verify(Strict):
    """A frame's cuboids as its reviewer saw them. They stay true whatever the tracker does later."""

    kind: Literal["verify"] = "verify"
    time: Seconds
    boxes: tuple[TrueBox, ...] | None
    """None takes the mark off."""
    basis: str
    """Changes whenever the recording is tracked again."""


class Approve(Strict):
    """Takes a track that is right off the queue."""

    kind: Literal["approve"] = "approve"
    track: Anchor


Mark = Annotated[Verify | Approve, Field(discriminator="kind")]


def corrections_log(folder: RunDirectory, ids: tuple[str, str]) -> Log[Correction]:
    return Log(folder.root, TOPIC, ids, Edit[Correction])


def marks_log(folder: RunDirectory, ids: tuple[str, str]) -> Log[Mark]:
    """Apart from the corrections, since a mark changes no track and must not repeat a stage."""
    return Log(folder.root, "verified", ids, Edit[Mark])


def summary(change: Correction) -> str:
    match change:
        case Move(to=to):
            return f"move to ({to.x:.2f}, {to.y:.2f}), heading {math.degrees(to.yaw):.0f}°"
        case Resize(size=size):
            return f"resize to {' x '.join(f'{side:.2f}' for side in size)} m"
        case Relabel(category=category):
            return f"relabel as {category}"
        case Add(category=category):
            return f"add a {category}"
        case Observe(observable=observable):
            return "mark observable" if observable else "mark unobservable"
    return change.kind


def describe(change: Correction) -> str:
    """With a place at which to look for its road user."""
    first = (change.to if isinstance(change, Add) else change.track).sightings[:1]
    places = (
        f" in {one.camera} around pixel ({sum(one.box[::2]) / 2:.0f}, {sum(one.box[1::2]) / 2:.0f})" for one in first
    )
    return f"{summary(change)} at {time_of(change):.1f} s{''.join(places)}"


def time_of(change: Correction) -> float:
    """A moment at which the change can be seen."""
    if isinstance(change, Move | Reverse | Add):
        return change.to.time
    if isinstance(change, Merge):
        return max(change.track.span[0], change.other.span[0])
    return change.time if isinstance(change, Observe | Split) else change.track.sightings[0].time
