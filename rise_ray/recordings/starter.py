"""Writes a first manifest for a folder of recordings and calibration files."""

import json
import posixpath
from dataclasses import dataclass
from typing import Any

import numpy as np

from rise_ray.arrays import Floats
from rise_ray.inputs import InputError
from rise_ray.recordings.calibration import Calibration
from rise_ray.recordings.importers.imported import Imported
from rise_ray.recordings.manifest import FORMAT_VERSION, MAX_CAMERAS, View, read_manifest
from rise_ray.recordings.pictures import Size
from rise_ray.recordings.plausibility import USUAL_HEIGHTS, check_rig
from rise_ray.recordings.survey import FoundCamera, FoundSite, survey
from rise_ray.recordings.timeline import open_pictures
from rise_ray.storage import files

_REGION = 40  # metres from the region's centre to its sides: the paper's
_REACH = 60.0  # metres from a camera within which road users are large enough to track
_POLE = 7.0  # metres: the height that is assumed where nothing tells the ground's
_TALLEST_POLE = 20.0  # metres: a camera higher above z = 0 more likely stands on higher ground than on a roof


@dataclass(frozen=True)
class Starter:
    path: str
    found: list[str]
    """A line for each intersection, with its cameras and recordings."""
    to_do: list[str]
    """What a person must fill in or check. The manifest repeats it in comments."""


def write_starter(folder: str) -> Starter:
    """Writes `manifest.yaml` in the folder, and never over one that is there."""
    folder = files.resolve(folder)
    path = files.join(folder, "manifest.yaml")
    if not files.is_folder(folder):
        raise InputError(f"{folder}: no such folder: name the one that holds the videos and calibration files")
    if files.exists(path):
        raise InputError(f"{path}: is already there: edit it, or move it away to start again")
    sites, to_do = survey(folder)
    if not sites[0].cameras:
        problem = f"{folder}: holds no video, no numbered or timed pictures and no calibration: name another folder"
        raise InputError("\n".join([problem, *sites[0].doubts]))
    drafts = [_Draft(folder, site) for site in sites]
    intersections = [line for draft in drafts for line in draft.lines()]
    to_do += [f"{draft.id}: {task}" if len(drafts) > 1 else task for draft in drafts for task in draft.to_do]
    lines = [
        "# Paths are relative to this file. Check it with: rise check manifest.yaml --pictures check",
        *(f"# TO DO: {_line(task)}" for task in to_do),
        f"format_version: {FORMAT_VERSION}",
        "intersections:",
        *intersections,
    ]
    files.write_bytes(path, "".join(f"{line}\n" for line in lines).encode())
    return Starter(path, [draft.summary for draft in drafts], to_do or _first_check(path))


def _first_check(path: str) -> list[str]:
    try:
        return [warning for site in read_manifest(path).intersections for warning in check_rig(site, site.cameras)]
    except InputError as error:
        return [str(error)]


