"""Priors and occluders as a set of shapes, which people add to, change and delete from."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import numpy as np
import shapely
from pydantic import Field, StringConstraints, model_validator

from rise_ray.editing.entries import Changes, Entries
from rise_ray.formats.edits import Edit
from rise_ray.formats.priors import Lane, Layout, Movement, Point, Priors, SignalHead, ViewPriors
from rise_ray.inputs import Strict
from rise_ray.recordings.manifest import Intersection
from rise_ray.storage.cache_key import compute_hash

TOPIC = "priors"

Kind = Literal["lane", "stop_line", "crosswalk", "signal_region", "signal_head", "occluder", "clearing", "layout"]
Coordinate = Annotated[float, Field(gt=-1e8, lt=1e8)]
Name = Annotated[str, StringConstraints(max_length=200)]

_GIVEN = "given-"  # starts the key of a shape from the manifest's file. The rest is a hash of the shape.
_FEWEST: dict[Kind, tuple[int, ...]] = {  # points in each of its lines
    "lane": (2, 2),
    "stop_line": (2,),
    "signal_region": (2,),
    "crosswalk": (3,),
    "occluder": (3,),
    "clearing": (3,),
    "signal_head": (),
    "layout": (),
}
_PER_VIEW: dict[Kind, str] = {"stop_line": "stop_lines", "crosswalk": "crosswalks", "signal_region": "signal_regions"}
_MOVED = 3.0  # metres: a camera that is now this far from where it was has been put in other coordinates
_NARROWEST = 0.3  # metres across a lane's end


class Basis(Strict):
    """The view in which a shape was drawn, as it was then."""

    camera: str
    image_size: tuple[int, int]
    centre: tuple[float, float, float] | None = None
    """Metres: where the manifest put the camera."""


class Shape(Strict):
    """A `clearing` takes a part out of the manifest's picture of occluders."""

    kind: Kind
    camera: str | None = None
    """The view in whose pixels it lies, from the image's top left corner. Without one it is in metres."""
    lines: tuple[tuple[tuple[Coordinate, Coordinate], ...], ...] = ()
    """A lane's left and right edge, an outline, a line's two ends, or a box's opposite corners."""
    arm: Name = ""
    movements: tuple[Movement, ...] = ()
    group: Name = ""
    """Of a signal, or of the one that governs a lane."""
    head: SignalHead | None = None
    layout: Layout | None = None
    basis: Basis | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        fewest, counts = _FEWEST[self.kind], [len(line) for line in self.lines]
        if len(counts) != len(fewest) or np.less(counts, fewest).any() or (fewest == (2,) and counts != [2]):
            raise ValueError(f"a {self.title} has lines of {list(fewest)} points")
        in_pixels = self.kind in ("signal_region", "occluder", "clearing")
        if self.kind not in ("stop_line", "crosswalk") and in_pixels != (self.camera is not None):
            raise ValueError(f"a {self.title} lies {'in one view' if in_pixels else 'on the ground'}")
        if (self.kind == "signal_head", self.kind == "layout") != (self.head is not None, self.layout is not None):
            raise ValueError("a signal head has a head, a layout has a layout, and no other shape has either")
        return self

    @property
    def title(self) -> str:
        return self.kind.replace("_", " ") + (f" in {self.camera!r}" if self.camera is not None else "")

    @property
    def given_key(self) -> str:
        """Its key, were it in the manifest's file. A map's projection may differ in its last digits by machine."""
        lines = [self.box] if self.kind == "signal_region" else self.lines
        rest = self.model_dump(exclude={"lines": True, "basis": True, "head": {"group"}}, exclude_defaults=True)
        return _GIVEN + compute_hash(rest, [(np.round(line, 3) + 0.0).tolist() for line in lines])

    @property
    def box(self) -> tuple[float, float, float, float]:
        (x1, y1), (x2, y2) = self.lines[0]
        return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)

    @property
    def lane(self) -> Lane:
        left, right = map(list, self.lines)
        return Lane(arm=self.arm, left=left, right=right, movements=list(self.movements), signal=self.group or None)

    def fault(self, site: Intersection) -> str | None:
        """Why it cannot be among the priors of the intersection as that is now."""
        cameras = {camera.id: camera for camera in site.cameras}
        if self.camera is not None and self.camera not in cameras:
            return "the manifest has no such camera"
        if self.basis and (camera := cameras.get(self.basis.camera)):
            if self.camera is not None and camera.image_size != self.basis.image_size:
                return "the camera's image_size has changed since it was drawn"
            if self.camera is None and self.basis.centre and camera.calibrated:
                moved = np.linalg.norm(camera.calibration().centre - self.basis.centre)
                if moved > _MOVED:
                    return f"it was drawn in {camera.id!r}, which a new calibration has since moved by {moved:,.0f} m"
        if self.kind == "signal_region" and self.camera is not None:
            (x1, y1, x2, y2), (width, height) = self.box, cameras[self.camera].image_size
            if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
                return "it must be a box inside the image"
        elif self.kind == "lane":
            if not self.lane.runs_together:
                return "its edges cross, or run in opposite directions"
            if np.linalg.norm(np.subtract(self.lines[0][-1], self.lines[1][-1])) < _NARROWEST:
                return "its edges must end a lane's width apart"
        elif self.lines and not shapely.LineString(self.lines[0]).length:
            return "its points must lie apart"
        return None


