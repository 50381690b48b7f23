"""One recording under review: its tracks, read once, and its logs, read as they grow."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from threading import RLock

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.editing.tracks import edits
from rise_ray.editing.tracks.anchors import NotFound, find
from rise_ray.editing.tracks.replay import Corrected, read_roster, replay
from rise_ray.editing.tracks.roster import Roster
from rise_ray.editing.tracks.unedited import Unedited
from rise_ray.editing.tracks.verification import PROBLEMS, Verified, Verifier, true_boxes
from rise_ray.formats.categories import VEHICLES
from rise_ray.formats.edits import Draft, History
from rise_ray.inputs import InputError
from rise_ray.review.tracks import drafting, requests
from rise_ray.review.tracks.doubts import Doubt, doubts
from rise_ray.review.tracks.masks import MaskShelf
from rise_ray.review.tracks.voxels import Voxels
from rise_ray.review.workspace import Workspace
from rise_ray.storage.cache_key import compute_hash

_TIMES = 300  # frames whose times are looked up together, since that opens the video
_PATHS, _STRIDE = 100, 3  # how many are drawn, and metres between their points


@dataclass(frozen=True)
class State:
    corrections: History[edits.Correction]
    marks: History[edits.Mark]
    corrected: Corrected
    verified: dict[int, Verified]
    approved: set[str]
    """Names of tracks."""
    version: str
    """Changes whenever a frame would look different."""

    @property
    def roster(self) -> Roster:
        return self.corrected.roster


class Desk:
    def __init__(self, workspace: Workspace, ids: tuple[str, str], unedited: Unedited) -> None:
        folder, self.ids, self.unedited = workspace.folder, ids, unedited
        self.site, self.recording = workspace.site(ids[0]), workspace.recording(*ids)
        self.timeline, self.voxel = workspace.timeline(*ids), workspace.settings.tracking.voxel
        self.masks = {camera: MaskShelf(folder.masks(*ids, camera)) for camera in self.recording.views}
        self._unedited = read_roster(folder, self.site, self.recording, unedited)
        self.cameras = self._unedited.cameras
        self._verifier = Verifier(self.cameras, unedited.key)
        self.basis = self._verifier.basis
        self._corrections, self._marks = edits.corrections_log(folder, ids), edits.marks_log(folder, ids)
        self._approved: dict[str, str | None] = {}
        self._lock, self._times = RLock(), lru_cache(maxsize=64)(self._read_times)
        self.state = self._state(self._corrections.read(), self._marks.read())

    @cached_property
    def doubts(self) -> dict[str, Doubt]:
        return doubts(list(self._unedited.everyone()), self.site.region, self.timeline.frames, self.recording.fps)

    @cached_property
    def traffic(self) -> list[list[list[float]]]:
        """Some vehicles' paths in metres, which show from above where the road is."""
        rows = [track.base for track in self._unedited.everyone() if track.category in VEHICLES][:_PATHS]
        paths = (
            np.c_[one.x, one.y][np.unique(np.cumsum(one.speed) // (_STRIDE * self.cameras.fps), return_index=True)[1]]
            for one in rows
        )
        return [path.round(1).tolist() for path in paths]

    @cached_property
    def voxels(self) -> Voxels:
        return Voxels(self.site, self.cameras.rig, self.voxel)

    def time(self, camera: str, frame: int) -> float:
        """Seconds: when the frame's picture was taken. NaN where the view did not see it."""
        return float(self._times(camera, frame // _TIMES)[frame % _TIMES])

    def _read_times(self, camera: str, block: int) -> Floats:
        return self.timeline.views[camera].times(range(block * _TIMES, (block + 1) * _TIMES))

    def refresh(self) -> State:
        with self._lock:
            corrections, marks = self._corrections.read(), self._marks.read()
            if corrections is not self.state.corrections or marks is not self.state.marks:
                self.state = self._state(corrections, marks)
            return self.state

    def correct(self, draft: Draft[requests.Correct]) -> State:
        """Stores the edit as its author meant it: on the tracks as they were shown, whatever others have done since."""
        with self._lock:
            history = self._corrections.read()
            if all(edit.id != draft.id for edit in history.edits):
                body = self._as_meant(draft, history)
                self._corrections.add(Draft[edits.Correction].model_validate(dict(draft) | {"body": body}))
            return self.refresh()

    def _as_meant(self, draft: Draft[requests.Correct], history: History[edits.Correction]) -> edits.Correction | None:
        shown = replay(self._unedited, history.shown_to(draft))
        if draft.body is None:
            # Stored, it would open the conflict again.
            rivals = shown.rivals(draft.undoes)
            if rivals and rivals.isdisjoint(one.edit.id for one in replay(self._unedited, history).outcomes):
                raise NotFound("someone has just settled this conflict the other way")
            return None
        self._check(draft.body)
        verified = [frame for frame, mark in self.state.verified.items() if mark.state not in PROBLEMS]
        body = drafting.correction(shown.roster, draft.body, verified)
        if problem := shown.roster.after(draft.id, body).problem:
            raise NotFound(problem)
        return body

    def mark(self, draft: Draft[requests.Mark]) -> State:
        """On the tracks that frames were last served from, so that nobody verifies an edit that they were not shown."""
        with self._lock:
            request, roster = draft.body, self.state.roster
            body: edits.Mark | None = None
            if request is not None:
                self._check(request)
            if isinstance(request, requests.Verify):
                if not self.cameras.calibrations:
                    raise NotFound("only cuboids are evaluated, and no camera here has a calibration")
                boxes = true_boxes(roster, request.frame) if request.kind == "verify" else None
                body = edits.Verify(time=request.frame / self.cameras.fps, boxes=boxes, basis=self.basis)
            elif request is not None:
                body = edits.Approve(
                    track=drafting.anchor(self._unedited, drafting.named(self._unedited, request.track))
                )
            self._marks.add(Draft[edits.Mark].model_validate(dict(draft) | {"body": body}))
            return self.refresh()

    def _check(self, request: requests.Request) -> None:
        if request.basis != self.basis:
            raise InputError("The recording was tracked again meanwhile: make this edit again on the new tracks")
        if request.frame not in self.timeline.frames:
            raise InputError(f"The recording has no frame {request.frame}")

    def _state(self, corrections: History[edits.Correction], marks: History[edits.Mark]) -> State:
        corrected = replay(self._unedited, corrections)
        for edit in marks.standing:
            if isinstance(edit.change, edits.Approve) and edit.id not in self._approved:
                self._approved[edit.id] = None
                with suppress(NotFound):  # its track has changed, and so comes back into the queue
                    self._approved[edit.id] = find(self.cameras, edit.change.track, self._unedited.everyone()).name
        approved = {name for edit in marks.standing if (name := self._approved.get(edit.id))}
        verified = self._verifier.frames(corrected.roster, marks)
        return State(corrections, marks, corrected, verified, approved, compute_hash(self.basis, corrections.heads))