class _Draft:
    """One intersection, of a manifest in the folder `root`."""

    def __init__(self, root: str, site: FoundSite) -> None:
        self.folder, self.cameras, self.to_do = site.folder, site.cameras, site.doubts
        self.id, self.below = posixpath.basename(site.folder), site.folder.removeprefix(root).lstrip("/")
        self.recordings = sorted({name for camera in self.cameras for name in camera.views}) or ["r0"]
        self.calibrations: list[Calibration] = []
        self.formats: set[str] = set()
        self.rates: list[float] = []

    @property
    def summary(self) -> str:
        cameras = ", ".join(camera.id for camera in self.cameras)
        return f"{self.id}: cameras: {cameras}; recordings: {', '.join(self.recordings)}"

    def lines(self) -> list[str]:
        cameras = [line for camera in self.cameras for line in self._camera(camera)]
        if len(self.formats) > 1 or (len(self.calibrations) > 1 and "its own" in min(self.formats)):
            self.to_do.append(
                f"check that all cameras share one world: they come from {'; '.join(sorted(self.formats))}"
            )
        if len(self.cameras) > MAX_CAMERAS:
            self.to_do.append(f"there are {len(self.cameras)} cameras: divide them among intersections")
        site = [*self._ground(), "cameras:", *cameras, "recordings:", *self._recordings()]
        return [
            f"- id: {_yaml(self.id)}",
            "  # split: test  # keeps this intersection out of training",
            *(f"  {line}" for line in site),
        ]

    def _path(self, name: str) -> str:
        return files.join(self.below, name)

    def _camera(self, camera: FoundCamera) -> list[str]:
        found, name = camera.calibration, f"camera {camera.id!r}"
        size = self._open(camera) or (found.image_size if found else None)
        if not size:
            self.to_do.append(f"{name}: fill in image_size, as [width, height]")
        if not camera.views:
            self.to_do.append(f"{name}: no video is named after it: add its views, or remove it")
        lines = [f"image_size: {_yaml(size)}"]
        if camera.occluders:
            lines.append(f"occluders: {_yaml(self._path(camera.occluders))}  # its non-zero pixels hide the road")
        if found:
            lines += [f"# From {_yaml(camera.sources)}: {_line(found.format)}", *self._optics(name, found, size)]
        else:
            self.to_do.append(f"{name}: add a calibration, as `rise calibrate` does, or it gives 2D tracks only")
        return [f"- id: {_yaml(camera.id)}", *(f"  {line}" for line in lines)]

    def _optics(self, name: str, found: Imported, size: Size | None) -> list[str]:
        """Commented out, where half of the calibration is missing."""
        intrinsics, placed, lens = found.intrinsics, found.world_to_camera, found.lens or "pinhole"
        distortion = np.empty(0) if found.distortion is None else found.distortion
        if intrinsics is not None and size and found.image_size and found.image_size != size:
            intrinsics = _rescaled(intrinsics, found.image_size, size)
            self.to_do.append(f"{name}: its intrinsics were scaled from {found.image_size}: check for a crop")
        if len(distortion) == 4 and not found.lens:
            self.to_do.append(f"{name}: four distortion coefficients fit both lenses: check `lens`")
        lines = [
            f"lens: {lens}  # pinhole or fisheye, as OpenCV defines them",
            *_matrix("intrinsics", intrinsics, "[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]"),
            f"distortion: {_yaml(distortion.tolist())}",
            *_matrix("world_to_camera", placed, "to x right, y down, z forward"),
        ]
        if intrinsics is None or placed is None:
            lacking = "intrinsics" if intrinsics is None else "world_to_camera"
            self.to_do.append(f"{name}: add {lacking}, or it gives 2D tracks only")
            return [f"# {line}" for line in lines]
        width, height = size or np.round(2 * intrinsics[:2, 2]).astype(int).tolist()
        self.calibrations.append(Calibration((width, height), lens, intrinsics, distortion, placed))
        self.formats.add(found.format)
        return lines

    def _open(self, camera: FoundCamera) -> Size | None:
        """The size of its pictures. Also notes their rate."""
        size = None
        for view in (view for view in camera.views.values() if view.keys() & {"video", "frames"}):
            kind = "video" if "video" in view else "frames"
            if "frame_rate" in view:
                self.to_do.append(f"camera {camera.id!r}: frame_rate is a guess: give its pictures' true rate")
            try:
                source = open_pictures(View(**view | {kind: files.join(self.folder, view[kind])}))
                steps = np.diff(source.times(0, 5))
            except InputError as error:
                self.to_do.append(str(error))
                continue
            size = source.size
            self.rates += [1 / float(np.median(steps))] if len(steps) else []
        return size

    def _ground(self) -> list[str]:
        if not self.calibrations:
            return ["# region: {x: [-40, 40], y: [-40, 40]}  # metres: needed once a camera is calibrated"]
        centres = np.array([calibration.centre for calibration in self.calibrations])
        stated = [c.calibration.ground_z for c in self.cameras if c.calibration and c.calibration.ground_z is not None]
        ground_z = float(np.median(stated)) if stated else 0.0
        if not stated and not USUAL_HEIGHTS[0] < (lowest := float(centres[:, 2].min())) < _TALLEST_POLE:
            ground_z = lowest - _POLE
            self.to_do.append(
                f"ground_z is a guess, {_POLE:g} m below the lowest camera, which is at z = {lowest:.1f}: give the "
                "road's true height"
            )
        x, y = np.round(_best_seen(self.calibrations, centres, ground_z)).astype(int).tolist()
        region = f"{{x: [{x - _REGION}, {x + _REGION}], y: [{y - _REGION}, {y + _REGION}]}}"
        return [
            f"region: {region}  # metres, where most views overlap",
            f"ground_z: {round(ground_z, 1)}  # the road's rough height: z points up",
        ]

    def _recordings(self) -> list[str]:
        fps, lines = 10 if min(self.rates, default=10) > 9 else 5, []
        if any("masks" in view for camera in self.cameras for view in camera.views.values()):
            self.to_do.append(f"fps is {fps}: make it the rate at which the masks' frames are numbered")
        for recording in self.recordings:
            lines += [
                f"- id: {_yaml(recording)}",
                f"  fps: {fps}  # the sampling rate, whatever the video's own: questions need a multiple of 5",
                "  views:  # add `offset: SECONDS` to a view that started late",
            ]
            for camera in (camera for camera in self.cameras if recording in camera.views):
                found = camera.views[recording]
                paths = {key: self._path(found[key]) for key in found.keys() & {"video", "frames", "masks"}}
                view = ", ".join(f"{key}: {_yaml(value)}" for key, value in (found | paths).items())
                lines.append(f"    {_yaml(camera.id)}: {{{view}}}")
        return lines


def _best_seen(calibrations: list[Calibration], centres: Floats, ground_z: float) -> Floats:
    """(2,): the middle of the ground that the most cameras show nearby."""
    steps = np.linspace(-_REACH, _REACH, 61)
    points = np.median(centres[:, :2], axis=0) + np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    views = np.zeros(len(points))
    for calibration, centre in zip(calibrations, centres, strict=True):
        near = np.linalg.norm(points - centre[:2], axis=1) < _REACH
        views += near & calibration.project(np.c_[points, np.full(len(points), ground_z)])[1]
    middle: Floats = points[views == views.max()].mean(0)
    return middle


def _rescaled(intrinsics: Floats, made_for: Size, size: Size) -> Floats:
    x, y = np.divide(size, made_for)
    scaled: Floats = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]) @ intrinsics
    return scaled


def _matrix(key: str, rows: Floats | None, comment: str) -> list[str]:
    return [f"{key}:  # {comment}", *(f"- {_yaml(row)}" for row in ([] if rows is None else (rows + 0.0).tolist()))]


def _line(text: str) -> str:
    return " ".join(text.split())


def _yaml(value: Any) -> str:
    """JSON is YAML, and quotes any text."""
    return json.dumps(value, ensure_ascii=False)