Value = Shape | Literal["given"]
"""The word takes back all that was done to a shape: it is as the manifest's file has it, or absent."""
ShapeEdit = Edit[Changes[Value]]


@dataclass(frozen=True)
class Unapplied:
    key: str
    shape: Shape | None
    """None for a deletion."""
    message: str


@dataclass
class Sheet:
    """An intersection's shapes with its edits applied."""

    given: Priors
    shapes: dict[str, Shape]
    unapplied: list[Unapplied] = field(default_factory=list)

    @classmethod
    def of(cls, site: Intersection, given: Priors, entries: Entries[Value]) -> Self:
        originals = {"layout" if shape.layout else shape.given_key: shape for shape in _shapes(given)}
        sheet, order = cls(given, dict(originals)), {key: rank for rank, key in enumerate(entries.agreed)}
        for key, entry in entries.agreed.items():
            shape, gone = entry.value, key.startswith(_GIVEN) and key not in originals
            if shape == "given":
                continue
            # A drawing that was copied into the file is there, or else a later edit has changed it there.
            twin = shape.given_key if shape and key not in originals else None
            if twin and (twin in originals or order.get(twin, -1) > order[key]):
                continue
            fault = "the priors' file no longer has the shape that it changed" if gone else shape and shape.fault(site)
            if fault:
                message = f"{shape.title if shape else 'a deletion'} ({entry.by}) no longer applies: {fault}"
                sheet.unapplied.append(Unapplied(key, shape, message))
            elif shape:
                sheet.shapes[key] = shape
            else:
                sheet.shapes.pop(key, None)
        return sheet

    def of_kind(self, kind: Kind, camera: str | None = None) -> list[Shape]:
        return [shape for shape in self.shapes.values() if (shape.kind, shape.camera) == (kind, camera)]

    def own_kinds(self, camera: str) -> list[Kind]:
        """Those of which the view has its own, in place of the intersection's. A file may say that it has none."""
        given = self.given.views.get(camera)
        return [k for k, name in _PER_VIEW.items() if self.of_kind(k, camera) or getattr(given, name, None) == []]

    def outlines(self, kind: Kind, camera: str | None = None) -> list[tuple[Point, ...]]:
        return [shape.lines[0] for shape in self.of_kind(kind, camera)]

    def priors(self) -> Priors:
        def marks(kind: Kind, camera: str) -> list[Any]:
            if kind == "signal_region":
                return [{"group": shape.group, "box": shape.box} for shape in self.of_kind(kind, camera)]
            return self.outlines(kind, camera)

        drawn_in = [s.camera for s in self.shapes.values() if s.camera is not None and s.kind in _PER_VIEW]
        return Priors.model_validate(
            {
                "layout": next((shape.layout for shape in self.of_kind("layout")), None),
                "lanes": [shape.lane for shape in self.of_kind("lane")],
                "stop_lines": self.outlines("stop_line"),
                "crosswalks": self.outlines("crosswalk"),
                "signal_heads": [s.head.model_copy(update={"group": s.group}) for s in self.shapes.values() if s.head],
                "views": {
                    camera: {_PER_VIEW[kind]: marks(kind, camera) for kind in self.own_kinds(camera)}
                    for camera in [*self.given.views, *drawn_in]
                },
            }
        )


def _shapes(priors: Priors) -> list[Shape]:
    found: list[dict[str, object]] = [{"kind": "layout", "layout": priors.layout}] if priors.layout else []
    for lane in priors.lanes:
        described = {"arm": lane.arm, "movements": lane.movements, "group": lane.signal or ""}
        found.append({"kind": "lane", "lines": [lane.left, lane.right], **described})
    found += [{"kind": "signal_head", "head": head, "group": head.group} for head in priors.signal_heads]
    parts: list[tuple[str | None, Priors | ViewPriors]] = [(None, priors), *priors.views.items()]
    for camera, part in parts:
        found += [{"kind": "stop_line", "camera": camera, "lines": [ends]} for ends in part.stop_lines or ()]
        found += [{"kind": "crosswalk", "camera": camera, "lines": [outline]} for outline in part.crosswalks or ()]
    for camera, view in priors.views.items():
        for region in view.signal_regions or ():
            corners = region.box[:2], region.box[2:]
            found.append({"kind": "signal_region", "camera": camera, "lines": [corners], "group": region.group})
    return list(map(Shape.model_validate, found))
