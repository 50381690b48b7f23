"""The Tracks page's requests."""

from functools import cache
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic_core import to_json

from rise_ray.formats.edits import Draft
from rise_ray.review.tracks import requests
from rise_ray.review.workspace import Workspace

if TYPE_CHECKING:
    from rise_ray.review.tracks.service import Service


def _ids(intersection: str, recording: str) -> tuple[str, str]:
    return intersection, recording


Ids = Annotated[tuple[str, str], Depends(_ids)]


def routes(workspace: Workspace) -> APIRouter:
    router = APIRouter()

    @cache
    def service() -> Service:
        """Its imports take a second, for which the other pages should not wait."""
        from rise_ray.review.tracks.service import Service

        return Service(workspace)

    @router.get("")
    def overview(ids: Ids, stamp: str | None = None) -> Response:
        return _reply(service().overview(ids, stamp))

    @router.get("/frame")
    def frame(ids: Ids, frame: Annotated[requests.Frame, Query()]) -> Response:
        return _reply(service().frame(ids, frame))

    @router.get("/path")
    def path(ids: Ids, track: str) -> Response:
        return _reply(service().path(ids, track))

    @router.get("/ground")
    def ground(ids: Ids, camera: str, u: float, v: float, above: float) -> Response:
        return _reply(service().ground(ids, camera, (u, v), above))

    @router.post("/preview")
    def preview(ids: Ids, sketch: requests.Sketch) -> Response:
        return _reply(service().preview(ids, sketch))

    @router.post("/corrections")
    def correct(ids: Ids, draft: Draft[requests.Correct]) -> Response:
        return _reply(service().correct(ids, draft))

    @router.post("/marks")
    def mark(ids: Ids, draft: Draft[requests.Mark]) -> Response:
        return _reply(service().mark(ids, draft))

    return router


def _reply(content: object) -> Response:
    """FastAPI's own encoder is too slow for a frame's thousands of numbers."""
    return Response(to_json(content, inf_nan_mode="null"), media_type="application/json")
