"""The Calibration page's requests. Every reply holds the cameras as the points now give them."""

from threading import Lock
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from rise_ray.editing.entries import Changes
from rise_ray.formats.edits import Draft
from rise_ray.inputs import InputError
from rise_ray.review.calibration.aerials import MAX_BYTES, read_aerial, store_aerial
from rise_ray.review.calibration.marks import TOPIC, Aerial, LensChoice, Mark, MarkEdit, Marks, PictureId
from rise_ray.review.calibration.saving import save_camera, strangers
from rise_ray.review.calibration.showing import camera_view, grid
from rise_ray.review.calibration.solving import Solved, check_lens
from rise_ray.review.calibration.world import World
from rise_ray.review.sites import Current, SiteLogs, current
from rise_ray.review.workspace import Workspace


def routes(workspace: Workspace) -> APIRouter:
    router, logs, writing = APIRouter(), SiteLogs(workspace, TOPIC, MarkEdit), Lock()

    def describe(now: Current) -> dict[str, Any]:
        site, entries = now.site, logs.read(now)
        marks = Marks.of(site, entries)
        world = World.of(site, marks)
        solved, lines = [Solved.of(camera, marks, world) for camera in site.cameras], grid(world.region(site))
        return {
            "heads": entries.heads,
            "aerial": marks.aerial,
            "scale": marks.scale,
            "metresPerPixel": world.aerial and abs(world.aerial.gain),
            "grid": [world.aerial.pixels(line).round(1).tolist() for line in lines] if world.aerial else [],
            "points": [
                {
                    "id": point,
                    "name": name,
                    "typed": marks.places.get(point),
                    "spot": marks.spots.get(point),
                    "place": world.points[point].tolist() if point in world.points else None,
                }
                for point, name in marks.names.items()
            ],
            "cameras": {
                one.camera.id: camera_view(one, marks, world, lines)
                | {"strangers": strangers(site, world, solved, one.camera.id)}
                for one in solved
            },
            "notes": world.notes,
            "conflicts": {key: {"title": marks.title(key), "rivals": one} for key, one in entries.disputed.items()},
            "unapplied": marks.unapplied,
            "manifest": now.path,
            "trouble": now.trouble,
        }

    @router.get("")
    def state(intersection: str) -> dict[str, Any]:
        return describe(current(workspace, intersection))

    @router.post("")
    def edit(intersection: str, draft: Draft[Changes[Mark]]) -> dict[str, Any]:
        now = current(workspace, intersection)
        for key, mark in draft.body.entries.items() if draft.body else ():
            if mark and key.partition("/")[0] != mark.kind:
                raise InputError(f"{key}: is no key for a {mark.kind}")
            for camera in now.site.cameras:
                if isinstance(mark, LensChoice) and key == f"lens/{camera.id}":
                    check_lens(camera, mark)
        logs.add(now, draft)
        return describe(now)

    @router.post("/camera")
    def save(intersection: str, camera: str, shown: str) -> dict[str, str]:
        """`shown` is the camera's key as the page has it, so that nothing is saved or replaced unseen."""
        with writing:
            now = current(workspace, intersection)
            if now.path is None:
                raise InputError(f"The camera cannot be saved: {now.trouble}")
            marks = Marks.of(now.site, logs.read(now))
            world = World.of(now.site, marks)
            solved = next((Solved.of(one, marks, world) for one in now.site.cameras if one.id == camera), None)
            if solved is None or solved.key != shown:
                raise InputError("Someone has just changed this camera or its points: look at it again, then save")
            return {"copy": save_camera(now.path, now.site, solved, world, workspace.root)}

    @router.post("/aerial")
    async def upload(request: Request) -> Aerial:
        """Stores a picture. An edit then makes it an intersection's."""
        content = bytearray()
        async for part in request.stream():
            content += part
            if len(content) > MAX_BYTES:
                raise InputError(f"That file is over {MAX_BYTES >> 20} MB: crop it to the intersection")
        return await run_in_threadpool(store_aerial, workspace.root, bytes(content))

    @router.get("/aerial")
    def aerial(intersection: str, picture: PictureId) -> Response:
        return Response(read_aerial(logs.roots(current(workspace, intersection)), picture), media_type="image/jpeg")

    return router
