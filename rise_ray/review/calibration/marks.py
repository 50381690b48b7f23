"""What people click and type to calibrate an intersection's cameras.

An entry's key is its kind, then what it belongs to: `aerial`, `scale`, `lens/CAMERA`, `point/POINT`, `place/POINT`,
`spot/POINT` and `click/POINT/CAMERA`. A point's id is random, so two people's points never merge. Pixels count from a
picture's top left corner.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints

from rise_ray.editing.entries import Changes, Entries
from rise_ray.editing.shapes import Coordinate, Name
from rise_ray.formats.edits import Edit
from rise_ray.inputs import Strict
from rise_ray.recordings.calibration import Lens
from rise_ray.recordings.manifest import Intersection, Intrinsics

TOPIC = "calibration"

PictureId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
Pair = tuple[Coordinate, Coordinate]


class Aerial(Strict):
    """A picture of the ground from straight above."""

    kind: Literal["aerial"]
    picture: PictureId
    size: tuple[int, int]


class Scale(Strict):
    kind: Literal["scale"]
    picture: PictureId
    metres_per_pixel: float = Field(gt=0, le=100)
    ruler: tuple[Pair, Pair] | None = None
    """The two clicks that it was measured between."""


class LensChoice(Strict):
    """What is not given is solved."""

    kind: Literal["lens"]
    lens: Lens
    intrinsics: Intrinsics | None = None
    distortion: Annotated[tuple[float, ...], Field(max_length=8)] | None = None


class Point(Strict):
    kind: Literal["point"]
    name: Name


class Place(Strict):
    """A point's typed coordinates, in metres. Without a height it is on the road."""

    kind: Literal["place"]
    xy: Pair | None = None
    z: Coordinate | None = None
    deviation: float = Field(default=0.03, gt=0, le=10)
    """Metres by which it may be off. The default is a survey's."""


class Spot(Strict):
    """A point on the aerial picture."""

    kind: Literal["spot"]
    picture: PictureId
    pixel: Pair


class Click(Strict):
    """A point in one camera's view."""

    kind: Literal["click"]
    image_size: tuple[int, int]
    pixel: Pair


Mark = Annotated[Aerial | Scale | LensChoice | Point | Place | Spot | Click, Field(discriminator="kind")]
MarkEdit = Edit[Changes[Mark]]


@dataclass
class Marks:
    """Those that apply to an intersection as it is now. All but `lenses` and `clicks` are by point."""

    aerial: Aerial | None = None
    scale: Scale | None = None
    lenses: dict[str, LensChoice] = field(default_factory=dict)
    """By camera."""
    names: dict[str, str] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    spots: dict[str, Pair] = field(default_factory=dict)
    clicks: dict[str, dict[str, Pair]] = field(default_factory=lambda: defaultdict(dict))
    """By camera, then by point."""
    unapplied: dict[str, str] = field(default_factory=dict)
    """By key, a line about each of the others."""

    @classmethod
    def of(cls, site: Intersection, entries: Entries[Mark]) -> Self:
        marks, sizes = cls(), {camera.id: camera.image_size for camera in site.cameras}
        standing = {key: entry.value for key, entry in entries.agreed.items() if entry.value}
        marks.aerial = next((mark for mark in standing.values() if isinstance(mark, Aerial)), None)
        marks.names = {key.partition("/")[2]: mark.name for key, mark in standing.items() if isinstance(mark, Point)}
        for key, mark in standing.items():
            if fault := marks._take(key.partition("/")[2], mark, sizes):
                marks.unapplied[key] = f"{marks.title(key)} ({entries.agreed[key].by}) no longer applies: {fault}"
        return marks

    def title(self, key: str) -> str:
        kind, _, owner = key.partition("/")
        point, _, camera = owner.partition("/")
        name = f"point {self.names[point]}" if point in self.names else "a point"
        titles = {
            "aerial": "The aerial picture",
            "scale": "The scale",
            "lens": f"The lens of {owner!r}",
            "place": f"The coordinates of {name}",
            "spot": f"The click on {name} in the aerial picture",
            "click": f"The click on {name} in {camera!r}",
        }
        return titles.get(kind, f"The name of {name}")

    def _take(self, owner: str, mark: Mark, sizes: dict[str, tuple[int, int]]) -> str | None:
        """Or says why not."""
        point, _, camera = owner.partition("/")
        if isinstance(mark, Place | Spot | Click) and point not in self.names:
            return "the point was deleted"
        if isinstance(mark, Scale | Spot) and mark.picture != (self.aerial and self.aerial.picture):
            return "it was made on another aerial picture"
        match mark:
            case Scale():
                self.scale = mark
            case Place():
                self.places[point] = mark
            case Spot():
                self.spots[point] = mark.pixel
            case Click() if mark.image_size == sizes.get(camera):
                self.clicks[camera][point] = mark.pixel
            case LensChoice() if owner in sizes:
                self.lenses[owner] = mark
            case Click() | LensChoice():
                return "the manifest has no such camera, or gives it another image_size"
        return None
