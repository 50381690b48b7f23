"""The parameters of a simulated scene. Equal settings always produce identical scenes."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from rise_ray.inputs import Strict
from rise_ray.recordings.manifest import Id

LayoutName = Literal["crossroads", "skewed", "tee", "wye"]
MaskErrorKind = Literal[
    "edges", "shadows", "gaps", "new_ids", "swaps", "merges", "splits", "phantoms", "categories", "floods"
]
_ImageDimension = Annotated[int, Field(ge=32, le=4096, multiple_of=2)]


class SceneSettings(Strict):
    """Cache keys hash these fields' names and values."""

    id: Id = "junction"
    """The intersection's id. Its only recording is `r0`, and its cameras are `cam0`, `cam1` and so on."""
    split: Literal["train", "test"] | None = None
    seed: int = Field(default=0, ge=0)
    seconds: float = Field(default=30.0, gt=0)
    fps: float = Field(default=10.0, gt=0, le=60)

    layout: LayoutName = "crossroads"
    lanes: int = Field(default=2, ge=1, le=3)
    """The number of motor lanes per direction, in addition to a cycle lane."""
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The intersection's centre in the manifest's coordinates, in metres."""
    slope: float = Field(default=0.0, ge=0, le=0.1)
    """The ground's rise over run. The manifest omits it."""

    density: float = Field(default=1.0, ge=0, le=4)
    """Multiplies all arrival rates. 0 gives an empty road, and 2 gives long queues."""
    vulnerable: float = Field(default=1.0, ge=0, le=5)
    """Multiplies the arrival rates of motorcycles, bicycles and pedestrians."""
    reckless: float = Field(default=0.1, ge=0, le=1)
    """The fraction of drivers who run a light that has just turned red, and the fraction who brake hard once."""

    cameras: int = Field(default=4, ge=1, le=8)
    mount: Literal["corners", "masts", "fisheye"] = "corners"
    """Poles at the corners, masts over the approaches, or downward-facing fisheye cameras at the corners."""
    image_size: tuple[_ImageDimension, _ImageDimension] = (1280, 720)
    video: bool = True
    """If false, the views have only masks."""
    drift: float = Field(default=0.0, ge=0, le=5)
    """Scales the calibration noise. At 1, its standard deviations are 0.5 degrees and 0.2 m per axis, and 75 ms."""
    knocked: float = Field(default=0.0, ge=0, le=20)
    """An additional extrinsic rotation error of `cam0`, in degrees."""
    occluders: Literal["marked", "unmarked", "none"] = "marked"
    """Whether poles, signals and trees occlude the road, and whether the manifest has occluder masks for them."""

    faults: float = Field(default=1.0, ge=0, le=5)
    """Scales the errors injected into the masks. 0 gives exact masks."""
    fault_kinds: tuple[MaskErrorKind, ...] = get_args(MaskErrorKind)

    @model_validator(mode="after")
    def _validate_duration(self) -> Self:
        if not self.frame_count:
            raise ValueError(f"seconds is shorter than one frame: set it to at least {1 / self.fps:g}")
        return self

    @property
    def frame_count(self) -> int:
        return round(self.seconds * self.fps)
