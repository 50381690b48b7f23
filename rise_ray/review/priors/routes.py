"""The Priors page's requests. All projection is done here, so that the page knows nothing of lenses."""

import io
from typing import Annotated, Any

import numpy as np
import PIL.Image
from fastapi import APIRouter, Body, Response

from rise_ray.editing.entries import Changes
from rise_ray.editing.shapes import TOPIC, Basis, Coordinate, Shape, ShapeEdit, Sheet, Value
from rise_ray.formats.edits import Draft
from rise_ray.formats.priors import Priors
from rise_ray.formats.rigs import Rig
from rise_ray.inputs import InputError
from rise_ray.qa.road import Road
from rise_ray.recordings.manifest import Camera, Intersection
from rise_ray.recordings.timeline import PictureView
from rise_ray.review.priors.sight import Sight
from rise_ray.review.sites import Current, SiteLogs, current
from rise_ray.review.workspace import Workspace
from rise_ray.storage import files

_STALE = 3.0  # metres: refinement moves no camera this far, so such a rig is of an earlier calibration


def routes(workspace: Workspace) -> APIRouter:
    router, logs = APIRouter(), SiteLogs(workspace, TOPIC, ShapeEdit)
    given: dict[object, Priors] = {}

    def describe(now: Current, recording: str) -> dict[str, Any]:
        site, entries = now.site, logs.read(now)
        source = site.priors, site.map_origin, site.priors and files.stamp(site.priors)
        if source not in given:
            given[source] = Road.of(site).priors
        sheet = Sheet.of(site, given[source], entries)
        rig, refined = _rig(workspace, site, recording)
        rivals = {
            key: [{"by": entry.by, "value": entry.value} for entry in disputed]
            for key, disputed in entries.disputed.items()
        }
        versions = {
            f"{key}/{index}": entry.value
            for key, disputed in entries.disputed.items()
            for index, entry in enumerate(disputed)
            if isinstance(entry.value, Shape)
        }
        return {
            "heads": entries.heads,
            "shapes": sheet.shapes,
            "authors": {key: entry.by for key, entry in entries.agreed.items() if isinstance(entry.value, Shape)},
            "conflicts": rivals,
            "unapplied": sheet.unapplied,
            "views": {camera.id: _view(camera, rig, sheet, sheet.shapes | versions) for camera in site.cameras},
            "centre": rig.ground.origin,
            "refined": refined,
            "trouble": now.trouble,
        }

    @router.get("")
    def state(intersection: str, recording: str) -> dict[str, Any]:
        return describe(current(workspace, intersection), recording)

    @router.post("")
    def edit(intersection: str, recording: str, draft: Draft[Changes[Value]]) -> dict[str, Any]:
        now = current(workspace, intersection)
        for shape in draft.body.entries.values() if draft.body else ():
            if isinstance(shape, Shape) and (fault := shape.fault(now.site)):
                raise InputError(f"That {shape.title} was not saved: {fault}")
        logs.add(now, draft)
        return describe(now, recording)

    @router.post("/lift")
    def lift(
        intersection: str,
        recording: str,
        camera: str,
        pixels: Annotated[list[tuple[Coordinate, Coordinate]], Body(min_length=1, max_length=2000)],
    ) -> list[list[float]]:
        """The points of the road that pixels show, in metres."""
        site = current(workspace, intersection).site
        rig = _rig(workspace, site, recording)[0]
        if camera not in rig.cameras:
            raise InputError(f"{camera!r} has no calibration, so its pixels have no place on the ground")
        points = Sight(rig.calibration(site.camera(camera)), rig.ground).lift(np.array(pixels))
        lifted: list[list[float]] = points.round(3).tolist()
        return lifted

    @router.get("/occluders")
    def occluders(intersection: str, recording: str, camera: str) -> Response:
        """The manifest's, or else those that tracking learned, as a picture that is clear elsewhere."""
        site, hidden = current(workspace, intersection).site, None
        if camera in (one.id for one in site.cameras):
            hidden = _rig(workspace, site, recording)[0].occluders(site.camera(camera))
        if hidden is None:
            return Response(status_code=204)
        PIL.Image.fromarray(hidden).save(content := io.BytesIO(), "PNG", transparency=0)
        return Response(content.getvalue(), media_type="image/png")

    @router.get("/frames")
    def frames(intersection: str, recording: str) -> dict[str, tuple[int, int]]:
        """By camera with pictures, its first and last frame."""
        views = workspace.timeline(intersection, recording).views
        return {n: (v.frames[0], v.frames[-1]) for n, v in views.items() if isinstance(v, PictureView) and v.frames}

    return router


def _view(camera: Camera, rig: Rig, sheet: Sheet, shapes: dict[str, Shape]) -> dict[str, Any]:
    sight = Sight(rig.calibration(camera), rig.ground) if camera.calibrated else None
    figures = {key: sight.figure(shape) for key, shape in shapes.items() if shape.camera is None} if sight else {}
    centre = camera.calibration().centre.round(3).tolist() if sight else None
    learned = camera.id in rig.cameras and rig.cameras[camera.id].occluders is not None
    return {
        "basis": Basis(camera=camera.id, image_size=camera.image_size, centre=centre),
        "own": sheet.own_kinds(camera.id),
        "figures": {key: figure for key, figure in figures.items() if figure},
        "occluders": "marked" if camera.occluders else "learned" if learned else None,
    }


def _rig(workspace: Workspace, site: Intersection, recording: str) -> tuple[Rig, bool]:
    """The recording's refined rig, which is what questions are asked with, unless the calibration has changed since.

    Also whether it is that one.
    """

    def geometry(one: Intersection) -> object:
        return one.region, one.ground_z, [c.model_dump(exclude={"occluders", "private"}) for c in one.cameras]

    given, path = Rig.of(site), workspace.run and workspace.run.rig(site.id, recording)
    if not (path and geometry(site) == geometry(workspace.site(site.id)) and files.exists(path)):
        return given, False
    refined = Rig.read(path)
    for name in refined.cameras:
        camera = name in given.cameras and site.camera(name)
        if not camera or np.linalg.norm(refined.calibration(camera).centre - camera.calibration().centre) > _STALE:
            return given, False
    return Rig(cameras=given.cameras | refined.cameras, ground=refined.ground), True
