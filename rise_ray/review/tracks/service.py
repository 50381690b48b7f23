"""Answers the page from the recordings that are open."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import numpy as np

from rise_ray.editing.tracks.anchors import NotFound
from rise_ray.editing.tracks.unedited import Unedited
from rise_ray.formats.edits import Draft
from rise_ray.inputs import InputError
from rise_ray.review.tracks import drafting, replies, requests
from rise_ray.review.tracks.desk import Desk
from rise_ray.review.tracks.replies import Json
from rise_ray.review.workspace import Workspace
from rise_ray.storage.run_directory import encode_id_path

_DESKS = 2  # recordings that stay in memory

Ids = tuple[str, str]


class Service:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, Lock()
        self._desks: dict[Ids, Desk] = {}

    def overview(self, ids: Ids, stamp: str | None) -> Json | None:
        """None if it still has the `stamp` that the page knows. Only this looks for what others have changed."""
        desk = self._current(ids)
        if desk is None:
            marker = self._workspace.folder.markers.read(f"tracks/{encode_id_path(*ids)}")
            return {"stamp": None, "failure": marker and marker.failure}
        state = desk.refresh()
        return None if replies.stamp(state) == stamp else replies.overview(desk, state)

    def frame(self, ids: Ids, index: int) -> Json:
        desk = self._desk(ids)
        return replies.frame(desk, desk.state, index)

    def path(self, ids: Ids, name: str) -> Json | None:
        track = self._desk(ids).state.roster.get(name)
        return replies.path(track) if track else None

    def ground(self, ids: Ids, camera: str, pixel: tuple[float, float], above: float) -> list[float] | None:
        """The x and y of what a pixel shows at some metres above the road. None above the horizon."""
        cameras = self._desk(ids).cameras
        if camera not in cameras.calibrations:
            raise InputError(f"Camera {camera!r} has no calibration: give it one on the Calibration page")
        point = np.array(cameras.rig.ground.origin)
        for _ in range(3):  # a road is nearly level, so each step gains a digit
            height = float(cameras.rig.ground.height(point[0], point[1])) + above
            point = cameras.calibrations[camera].on_plane(np.array(pixel) - 0.5, height)[:2]
        return point.tolist() if np.isfinite(point).all() else None

    def preview(self, ids: Ids, sketch: requests.Sketch) -> Json:
        desk = self._desk(ids)
        track = desk.state.roster.get(sketch.track)
        row = drafting.standing(
            desk.state.roster, sketch.frame, (sketch.x, sketch.y, sketch.yaw), np.array(sketch.size)
        )
        return replies.preview(desk, track, row) if track and not track.flat else {}

    def correct(self, ids: Ids, draft: Draft[requests.Correct]) -> Json:
        desk = self._desk(ids)
        with _explained():
            return replies.overview(desk, desk.correct(draft)) | {"made": draft.id}

    def mark(self, ids: Ids, draft: Draft[requests.Mark]) -> Json:
        desk = self._desk(ids)
        with _explained():
            return replies.overview(desk, desk.mark(draft))

    def _desk(self, ids: Ids) -> Desk:
        desk = self._desks.get(ids) or self._current(ids)
        if desk is None:
            raise InputError("This recording has no tracks now: load the page again")
        return desk

    def _current(self, ids: Ids) -> Desk | None:
        """Reads the tracks again if a run has made them anew. While it is making them, the earlier ones stay."""
        workspace = self._workspace
        workspace.recording(*ids)
        with self._lock:
            desk, unedited = self._desks.get(ids), Unedited.find(workspace.folder, ids)
            if unedited and (desk is None or desk.unedited.key != unedited.key):
                workspace.reload()
                read = Desk(workspace, ids, unedited)
                if Unedited.find(workspace.folder, ids) == unedited:  # else a run replaced files as they were read
                    desk = read
            if desk:
                others = [item for item in self._desks.items() if item[0] != ids]
                self._desks = dict([*others, (ids, desk)][-_DESKS:])
            return desk


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except NotFound as error:
        raise InputError(f"This cannot be done: {error}.") from None
