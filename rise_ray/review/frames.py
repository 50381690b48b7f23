"""Frames as JPEG. A view's decoder stays open, so the next frame costs one decode and no seek."""

from collections import OrderedDict
from collections.abc import Iterator
from threading import Lock
from typing import Annotated

import cv2
from fastapi import APIRouter, Query, Response

from rise_ray.inputs import InputError
from rise_ray.recordings.pictures import Size
from rise_ray.recordings.timeline import Picture, PictureView
from rise_ray.review.workspace import Workspace

_QUALITY = 85
_DECODERS = 32  # that stay open: twice the most cameras
_KEPT = 64  # pictures of each decoder: with the most decoders at 1080p, about 600 MB
_BEHIND = 20  # pictures that are made on the way to a step backwards, since more such steps will follow
_AHEAD = 20  # pictures through which it is quicker to go on than to seek
_STRETCH = 300  # pictures that a decoder is opened for


class _Decoder:
    """Every `step`-th frame of one view, at one size."""

    def __init__(self, view: PictureView, size: Size | None, step: int) -> None:
        self._view, self._size, self._step, self._lock = view, size, step, Lock()
        self._kept: OrderedDict[int, bytes] = OrderedDict()
        self._pictures: Iterator[Picture] = iter(())
        self._left = range(0)
        """The frames that `_pictures` has yet to pass."""

    def jpeg(self, frame: int) -> bytes:
        """Empty where the view did not see the frame."""
        with self._lock:
            if frame not in self._kept:
                self._reach(frame)
            self._kept.move_to_end(frame)
            while len(self._kept) > _KEPT:
                self._kept.popitem(last=False)
            return self._kept[frame]

    def _reach(self, frame: int) -> None:
        left, step = self._left, self._step
        self._left = range(0)  # until it is reached: a decoder that has raised an error gives no more
        if frame not in left[:_AHEAD]:
            backwards = any(frame + ahead * step in self._kept for ahead in range(1, _BEHIND))
            first = frame - min(_BEHIND * backwards, frame // step) * step
            left = range(first, first + _STRETCH * step, step)
            self._pictures = self._view.pictures(left, self._size)
        reached = left.start - step
        while reached < frame and (picture := next(self._pictures, None)):
            reached, bgr = picture.frame, cv2.cvtColor(picture.image, cv2.COLOR_RGB2BGR)
            self._kept[reached] = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()
        for passed in range(left.start, max(frame, reached) + 1, step):
            self._kept.setdefault(passed, b"")
        self._left = range(max(frame, reached) + step, left.stop, step)


def routes(workspace: Workspace) -> APIRouter:
    router, lock = APIRouter(), Lock()
    decoders: OrderedDict[object, _Decoder] = OrderedDict()

    @router.get("")
    def frame(
        intersection: str,
        recording: str,
        camera: str,
        frame: Annotated[int, Query(ge=0, lt=1 << 31)],
        width: Annotated[int | None, Query(ge=16)] = None,
        step: Annotated[int, Query(ge=1, le=1000)] = 1,
    ) -> Response:
        """`step` is how many frames on the next request will be. No content means "not seen"."""
        with lock:
            view = workspace.timeline(intersection, recording).views.get(camera)
            if view is None:
                raise InputError(f"{recording!r} has no view from {camera!r}: choose another")
            if not isinstance(view, PictureView) or frame not in view.frames:
                return Response(status_code=204)
            full = view.source.size
            size = (width, max(1, round(full[1] * width / full[0]))) if width and width < full[0] else None
            key = id(view), size, step, frame % step
            found = decoders.setdefault(key, _Decoder(view, size, step))
            decoders.move_to_end(key)
            if len(decoders) > _DECODERS:
                decoders.popitem(last=False)
        jpeg = found.jpeg(frame)
        return Response(jpeg, media_type="image/jpeg") if jpeg else Response(status_code=204)

    return router
