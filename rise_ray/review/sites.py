"""What the Priors and Calibration pages share: an intersection as its manifest has it now, and its logs."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import shapely

from rise_ray.arrays import Floats
from rise_ray.editing.entries import Changes, Entries, roots
from rise_ray.formats.edit_log import Log
from rise_ray.formats.edits import Draft, Edit
from rise_ray.formats.rigs import Ground
from rise_ray.inputs import InputError
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.manifest import Intersection, Manifest, read_manifest
from rise_ray.review.workspace import Workspace
from rise_ray.storage import files

Pixels = list[list[float] | None]
"""From the image's top left corner. None stands for a point that the lens cannot show."""

_STEP = 1.0  # metres between the points of a line that a lens bends
_MOST_STEPS = 500  # along one line, however long
_MARGIN = 2.0  # image sides beyond its edges, further than which a point is not worth drawing to


@dataclass(frozen=True)
class Current:
    site: Intersection
    path: str | None
    """Of its manifest. None where that cannot be read, and `site` is as the last run saw it."""
    trouble: str = ""
    """Why not."""


def current(workspace: Workspace, intersection: str) -> Current:
    """A run's record is of its last run, and calibration may have changed the manifest since."""
    recorded, trouble = workspace.site(intersection), "no manifest of the run has this intersection now"
    for path in workspace.manifest_paths:
        try:
            sites = _manifest(path, files.stamp(path)).intersections
        except (InputError, FileNotFoundError, PermissionError) as error:
            trouble = str(error) if isinstance(error, InputError) else f"{path} cannot be read from here"
            continue
        if site := next((site for site in sites if site.id == intersection), None):
            return Current(site, path)
    return Current(recorded, None, trouble)


@lru_cache(1024)
def _manifest(path: str, stamp: str) -> Manifest:
    return read_manifest(path)


class SiteLogs[Value]:
    """One topic's edits. Those beside the manifest are read too, and new ones go to the workspace's own reviews/."""

    def __init__(self, workspace: Workspace, topic: str, kind: type[Edit[Changes[Value]]]) -> None:
        self._workspace, self._topic, self._kind = workspace, topic, kind
        self._logs: dict[tuple[str, str], Log[Changes[Value]]] = {}

    def roots(self, now: Current) -> list[str]:
        return roots(self._workspace.root, [now.path] if now.path else self._workspace.manifest_paths)

    def read(self, now: Current) -> Entries[Value]:
        return Entries.read(self._log(root, now) for root in self.roots(now))

    def add(self, now: Current, draft: Draft[Changes[Value]]) -> None:
        self._log(self._workspace.root, now).add(draft)

    def _log(self, root: str, now: Current) -> Log[Changes[Value]]:
        return self._logs.setdefault((root, now.site.id), Log(root, self._topic, (now.site.id,), self._kind))


def on_ground(ground: Ground, points: Floats) -> Floats:
    """(n, 3) from (n, 2)."""
    return np.column_stack([points, ground.height(*points.T)])


def pixels_of(camera: Calibration, points: Floats) -> Pixels:
    pixels = camera.project(points)[0] + 0.5
    near = np.abs(pixels / camera.image_size - 0.5).max(1) < 0.5 + _MARGIN
    return [pixel if kept else None for pixel, kept in zip(pixels.round(2).tolist(), near.tolist(), strict=True)]


def trace(camera: Calibration, ground: Ground, line: Floats) -> Pixels:
    """A line (n, 2) on the ground, as the lens bends it. Empty if none of it is in the image."""
    path = shapely.LineString(line)
    points = on_ground(ground, shapely.get_coordinates(path.segmentize(max(_STEP, path.length / _MOST_STEPS))))
    return pixels_of(camera, points) if camera.project(points)[1].any() else []
