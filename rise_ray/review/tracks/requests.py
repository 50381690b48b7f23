"""What the page sends. It names tracks as it shows them."""

from typing import Annotated, Literal

from pydantic import Field

from rise_ray.editing.tracks.edits import Side
from rise_ray.formats.categories import Category
from rise_ray.inputs import Strict

Frame = Annotated[int, Field(ge=0, lt=1 << 31)]
Metres = Annotated[float, Field(gt=-1e8, lt=1e8)]


class Request(Strict):
    basis: str
    """That of the tracks which the page shows."""
    frame: Frame


class Add(Request):
    kind: Literal["add"]
    category: Category
    x: Metres
    y: Metres


class OnTrack(Request):
    track: str


class Move(OnTrack):
    kind: Literal["move"]
    x: Metres
    y: Metres
    yaw: float


class Resize(OnTrack):
    kind: Literal["resize"]
    size: tuple[Side, Side, Side]


class Relabel(OnTrack):
    kind: Literal["relabel"]
    category: Category


class Observe(OnTrack):
    kind: Literal["observe"]
    observable: bool


class Merge(OnTrack):
    kind: Literal["merge"]
    other: str


class Plain(OnTrack):
    kind: Literal["delete", "split", "reverse"]


class Verify(Request):
    kind: Literal["verify", "unverify"]


class Approve(OnTrack):
    kind: Literal["approve"]


Correct = Annotated[Add | Move | Resize | Relabel | Observe | Merge | Plain, Field(discriminator="kind")]
Mark = Annotated[Verify | Approve, Field(discriminator="kind")]


class Sketch(Strict):
    """A cuboid while it is being dragged."""

    track: str
    frame: Frame
    x: Metres
    y: Metres
    yaw: float
    size: tuple[Side, Side, Side]
