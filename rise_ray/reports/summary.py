"""What the report says of one recording's tracks and cameras. It needs no labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import ValidationError

from rise_ray.formats.categories import CATEGORIES
from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.inputs import Strict, explain
from rise_ray.recordings.manifest import Camera
from rise_ray.scoring.answers.box_matching import MIN_IOU
from rise_ray.storage import files
from rise_ray.storage.run_directory import encode_id_path

SUMMARY, VIDEO, STILL, BIRDS_EYE = "summary.json", "overlay.mp4", "overlay.jpg", "birds_eye.png"
_AGREEMENT_BINS = 20


def folder_of(intersection: str, recording: str) -> str:
    """Where a recording's files lie, relative to the reports' folder."""
    return f"recordings/{encode_id_path(intersection, recording)}"


class Agreement(Strict):
    """Of the IoUs between tracked masks' boxes and those of the fitted shapes."""

    median: float
    matching: float
    """The share at an IoU of 0.5 or more."""
    histogram: list[int]
    """Masks in equal steps of IoU from 0 to 1."""

    @classmethod
    def of(cls, observations: Observations) -> Self | None:
        values = observations.agreement[~np.isnan(observations.agreement)]
        if not len(values):
            return None
        histogram = np.histogram(values, _AGREEMENT_BINS, (0, 1))[0].tolist()
        return cls(median=float(np.median(values)), matching=float(np.mean(values >= MIN_IOU)), histogram=histogram)


class Correction(Strict):
    """What rig refinement did to one camera."""

    disagreement_before: float | None
    """Pixels, like `disagreement_after`."""
    disagreement_after: float | None
    moved: float
    """Metres."""
    turned: float
    """Degrees."""
    time_offset: float
    """Seconds."""
    knocked: bool

    @classmethod
    def of(cls, camera: Camera, rig: Rig) -> Self:
        given, refined, facts = camera.calibration(), rig.calibration(camera), rig.cameras[camera.id]
        turn = refined.world_to_camera[:3, :3] @ np.linalg.inv(given.world_to_camera[:3, :3])
        return cls(
            **facts.model_dump(include=set(cls.model_fields)),
            moved=float(np.linalg.norm(refined.centre - given.centre)),
            turned=float(np.degrees(np.arctan2(np.linalg.norm(turn - turn.T) / np.sqrt(2), np.trace(turn) - 1))),
        )


class CameraSummary(Strict):
    id: str
    masks: int
    """That belong to a track."""
    agreement: Agreement | None
    correction: Correction | None
    """None without calibration."""


class RecordingSummary(Strict):
    format_version: Literal[1] = 1
    intersection: str
    recording: str
    seconds: float
    tracks: dict[str, int]
    """By category: those in 3D."""
    flat_tracks: int = 0
    """Those of uncalibrated cameras, each of which counts a road user again."""
    support: list[int]
    """Cuboids with a mask in no view, in one, in two, and in three or more."""
    agreement: Agreement | None
    cameras: list[CameraSummary]
    notes: list[str]
    """The tracker's."""
    overlay: tuple[float, float]
    """Seconds: what the overlay spans."""
    still: float
    """Seconds: the moment of the still, and of the cuboids in the bird's-eye plot."""
    pictures: list[str]
    """The files that lie beside this one."""

    @property
    def folder(self) -> str:
        return folder_of(self.intersection, self.recording)

    def findings(self) -> list[str]:
        """What the user should act on."""
        knocked = [
            f"camera {camera.id} seems to have been knocked: it had to be turned by {fix.turned:.1f}° and moved by "
            f"{fix.moved:.2f} m. The tracks use the corrected pose; calibrate it again"
            for camera in self.cameras
            if (fix := camera.correction) and fix.knocked
        ]
        tracked = self.tracks or self.flat_tracks
        idle = [
            f"no mask of camera {camera.id} belongs to a track: check its pictures and its calibration"
            for camera in self.cameras
            if tracked and not camera.masks
        ]
        empty = [] if tracked else ["no road user was tracked"]
        return [*knocked, *idle, *empty, *self.notes]

    @classmethod
    def read(cls, path: str) -> Self:
        try:
            return cls.model_validate_json(files.read_bytes(path))
        except ValidationError as error:
            raise explain(error, path) from None


def count_tracks(tracks: Tracks) -> dict[str, int]:
    counts = Counter(tracks.category[np.unique(tracks.track_id, return_index=True)[1]].tolist())
    return {category: counts[category] for category in CATEGORIES if counts[category]}


def summarise_cameras(cameras: Sequence[Camera], rig: Rig, observations: Observations) -> list[CameraSummary]:
    summaries = []
    for camera in cameras:
        own = observations[observations.camera == camera.id]
        correction = Correction.of(camera, rig) if camera.id in rig.cameras else None
        summaries.append(
            CameraSummary(id=camera.id, masks=len(own), agreement=Agreement.of(own), correction=correction)
        )
    return summaries
