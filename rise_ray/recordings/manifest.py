"""The manifest: intersections, their cameras and their recordings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from rise_ray.inputs import ANY_CASE, InputError, Strict, readable, suggest, validate
from rise_ray.recordings.calibration import Calibration, Lens
from rise_ray.recordings.paths import existing, validate_with_paths
from rise_ray.storage import files
from rise_ray.storage.saved import read_yaml

FORMAT_VERSION = 1
MAX_REGION_SIDE = 400  # metres: five times the paper's region
MAX_IMAGE_SIDE = 16_384  # pixels: twice 8K
MAX_CAMERAS = 16
MAX_SECONDS = 31 * 24 * 3600  # of one recording
MAX_NAME = 200  # characters of an id once escaped: file systems allow 255
_YAML = (".yaml", ".yml", ".json", ".gz")


def _numbers(*shape: int, form: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        found = np.array(value, dtype=object).shape
        if found != shape:
            described = f"found {' x '.join(map(str, found))}" if found else f"found {value!r:.40}"
            raise ValueError(f"must be {' x '.join(map(str, shape))} numbers ({described}): write it as {form}")
        return value

    return BeforeValidator(check)


def _flat(numbers: Any) -> Any:
    """OpenCV prints coefficients as a matrix of one row or one column."""
    found = np.array(numbers or (), dtype=object)
    return found.ravel().tolist() if found.ndim == 2 and 1 in found.shape else numbers or ()


def _nameable(identifier: str) -> str:
    if not 0 < len(files.safe_name(identifier)) <= MAX_NAME:
        raise ValueError("is empty or too long to name a file: use a short id")
    return identifier


def _has_frames(path: str) -> bool:
    return files.is_folder(path) or ("*" in path and bool(files.matching(path)))


def _refuse_repeats(ids: Iterable[str], kind: str) -> None:
    for identifier, count in Counter(ids).items():
        if count > 1:
            raise ValueError(f"{count} {kind}s have the id {identifier!r}: give each its own")


Id = Annotated[str, AfterValidator(_nameable)]
File = Annotated[str, existing(files.is_file, "file")]
Matrix = tuple[tuple[float, ...], ...]
Intrinsics = Annotated[Matrix, _numbers(3, 3, form="[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")]
Pose = Annotated[Matrix, _numbers(4, 4, form="three rows of [R | t], then [0, 0, 0, 1]")]
Span = Annotated[tuple[float, float], _numbers(2, form="[lowest, highest]")]
Side = Annotated[int, Field(gt=0, le=MAX_IMAGE_SIDE)]


class Region(Strict):
    """The ground on which road users are tracked: metres, right-handed, z up."""

    x: Span
    y: Span

    @field_validator("x", "y")
    @classmethod
    def _is_a_span(cls, span: tuple[float, float]) -> tuple[float, float]:
        if not 0 < span[1] - span[0] <= MAX_REGION_SIDE:
            raise ValueError(f"spans {span[1] - span[0]:g} m: write [lowest, highest], within {MAX_REGION_SIDE} m")
        return span

    @property
    def centre(self) -> tuple[float, float]:
        return sum(self.x) / 2, sum(self.y) / 2


class Camera(Strict):
    id: Id
    image_size: Annotated[tuple[Side, Side], _numbers(2, form="[width, height]")]
    """Width and height, in pixels."""
    lens: Annotated[Lens, ANY_CASE] = "pinhole"
    """As OpenCV defines them."""
    intrinsics: Intrinsics | None = None
    """With `world_to_camera`. A camera that has neither gives 2D tracks only."""
    distortion: Annotated[tuple[float, ...], BeforeValidator(_flat)] = ()
    """Pinhole: k1, k2, p1, p2, then optionally k3, then k4, k5, k6. Fisheye: k1, k2, k3, k4."""
    world_to_camera: Pose | None = None
    """To the camera's axes: x right, y down, z forward."""
    occluders: File | None = None
    """A picture of the image's size whose non-zero pixels hide the road."""
    private: list[Annotated[list[tuple[float, float]], Field(min_length=3)]] = Field(default_factory=list)
    """Polygons in pixels, such as windows and gardens, that no shard, report or hosted model may show."""

    @field_validator("private")
    @classmethod
    def _is_in_pixels(cls, polygons: list[list[tuple[float, float]]]) -> list[list[tuple[float, float]]]:
        if any(np.ptp(polygon, 0).min() <= 1 for polygon in polygons):
            raise ValueError("a polygon is a pixel wide or less, and would hide nothing: give pixels, not shares of 1")
        return polygons

    @field_validator("intrinsics")
    @classmethod
    def _is_a_camera_matrix(cls, matrix: Matrix | None) -> Matrix | None:
        if matrix and not (matrix[0][0] > 0 and matrix[1][1] > 0 and matrix[1][0] == 0 and matrix[2] == (0, 0, 1)):
            raise ValueError("write it as [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx, fy > 0; is it transposed?")
        return matrix

    @field_validator("world_to_camera")
    @classmethod
    def _is_a_pose(cls, matrix: Matrix | None) -> Matrix | None:
        if matrix and matrix[3] != (0, 0, 0, 1):
            raise ValueError("its last row must be [0, 0, 0, 1]; is it transposed?")
        if matrix and np.linalg.det(matrix) < 1e-6:
            raise ValueError("its top left 3 x 3 is singular or mirrors the world: give a right-handed rotation")
        return matrix

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.intrinsics is None) != (self.world_to_camera is None):
            raise ValueError("has only one of intrinsics and world_to_camera: give both, or neither for 2D tracks")
        if any((np.min(p, 0) >= self.image_size).any() or (np.max(p, 0) < 0).any() for p in self.private):
            raise ValueError("a private polygon lies outside the image: give its pixels at the camera's image_size")
        allowed = (4,) if self.lens == "fisheye" else (4, 5, 8)
        if self.distortion and len(self.distortion) not in allowed:
            counts = " or ".join(map(str, allowed))
            raise ValueError(f"distortion has {len(self.distortion)} numbers: give {counts} for a {self.lens} lens")
        return self

    @property
    def calibrated(self) -> bool:
        return self.world_to_camera is not None

    def calibration(self) -> Calibration:
        if not self.calibrated:
            raise ValueError(f"camera {self.id!r} has no calibration")
        matrices = map(np.array, (self.intrinsics, self.distortion, self.world_to_camera))
        return Calibration(self.image_size, self.lens, *matrices)


