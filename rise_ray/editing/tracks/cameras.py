"""A recording's cameras as its refined rig has them: where cuboids lie in the images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rise_ray.arrays import Bools, Floats
from rise_ray.editing.tracks.edits import Cuboid, Placed, Sighting
from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import Tracks
from rise_ray.qa.geometry import area, iou
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import Intersection, Recording

_IN_PLACE = 0.5  # IoU with its stored image boxes, below which a cuboid was placed under another calibration


@dataclass(frozen=True)
class Cameras:
    rig: Rig
    calibrations: dict[str, Calibration]
    """Of the recording's calibrated cameras, by id."""
    fps: float

    @classmethod
    def of(cls, site: Intersection, recording: Recording, rig: Rig) -> Self:
        cameras = [camera for camera in map(site.camera, recording.views) if camera.calibrated]
        return cls(rig, {c.id: rig.calibration(c) for c in cameras if c.id in rig.cameras}, recording.fps)

    def frame(self, time: float) -> int:
        return round(time * self.fps)

    def boxes(self, camera: str, cuboids: Tracks) -> Floats:
        """(rows, 4) pixels around the cuboids, cut to the image. A box has no area where the camera does not see."""
        calibration = self.calibrations[camera]
        pixels = calibration.project(cuboids.corners())[0] + 0.5
        boxes = np.hstack([np.fmin.reduce(pixels, 1), np.fmax.reduce(pixels, 1)])
        cut: Floats = np.nan_to_num(boxes).clip(0, calibration.image_size * 2)
        return cut

    def sightings(self, cuboids: Tracks) -> list[list[Sighting]]:
        """Of each row, in the cameras that have its centre in the image."""
        found: list[list[Sighting]] = [[] for _ in range(len(cuboids))]
        for camera, calibration in self.calibrations.items():
            boxes, inside = self.boxes(camera, cuboids), calibration.project(_centres(cuboids))[1]
            for row in np.flatnonzero(inside & (area(boxes) > 0)):
                found[row].append(Sighting(camera=camera, time=cuboids.time[row], box=boxes[row].round(2).tolist()))
        return found

    def in_sight(self, cuboids: Tracks) -> Bools:
        """(rows,): whether some camera has its centre in the image."""
        seen = np.zeros(len(cuboids), bool)
        for calibration in self.calibrations.values():
            seen |= calibration.project(_centres(cuboids))[1]
        return seen

    def rows(self, cuboids: Sequence[Cuboid], frame: int, category: str = "") -> Tracks:
        """As rows that a reviewer has made: certain, standing, and with their masks yet to be found."""
        columns = {name: np.array([getattr(one, name) for one in cuboids], float) for name in Cuboid.model_fields}
        rest = {"frame": frame, "track_id": 0, "time": frame / self.fps, "category": category, "speed": 0.0}
        rest |= {"views": -1, "confidence": 1.0}
        return Tracks(**columns, **{name: np.full(len(cuboids), value) for name, value in rest.items()})

    def place(self, cuboids: Tracks) -> list[Placed]:
        columns = {name: getattr(cuboids, name).tolist() for name in (*Cuboid.model_fields, "time")}
        return [
            Placed(**{name: values[row] for name, values in columns.items()}, sightings=tuple(sightings))
            for row, sightings in enumerate(self.sightings(cuboids))
        ]

    def in_place(self, cuboids: Sequence[Placed]) -> bool:
        """Whether, on the whole, they lie in the images where they lay when they were placed."""
        rows, overlaps = self.rows(cuboids, 0), []
        for camera in self.calibrations:
            stored = [(row, s.box) for row, one in enumerate(cuboids) for s in one.sightings if s.camera == camera]
            if stored:
                overlaps += [
                    *iou(self.boxes(camera, rows)[[row for row, _ in stored]], np.array([b for _, b in stored]))
                ]
        return bool(np.mean(overlaps) >= _IN_PLACE) if overlaps else not any(one.sightings for one in cuboids)


def _centres(cuboids: Tracks) -> Floats:
    return np.column_stack([cuboids.x, cuboids.y, cuboids.z])