class View(Strict):
    """What one camera recorded: a video or a folder of frames, masks, or both."""

    video: Annotated[str, existing(lambda path: bool(files.matching(path)), "file")] | None = None
    """One file, or the files of one recording, as in `north/*.mp4`."""
    frames: Annotated[str, existing(_has_frames, "folder")] | None = None
    """A folder of pictures that are named by their times or numbered, or some of them, as in `frames/*north.jpg`."""
    time_format: str | None = None
    """The names of the pictures or videos without their extension, in `strptime` codes. `%s` is a Unix time."""
    frame_rate: float | None = Field(default=None, gt=0, le=1000)
    """Pictures a second, for `frames` that are numbered and so have no `time_format`. A missing number is a gap."""
    masks: Annotated[str, existing(files.exists, "file or folder")] | None = None
    """Masks made elsewhere: JSON Lines, or a folder of id PNGs. The view then skips the segmenter."""
    offset: float = Field(default=0.0, ge=-MAX_SECONDS, le=MAX_SECONDS)
    """Seconds added to the view's times."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.video and self.frames:
            raise ValueError("has both video and frames: keep one")
        if not (self.has_pictures or self.masks):
            raise ValueError("is empty: give video, frames or masks")
        if self.frames and not (self.time_format or self.frame_rate):
            raise ValueError(
                "has frames but no time_format: add it, as in time_format: '%Y-%m-%d %H-%M-%S-%f', or for numbered "
                "pictures their frame_rate"
            )
        if self.frame_rate and (self.time_format or not self.frames):
            raise ValueError("has a frame_rate, which only frames without a time_format take: remove it")
        if self.time_format and not self.has_pictures:
            raise ValueError("has a time_format but no video or frames: remove it")
        return self

    @property
    def has_pictures(self) -> bool:
        return bool(self.video or self.frames)

    def get_frame_pattern(self) -> str | None:
        """Return the pattern of the video or image files, in the form that `files.matching` takes."""
        return self.video or (self.frames and files.as_pattern(self.frames))


class Recording(Strict):
    id: Id
    fps: float = Field(gt=0, le=120)
    """The sampling rate, whatever the video's own. Questions need a multiple of 5."""
    start: float = Field(default=0.0, ge=0, le=MAX_SECONDS)
    """Seconds after the earliest view's first frame, like `end`. Frame numbers do not depend on it."""
    end: float | None = Field(default=None, le=MAX_SECONDS)
    views: dict[str, View] = Field(min_length=1)
    """By camera id."""
    signals: File | None = None
    """A signal controller's log, as CSV."""
    signals_offset: float = 0.0
    """Seconds added to the log's times."""

    @model_validator(mode="after")
    def _times_agree(self) -> Self:
        if self.end is not None and self.end <= self.start:
            raise ValueError(f"end ({self.end:g}) is not after start ({self.start:g}): correct one of them")
        for camera, view in self.views.items():
            if not view.has_pictures and abs(view.offset) > 0.5 / self.fps:
                raise ValueError(
                    f"views.{camera}.offset moves masks that have no pictures by over half a frame, but frame k of "
                    "imported masks is always the instant k / fps: renumber the masks' frames instead"
                )
        return self


class Intersection(Strict):
    id: Id
    split: Annotated[Literal["train", "test"] | None, ANY_CASE] = None
    """The side of the dataset that it must be on."""
    region: Region | None = None
    """Needed where a camera is calibrated. It may lie far from the origin, as in UTM."""
    ground_z: float = 0.0
    """The road's rough height, in metres."""
    priors: File | None = None
    """Lanes, stop lines, crosswalks and signal heads: YAML, JSON, or a Lanelet2 map whose name ends in .osm."""
    map_origin: tuple[Annotated[float, Field(ge=-80, le=84)], Annotated[float, Field(ge=-180, le=180)]] | None = None
    """The latitude and longitude of x = y = 0, for a Lanelet2 map. Without it, x and y are UTM coordinates."""
    cameras: list[Camera] = Field(min_length=1, max_length=MAX_CAMERAS)
    recordings: list[Recording] = Field(min_length=1)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        cameras = [camera.id for camera in self.cameras]
        _refuse_repeats(cameras, "camera")
        _refuse_repeats((recording.id for recording in self.recordings), "recording")
        if self.region is None and any(camera.calibrated for camera in self.cameras):
            raise ValueError("region is missing: add the ground to track, as in region: {x: [-40, 40], y: [-40, 40]}")
        for index, recording in enumerate(self.recordings):
            for name in recording.views:
                if name not in cameras:
                    raise ValueError(f"recordings[{index}].views: no camera is {name!r}: {suggest(name, cameras)}")
        return self

    def camera(self, identifier: str) -> Camera:
        return next(camera for camera in self.cameras if camera.id == identifier)


class Manifest(Strict):
    format_version: Annotated[int, readable(FORMAT_VERSION)] = FORMAT_VERSION
    intersections: list[Intersection] = Field(min_length=1)

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        _refuse_repeats((intersection.id for intersection in self.intersections), "intersection")
        return self

    def recordings(self) -> Iterator[tuple[Intersection, Recording]]:
        return ((site, recording) for site in self.intersections for recording in site.recordings)

    def list_input_paths(self) -> list[str]:
        """Return every file, directory and pattern that the manifest names."""
        paths: list[str | None] = []
        for intersection in self.intersections:
            paths += [intersection.priors, *(camera.occluders for camera in intersection.cameras)]
            for recording in intersection.recordings:
                paths.append(recording.signals)
                for view in recording.views.values():
                    paths += [view.video, view.frames, view.masks]
        return list(dict.fromkeys(filter(None, paths)))


def read_manifest(path: str, *, must_exist: bool = True) -> Manifest:
    """One manifest, with its paths made absolute. With `must_exist`, a missing input file is an error."""
    try:
        data = read_yaml(path)
    except InputError:
        with suppress(PermissionError):  # which the error names already
            if files.is_folder(path):
                raise InputError(f"{path}: is a folder: name a manifest.yaml, such as `rise init` writes") from None
            if not path.lower().endswith(_YAML) and files.is_file(path):
                raise InputError(f"{path}: is not a manifest: name a YAML file, such as `rise init` writes") from None
        raise
    if not isinstance(data, dict):
        raise InputError(f"{path}: is not a manifest: start it with the key `intersections:`")
    return validate_with_paths(Manifest, data, path, must_exist=must_exist)


def read_manifests(paths: Sequence[str], *, must_exist: bool = True) -> Manifest:
    intersections = [site for path in paths for site in read_manifest(path, must_exist=must_exist).intersections]
    return validate(Manifest, {"intersections": intersections}, ", ".join(paths))
